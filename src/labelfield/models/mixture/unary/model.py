"""The classifiers of superpixels and the gate over contexts (He et al., sections 3.3 and 3.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.inference.softmax import log_softmax, softmax
from labelfield.learning.mlp import Mlp
from labelfield.models.mixture.crf.model import Field
from labelfield.models.mixture.features.graph import SuperpixelGraph, Superpixels
from labelfield.regions.pooling import pool
from labelfield.runtime.records import stored_as

SCORE_FLOOR = 1e-3


@stored_as("unary")
@dataclass(frozen=True)
class UnaryModel:
    classifiers: tuple[Mlp, ...]
    """One for each context, or one that they share, or none if external scores are the only ones."""
    gate: Mlp | None
    frequencies: np.ndarray
    """(C, L): each context's label distribution."""
    gate_score_repeats: int = 0
    """How many copies of the predicted class frequencies the gate reads. More copies weigh more."""
    least_gate: float = 0.02
    """A context that is less likely than this is left out, which saves its inference."""
    score_floor: float = SCORE_FLOOR
    """Added to external probabilities before their log is taken."""

    def apply(self, graph: SuperpixelGraph, external_scores: Sequence[np.ndarray]) -> Field:
        """The classifiers' scores, then those of each external model's (H, W, L) probabilities."""
        log_external = [pool_scores(graph.superpixels, one, self.score_floor) for one in external_scores]
        gate = np.ones(1, np.float32)
        if not self.classifiers:
            return Field(gate, np.stack(log_external)[None], graph.edges)
        log_own = log_probabilities(self.classifiers, *classifier_inputs(graph, log_external))
        if self.gate is not None:
            inputs = np.concatenate([graph.summary, predicted_frequencies(log_own, self.gate_score_repeats)])
            gate = softmax(self.gate.logits(inputs[None]))[0]
            gate[gate < min(self.least_gate, gate.max())] = 0
        return Field(gate, np.stack(np.broadcast_arrays(log_own, *log_external), axis=1), graph.edges)

    def global_term(self) -> np.ndarray:
        """The log μ (C, L) of eq. 6. A shared classifier knows the overall frequencies, so they go."""
        is_shared = len(self.classifiers) < len(self.frequencies)
        return np.log(self.frequencies / self.frequencies.mean(axis=0) if is_shared else self.frequencies)


def pool_scores(superpixels: Superpixels, probabilities: np.ndarray, floor: float) -> np.ndarray:
    """The log (N, L) of each superpixel's mean of some (H, W, L) probabilities."""
    return np.log(pool(probabilities, superpixels.numbers, len(superpixels.centres)) + np.float32(floor))


def classifier_inputs(
    graph: SuperpixelGraph, log_external: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """What the classifiers read, and the external scores that they learn to correct, if any."""
    if not log_external:
        return graph.descriptors, None
    return np.hstack([graph.descriptors, *log_external]), np.mean(log_external, axis=0)


def log_probabilities(classifiers: Sequence[Mlp], inputs: np.ndarray, base: np.ndarray | None) -> np.ndarray:
    """(classifiers, N, L), for what `classifier_inputs` gave."""
    logits = np.stack([classifier.logits(inputs) for classifier in classifiers])
    return log_softmax(logits if base is None else logits + base)


def predicted_frequencies(log_scores: np.ndarray, repeats: int) -> np.ndarray:
    """The root of each classifier's frequency of each class in an image. The root lets rare classes count."""
    frequencies = np.exp(log_scores).sum(axis=1) / max(log_scores.shape[1], 1)
    return np.tile(np.sqrt(frequencies).ravel(), repeats)
