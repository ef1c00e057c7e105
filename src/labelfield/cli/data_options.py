"""The options that say how to read a data set, defined once for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

DataOptions = dict[str, Any]
"""The keywords for `load_dataset` that the user has set."""


def _option(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel="Reading the data", show_default=False
    )
    default = False if kind is bool else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


_OPTIONS = (
    _option("split", str | None, "NAME", "The split to read, such as train, val or test; or all."),
    _option("labels", Path | None, "PATH", "Take the labels from this folder or file."),
    _option("images", Path | None, "PATH", "Take the images from this folder or file."),
    _option(
        "format",
        str | None,
        "NAME",
        "masks, coco, labelstudio, labelme, vector, yolo, voc, cvat, fiji or ilastik.",
    ),
    _option(
        "kind",
        str | None,
        "masks|objects|boxes",
        "Read the labels as classes, as separate objects or as boxes.",
    ),
    _option(
        "ignore",
        list[str] | None,
        "VALUE",
        "A mask value, #rrggbb or class that is unlabelled; or none. Repeatable.",
    ),
    _option(
        "undrawn", str | None, "background|unlabelled", "What the pixels outside every shape or object are."
    ),
    _option("binary", bool, "", "Merge everything but the background into one class."),
    _option("class_field", str | None, "NAME", "The attribute of a vector layer that holds the class."),
    _option("axes", str | None, "AXES", "The axes of images that do not state them, such as CYX or ZYX."),
    _option(
        "pixel_size", str | None, "SIZE", "The size of a pixel, such as 0.25um, or 50x4x4nm for z, y and x."
    ),
)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the data options in place of its parameter `reading`, which then receives them."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {option.name: arguments.pop(option.name, None) for option in _OPTIONS}
        command(**arguments, reading={name: value for name, value in given.items() if value})

    own = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "reading"
    ]
    run.__signature__ = inspect.Signature([*own, *_OPTIONS])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *_OPTIONS]}
    return run
