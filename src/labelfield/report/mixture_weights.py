"""A mixture of CRFs: advice, then its contexts (fig. 4 of He et al.) and its labels' compatibilities."""

import math
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from labelfield.estimators.segmenter import Segmenter
from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.model import MixtureModel
from labelfield.report.advice import Advice
from labelfield.report.page import percent, write_page
from labelfield.report.parts import keys_of, matrix_of

_EDGE_SETS = ("Neighbours", "Distant links")
_MOST_PAIRED, _MOST_PAIRS, _MOST_DRAWN_CONTEXTS = 8, 2, 8


def lines(segmenter: Segmenter) -> Iterator[str]:
    """For the terminal: advice, each context's classes, and the strongest preferences among them."""
    model, names = segmenter.model_, segmenter.classes_
    yield from _advice_lines(Advice.on(model), model)
    for context, shares in enumerate(model.unary.frequencies):
        ranked_labels = np.argsort(-shares, kind="stable")
        yield f"\nContext {context + 1}: " + ", ".join(
            f"{names[label]} {percent(shares[label])}" for label in ranked_labels
        )
        common = [label for label in ranked_labels[:_MOST_PAIRED] if shares[label] >= 0.005]
        for edges, theta in _compatibilities(model, context).items():
            for verb, sign in (("favour", 1), ("avoid", -1)):
                ranked = sorted((-sign * theta[a, b], a, b) for a, b in combinations(common, 2))[:_MOST_PAIRS]
                if pairs := [
                    f"{names[a]} + {names[b]} ({theta[a, b]:+.2g})" for rank, a, b in ranked if rank < 0
                ]:
                    yield f"  {edges} {verb}: {', '.join(pairs)}"


def write(path: Path, title: str, segmenter: Segmenter) -> None:
    model = segmenter.model_
    keys, shares, estimate = keys_of(model.classes), model.unary.frequencies, model.estimate
    compatibilities = [
        {
            edges: matrix_of(keys, theta, shares[context])
            for edges, theta in _compatibilities(model, context).items()
        }
        for context in range(min(len(shares), _MOST_DRAWN_CONTEXTS))
    ]
    largest = float(np.abs(model.crf.theta).max()) if model.crf else 0
    write_page(
        path,
        "mixture_weights.html",
        title=title,
        model=model,
        advice=Advice.on(model),
        keys=keys,
        shares=shares,
        held_out=estimate and Agreement(estimate.final),
        compatibilities=compatibilities,
        largest=largest,
        unit=largest and 10 ** (math.floor(math.log10(largest)) - 1),  # Leaves two digits a cell.
    )


def _advice_lines(advice: Advice, model: MixtureModel) -> Iterator[str]:
    yield "Working scale"
    yield from (f"  {sentence}" for sentence in advice.scale)
    if model.estimate is None:
        yield f"\n{advice.no_estimate}"
    else:
        miou = Agreement(model.estimate.final).miou
        yield f"\nClasses on held-out labels, weakest first (mean IoU {miou:.1%})"
    width = max(map(len, model.classes.names))
    for one in advice.classes:
        figures = f"IoU {one.iou:6.1%}, area {one.area_error:+z5.0%}{'  weak' * one.is_weak}"
        yield f"  {one.key.name:{width}}  {'not held out' if math.isnan(one.iou) else figures}"
    yield "\nWhere to label next"
    yield from (f"  {sentence}" for sentence in advice.next_steps)


def _compatibilities(model: MixtureModel, context: int) -> dict[str, np.ndarray]:
    """A context's θ for each set of edges, unless none was learned."""
    if model.crf is None or not model.crf.theta.any():
        return {}
    return dict(zip(_EDGE_SETS, model.crf.theta[context], strict=False))
