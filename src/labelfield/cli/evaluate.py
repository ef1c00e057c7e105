"""`labelfield evaluate`: score a model on labelled images."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from labelfield.cli.data_options import DataOptions, with_data_options
from labelfield.cli.options import BackbonePath, Data, Jobs, Model, Scores


@with_data_options
def evaluate(
    model: Model,
    data: Data,
    scores: Scores = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON, in fractions.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with the scores and examples.")
    ] = None,
    features: BackbonePath = None,
    jobs: Jobs = None,
    *,
    reading: DataOptions,
) -> None:
    """Score a model on the test split, or else the val split, of labelled data."""
    from labelfield.annotations.loading import load_dataset
    from labelfield.estimators.modelfile import load
    from labelfield.estimators.segmenter import Segmenter
    from labelfield.runtime.tasks import workers

    if report is not None:
        from labelfield.report import page, pixel_scores, region_scores

        page.check_page_path(report)
    with workers(jobs):
        estimator = load(model, features)
        has_masks = isinstance(estimator, Segmenter)
        # Masks that number only two or three objects would otherwise be read as classes.
        kind = "boxes" if not has_masks else "objects" if estimator.model_.finds_objects else None
        dataset = load_dataset(data, **{"split": ("test", "val"), "kind": kind} | reading)
        if report is None:
            evaluation = estimator.evaluate(dataset, scores=scores)
        else:
            write = pixel_scores.write if has_masks else region_scores.write
            evaluation = write(report, f"{model.name} on {data.resolve().name}", estimator, dataset, scores)
    figures = evaluation.as_dict() if has_masks else dataclasses.asdict(evaluation)
    lines = _pixel_lines if has_masks else _region_lines
    typer.echo(json.dumps(figures) if as_json else "\n".join(lines(figures)))


def _pixel_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"accuracy  {figures['accuracy']:6.1%}"
    yield f"mean IoU  {figures['miou']:6.1%}"
    for name, iou in figures["iou"].items():
        yield f"  {'absent' if iou is None else format(iou, '.1%'):>14}  {name}"
    if objects := figures.get("objects"):
        yield f"objects   {objects['predicted']} predicted, {objects['true']} true"
        yield f"  matched {objects['matched']:.1%}, count error {objects['count_error']:.1%}"
        yield f"  {objects['splits']} split, {objects['merges']} merged"


def _region_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"score        {figures['score']:.3f} (standard error {figures['standard_error']:.3f})"
    yield f"by level     {'  '.join(format(level, '.3f') for level in figures['levels'])}"
    yield f"blind guess  {figures['blind_guess']:.3f}"
