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
    """Show what a model learned, and where to label next."""
    from labelfield.estimators.modelfile import load
    from labelfield.models.mixture.model import MixtureModel
    from labelfield.models.quadtree.model import QuadtreeModel
    from labelfield.report import advice, mixture_weights, quadtree_weights

    estimator = load(model)
    explainers = {MixtureModel: mixture_weights, QuadtreeModel: quadtree_weights}
    explainer = explainers.get(type(estimator.model_), advice)
    if output is not None:
        explainer.write(output, model.name, estimator.model_)
    if explainer is quadtree_weights:
        typer.echo(estimator.summary())
    typer.echo("\n".join(explainer.lines(estimator.model_)))
