"""`labelfield train`: learn a model from labelled images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labelfield.cli.data_options import DataOptions, with_data_options
from labelfield.cli.options import Data, Jobs, Scheduler, Scores
from labelfield.errors import InputError

if TYPE_CHECKING:
    from labelfield.annotations.dataset import Dataset


@with_data_options
def train(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A paper's set-up: he2006, he2006-paper-gate or mcauley2009."),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="pretrained, filters (no download), or the path of a DINOv2 folder or an ONNX backbone. "
            "[default: pretrained]",
        ),
    ] = None,
    scores: Scores = None,
    no_crf: Annotated[bool, typer.Option("--no-crf", help="Leave out the CRF.")] = False,
    no_decoder: Annotated[
        bool, typer.Option("--no-decoder", help="Masks: give each pixel the label of its superpixel.")
    ] = False,
    rgb_bands: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="The bands, from 0, that the backbone sees.")
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Masks: trade some accuracy for speed.")] = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Masks: trade speed for some accuracy.")
    ] = False,
    contexts: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Masks: the number of contexts. [default: by validation]"),
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Masks: likelihood, pseudo_likelihood, contrastive_divergence or marginal."
        ),
    ] = None,
    depth: Annotated[
        str | None, typer.Option(metavar="N|max", help="Boxes: the tree's levels. [default: 4]")
    ] = None,
    branching: Annotated[
        int | None, typer.Option(metavar="2|3", help="Boxes: children along a side.")
    ] = None,
    multiple_weight: Annotated[
        float | None, typer.Option(metavar="X", help='Boxes: the weight of "multiple" in the loss.')
    ] = None,
    hierarchy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Boxes: groups of classes, in TOML.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same model.")] = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    *,
    reading: DataOptions,
) -> None:
    """Learn a model from strokes, masks, objects or boxes."""
    from labelfield.annotations.loading import load_dataset
    from labelfield.runtime.tasks import workers

    _check_writable(output)
    given = {
        "preset": preset,
        "features": features,
        "crf": not no_crf,
        "decoder": False if no_decoder else None,
        "rgb_bands": rgb_bands and _band_numbers(rgb_bands),
        "fast": fast or None,
        "thorough": thorough or None,
        "contexts": contexts,
        "objective": objective,
        "depth": int(depth) if depth and depth.isdecimal() else depth,
        "branching": branching,
        "multiple_weight": multiple_weight,
        "hierarchy": hierarchy,
        "seed": seed,
    }
    parameters = {name: value for name, value in given.items() if value is not None}
    with workers(jobs, scheduler):
        dataset = load_dataset(data, **({"kind": "boxes"} if preset == "mcauley2009" else {}) | reading)
        if dataset.kind != "boxes":
            from labelfield.estimators.segmenter import Segmenter

            estimator = _configured(Segmenter(), parameters, dataset).fit(dataset, scores=scores)
        else:
            from labelfield.estimators.region_labeler import RegionLabeler

            estimator = _configured(RegionLabeler(), parameters, dataset)
            has_validation = "val" in dataset.splits and dataset.split == "train"
            validation = (
                load_dataset(data, **reading | {"split": "val", "kind": "boxes"}) if has_validation else None
            )
            estimator.fit(
                dataset, validation=validation, scores=scores, validation_scores=validation and scores
            )
    estimator.save(output)
    typer.echo(estimator.summary())
    typer.echo(f"Wrote {output}")


def _configured(estimator: Any, parameters: dict[str, Any], dataset: Dataset) -> Any:
    for name in parameters.keys() - estimator.get_params().keys():
        raise InputError(
            f"--{name.replace('_', '-')} does not apply to {dataset.kind}, which this data holds"
        )
    return estimator.set_params(**parameters)


def _band_numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise InputError(f"--rgb-bands: expected whole numbers, got {text!r}") from None


def _check_writable(output: Path) -> None:
    """Fail before the long work, and never replace a file that is not a model."""
    from tempfile import TemporaryFile

    from labelfield.estimators.modelfile import check_replaceable

    check_replaceable(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=output.parent).close()
