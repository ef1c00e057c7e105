"""The one CRF: eq. 7 of He et al., with any number of score sources and edge sets.

unary[c, i] = Σ_s alpha[c, s] · log_scores[c, s, i] + beta[c] · log_frequencies[c] + bias[c]      (eq. 3, 6)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelfield.inference.meanfield import STEPS, mean_field
from labelfield.inference.potentials import EdgeSet, Gradient, Potentials
from labelfield.inference.softmax import softmax
from labelfield.models.mixture.crf.potts import PottsTerm
from labelfield.regions.links import Edges
from labelfield.runtime.records import stored_as

Objective = Callable[[Potentials, np.ndarray, np.random.Generator], tuple[float, Gradient]]


class Field(NamedTuple):
    """What the CRF knows of one image."""

    gate: np.ndarray
    """(C,): the weight of each context; 0 for one that is left out."""
    log_scores: np.ndarray
    """(C, S, N, L): each source's log probabilities. C is 1 if the contexts share them."""
    edges: tuple[Edges, ...]

    def contexts(self) -> Iterator[tuple[int, float]]:
        """The contexts that matter, with their weights."""
        return ((int(at), float(self.gate[at] / self.gate.sum())) for at in np.flatnonzero(self.gate))

    def scores_in(self, context: int) -> np.ndarray:
        return self.log_scores[context % len(self.log_scores)]

    def unary_marginals(self) -> np.ndarray:
        """(N, L): the first source alone, mixed over the contexts."""
        return np.sum(
            [weight * np.exp(self.scores_in(context)[0]) for context, weight in self.contexts()], axis=0
        )

    def restricted(self, keep: np.ndarray) -> Field:
        """The field on the nodes where `keep` is true."""
        numbers = np.cumsum(keep, dtype=np.int32) - np.int32(1)
        inside = [np.flatnonzero(keep[pairs[:, 0]] & keep[pairs[:, 1]]) for pairs, _ in self.edges]
        edges = (
            Edges(numbers[pairs[at]], cues.take(at, axis=1))
            for (pairs, cues), at in zip(self.edges, inside, strict=True)
        )
        return Field(self.gate, self.log_scores[:, :, keep], tuple(edges))


@stored_as("crf")
@dataclass(frozen=True)
class Crf:
    inference: str
    """Either "mean_field" or "belief_propagation"."""
    log_frequencies: np.ndarray
    """(C, L): the global term's log μ."""
    alpha: np.ndarray
    """(C, S)."""
    beta: np.ndarray
    """(C,)."""
    bias: np.ndarray
    """(C, L)."""
    theta: np.ndarray
    """(C, edge sets, L, L), symmetric."""
    potts_terms: tuple[PottsTerm, ...]
    """One for each edge set, shared by the contexts."""
    mean_field_steps: int = STEPS
    propagation_sweeps: int = 30
    propagation_tolerance: float = 1e-4

    @classmethod
    def untrained(
        cls, inference: str, log_frequencies: np.ndarray, sources: int, potts_terms: tuple[PottsTerm, ...]
    ) -> Crf:
        """Equal trust in every source, and no preference among labels."""
        contexts, labels = log_frequencies.shape
        return cls(
            inference,
            log_frequencies,
            alpha=np.full((contexts, sources), 1 / sources, np.float32),
            beta=np.zeros(contexts, np.float32),
            bias=np.zeros((contexts, labels), np.float32),
            theta=np.zeros((contexts, len(potts_terms), labels, labels), np.float32),
            potts_terms=potts_terms,
        )

    @property
    def parameters(self) -> list[np.ndarray]:
        """Everything that can be learned, in the order of `gradients`."""
        kernels = [parameter for term in self.potts_terms for parameter in term.parameters]
        return [self.alpha, self.beta, self.bias, self.theta, *kernels]

    def apply(self, field: Field, log_prior: np.ndarray | None = None) -> np.ndarray:
        """(N, L): the contexts' marginals, mixed by the gate (eq. 8). `log_prior` adds to the unaries."""
        mixed = np.zeros(field.log_scores.shape[2:], np.float32)
        for _, weight, (unary, edge_sets) in self._potentials(field):
            mixed += weight * self._infer(
                Potentials(unary if log_prior is None else unary + log_prior, edge_sets)
            )
        return mixed

    def gradients(
        self, field: Field, targets: np.ndarray, objective: Objective, rng: np.random.Generator
    ) -> tuple[float, list[np.ndarray]]:
        """The gate-weighted loss (eq. 10) and its derivatives by the `parameters` (eq. 11 to 13)."""
        alpha, beta, bias, theta = map(np.zeros_like, self.parameters[:4])
        loss, by_potts_weight = 0.0, [np.zeros(len(edges.pairs), np.float32) for edges in field.edges]
        for context, weight, potentials in self._potentials(field):
            context_loss, gradient = objective(potentials, targets, rng)
            loss += weight * context_loss
            alpha[context] = weight * np.tensordot(field.scores_in(context), gradient.unary, axes=2)
            bias[context] = weight * gradient.unary.sum(axis=0)
            beta[context] = bias[context] @ self.log_frequencies[context]
            for index, by_edges in enumerate(gradient.edge_sets):
                theta[context, index] = weight * by_edges.theta
                by_potts_weight[index] += weight * by_edges.potts_weight
        kernels = [
            derivative
            for term, edges, by_edge in zip(self.potts_terms, field.edges, by_potts_weight, strict=True)
            for derivative in term.gradients(edges.cues, by_edge)
        ]
        return loss, [alpha, beta, bias, theta, *kernels]

    def _potentials(self, field: Field) -> Iterator[tuple[int, float, Potentials]]:
        potts_weights = [term(edges.cues) for term, edges in zip(self.potts_terms, field.edges, strict=True)]
        for context, weight in field.contexts():
            unary = np.tensordot(self.alpha[context], field.scores_in(context), axes=1)
            unary += self.beta[context] * self.log_frequencies[context] + self.bias[context]
            sets = zip(field.edges, self.theta[context], potts_weights, strict=True)
            yield (
                context,
                weight,
                Potentials(unary, tuple(EdgeSet(edges.pairs, *rest) for edges, *rest in sets)),
            )

    def _infer(self, potentials: Potentials) -> np.ndarray:
        if self.inference == "mean_field":
            return mean_field(potentials, self.mean_field_steps)
        from labelfield.inference.loopy import belief_propagation

        return belief_propagation(potentials, self.propagation_sweeps, self.propagation_tolerance)


def infer(crf: Crf | None, field: Field, log_prior: np.ndarray | None = None) -> np.ndarray:
    """(N, L): the CRF's marginals or, without a CRF, the classifiers' probabilities."""
    if crf is not None:
        return crf.apply(field, log_prior)
    marginals = field.unary_marginals()
    return marginals if log_prior is None else softmax(np.log(marginals) + log_prior)
