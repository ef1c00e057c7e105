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
    from labelfield.report import mixture_weights, quadtree_weights

    estimator = load(model)
    explainer = mixture_weights if isinstance(estimator.model_, MixtureModel) else quadtree_weights
    if output is not None:
        explainer.write(output, model.name, estimator.model_)
    if explainer is quadtree_weights:
        typer.echo(estimator.summary())
    typer.echo("\n".join(explainer.lines(estimator.model_)))
