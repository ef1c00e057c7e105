"""`labelfield evaluate`: score a model on labelled images."""

import dataclasses
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.data_options import DataOptions, with_data_options
from labelfield.cli.options import BackbonePath, Data, Jobs, Model, Scores

if TYPE_CHECKING:
    from labelfield.models.quadtree.loss import RegionEvaluation
    from labelfield.pipeline.evaluation import Evaluation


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
    """Score a model on labelled data.

    If the data has splits, this reads the test split, or else the val split.
    """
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
    if as_json:
        typer.echo(json.dumps(evaluation.as_dict() if has_masks else dataclasses.asdict(evaluation)))
    else:
        typer.echo("\n".join((_pixel_lines if has_masks else _region_lines)(evaluation)))


def _pixel_lines(evaluation: Evaluation) -> Iterator[str]:
    yield f"accuracy  {evaluation.accuracy:6.1%}"
    yield f"mean IoU  {evaluation.miou:6.1%}"
    yield "\n   IoU  area error  class"
    for name, iou, bias in zip(evaluation.names, evaluation.iou, evaluation.area_bias, strict=True):
        figures = "not in the truth" if math.isnan(iou) else f"{iou:6.1%}  {bias - 1:+z10.1%}"
        yield f"{figures:>18}  {name}"
    if objects := evaluation.objects:
        yield f"\nobjects   {objects.predicted} predicted, {objects.true} true"
        yield f"  matched {objects.matched:.1%}, count error {objects.count_error:.1%}"
        yield f"  {objects.splits} split, {objects.merges} merged"


def _region_lines(evaluation: RegionEvaluation) -> Iterator[str]:
    yield f"score        {evaluation.score:.3f} (standard error {evaluation.standard_error:.3f})"
    yield f"by level     {'  '.join(format(level, '.3f') for level in evaluation.levels)}"
    yield f"blind guess  {evaluation.blind_guess:.3f}"
