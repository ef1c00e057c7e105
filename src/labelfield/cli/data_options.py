"""The options that say how to read a data set, defined once for every command that takes one."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from labelfield.cli.options import AXES_HELP, PIXEL_SIZE_HELP
from labelfield.errors import flag_of

DataOptions = dict[str, Any]
"""The keywords for `load_dataset` that the user has set."""


def _option(name: str, metavar: str, text: str, kind: Any = str | None) -> Parameter:
    option = typer.Option(flag_of(name), metavar=metavar, help=text, show_default=False)
    default = False if kind is bool else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


_IGNORE_HELP = "A mask value, #rrggbb or class that is unlabelled; or none. Repeatable."
_OPTIONS = (
    _option("split", "NAME", "The split to read, such as train, val or test; or all."),
    _option("labels", "PATH", "Take the labels from this folder or file.", Path | None),
    _option("images", "PATH", "Take the images from this folder or file.", Path | None),
    _option("format", "NAME", "masks, coco, labelstudio, labelme, vector, yolo, voc, cvat, fiji or ilastik."),
    _option("kind", "masks|objects|boxes", "Read the labels as classes, as separate objects or as boxes."),
    _option("ignore", "VALUE", _IGNORE_HELP, list[str] | None),
    _option("undrawn", "background|unlabelled", "What the pixels outside every shape or object are."),
    _option("binary", "", "Merge everything but the background into one class.", bool),
    _option("class_field", "NAME", "The attribute of a vector layer that holds the class."),
    _option("axes", "AXES", AXES_HELP),
    _option("spacing", "SIZE", PIXEL_SIZE_HELP),
)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the data options in place of its parameter `reading`, which then receives them."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {option.name: arguments.pop(option.name, None) for option in _OPTIONS}
        command(**arguments, reading={name: value for name, value in given.items() if value})

    own = [parameter for name, parameter in signature(command).parameters.items() if name != "reading"]
    run.__signature__ = Signature([*own, *_OPTIONS])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *_OPTIONS]}
    return run
