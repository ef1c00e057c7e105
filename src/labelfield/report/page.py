"""Fill a template and write it. Templates escape all text, and their pages may load nothing."""

import base64
import io
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from labelfield.errors import InputError
from labelfield.runtime.files import atomic


def check_page_path(path: Path) -> None:
    """Fail before the long work if the page cannot be written, or would replace anything but a page."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of the HTML file to write")
    if path.exists() and not (path.is_file() and _is_page_or_empty(path)):
        raise InputError(f"{path}: exists and is not an HTML page; choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=path.parent).close()


def write_page(path: Path, template: str, **content: Any) -> None:
    check_page_path(path)
    environment = Environment(
        loader=PackageLoader("labelfield.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "points": _points, "size": _size, "thousands": "{:,}".format}
    with atomic(path) as partial:
        partial.write_text(environment.get_template(template).render(content), "utf-8", "replace")


def data_uri(pixels: np.ndarray, kind: str) -> str:
    """8-bit RGB or RGBA pixels as a "jpeg" or "png" that can stand in a page."""
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}"


def _is_page_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256)
    return not start or start.lstrip().lower().startswith((b"<!doctype html", b"<html"))


def _size(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _points(change: float, unit: str = "") -> str:
    return "–" if np.isnan(change) else f"{100 * change:+z.1f}{unit}".replace("-", "−")
