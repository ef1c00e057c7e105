"""`labelfield explain`: show what a model learned."""

from pathlib import Path
from typing import Annotated

import typer

from labelfield.cli.options import Model


def explain(
    model: Model,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Also write it all as a page.")
    ] = None,
) -> None:
    """Show a model's scale, its weak classes, where to label next, and its weights."""
    from labelfield.estimators.modelfile import load
    from labelfield.estimators.segmenter import Segmenter
    from labelfield.report import mixture_weights, quadtree_weights

    estimator = load(model)
    explainer = mixture_weights if isinstance(estimator, Segmenter) else quadtree_weights
    if output is not None:
        explainer.write(output, model.name, estimator)
    typer.echo("\n".join(explainer.lines(estimator)))
