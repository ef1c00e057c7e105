"""A mixture of CRFs: advice, then its contexts (fig. 4 of He et al.) and its labels' compatibilities."""

import math
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from labelfield.models.mixture.model import MixtureModel
from labelfield.report import advice
from labelfield.report.page import percent, write_page
from labelfield.report.parts import keys_of, matrix_of

_EDGE_SETS = ("Neighbours", "Distant links")
_MOST_PAIRED, _MOST_PAIRS, _MOST_DRAWN_CONTEXTS = 8, 2, 8


def lines(model: MixtureModel) -> Iterator[str]:
    """For the terminal: advice, each context's classes, and the strongest preferences among them."""
    names = model.classes.names
    yield from advice.lines(model)
    for context, shares in enumerate(model.unary.frequencies):
        ranked_labels = np.argsort(-shares, kind="stable")
        heading = f"Context {context + 1}" if len(model.unary.frequencies) > 1 else "Expected shares"
        yield f"\n{heading}: " + ", ".join(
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


def write(path: Path, title: str, model: MixtureModel) -> None:
    keys, shares = keys_of(model.classes), model.unary.frequencies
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
        advice=advice.Advice.on(model),
        keys=keys,
        shares=shares,
        compatibilities=compatibilities,
        largest=largest,
        unit=largest and 10 ** (math.floor(math.log10(largest)) - 1),  # Leaves two digits a cell.
    )


def _compatibilities(model: MixtureModel, context: int) -> dict[str, np.ndarray]:
    """A context's θ for each set of edges, unless none was learned."""
    if model.crf is None or not model.crf.theta.any():
        return {}
    return dict(zip(_EDGE_SETS, model.crf.theta[context], strict=False))
