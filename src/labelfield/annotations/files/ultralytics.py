"""Ultralytics' data.yaml, which describes a data set of YOLO labels or of masks."""

from pathlib import Path

from msgspec import Struct

from labelfield.annotations.text import read_yaml, validated


class Config(Struct):
    names: list[str] | dict[int, str] | str = []
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    valid: str | list[str] = ""
    test: str | list[str] = ""
    kpt_shape: object = None
    masks_dir: str = ""
    """If there is one, the labels are masks in the folder of this name."""
    label_mapping: dict[int, str] | str = {}
    """From a mask's value to a class's number, or to "ignore_label"."""


def read_config(path: Path) -> Config:
    return validated(read_yaml(path), Config)
