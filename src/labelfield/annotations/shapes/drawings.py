"""The shapes that any annotation tool draws, read onto their images."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.image_checks import check_whole, size_of, with_equal_bands
from labelfield.annotations.shapes.geometry import Area, pixel_bounds
from labelfield.images.names import stem_of
from labelfield.images.opening import open_image
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.images.views import as_displayed
from labelfield.runtime.tasks import map_tasks

Tool = Literal["box", "area", "stroke"]


class Shape(NamedTuple):
    """One drawn object: the union of its areas."""

    name: str
    areas: Sequence[Area]
    tool: Tool = "area"
    plane: int | None = None
    """The z-slice that it lies in, in a volume."""


class Drawing(NamedTuple):
    """The shapes on one image. They are made once it is open, since many formats need its size."""

    label: Path
    image: Path | None
    shapes: Callable[[ImageSource], list[Shape]]
    is_as_displayed: bool = True
    """Whether the tool turns a TIFF as its orientation tag says. Fiji, QuPath and GDAL do not."""


class DrawnImage(NamedTuple):
    stem: str
    image: ImageSource
    shapes: list[Shape]
    volume: tuple[str, ImageSource, int] | None = None
    """For a slice: the stem of its volume, the volume, and the slice's z."""


def check_stated_size(image: ImageSource, width: object, height: object) -> None:
    """Refuse shapes that were drawn on another version of the image. Tools write 0 for a size they lack."""
    if len(image.grid) != 2:
        raise ValueError(f"it was drawn on one image, but {image.name} is a volume")
    stated = tuple(round(float(str(side or 0).strip() or 0)) for side in (height, width))
    if all(stated) and stated != image.grid:
        change = "turned by its EXIF orientation" if stated[::-1] == image.grid else "resized"
        sizes = f"it was drawn at {size_of(stated)}, but {image.name} is {size_of(image.grid)}"
        raise ValueError(f"{sizes}; was the image {change}?")


def join_groups(shapes: Iterable[tuple[Hashable, Shape]]) -> list[Shape]:
    """Make one shape of those that share a class and a group other than None, in the place of the first."""
    groups = defaultdict(list)
    for place, (group, shape) in enumerate(shapes):
        groups[place if group is None else (group, shape.name)].append(shape)
    return [own[0]._replace(areas=[area for part in own for area in part.areas]) for own in groups.values()]


def read_drawings(index: FileIndex, drawings: list[Drawing]) -> list[DrawnImage]:
    diagnostics, opened = index.diagnostics, map_tasks(partial(_open, index), drawings, "Reading labels")
    rows = [(drawing, image) for drawing, image in zip(drawings, opened, strict=True) if image]
    drawn = []
    for (drawing, _), image in zip(
        rows, with_equal_bands([image for _, image in rows], diagnostics), strict=True
    ):
        assert drawing.image is not None
        with diagnostics.reading(drawing.label):
            shapes = []
            for shape in drawing.shapes(image):
                if areas := [area for area in shape.areas if min(area_bounds(area, image).shape) > 0]:
                    shapes.append(shape._replace(areas=areas))
                else:
                    diagnostics.skip("shapes that are empty or outside their image", drawing.image.name)
            drawn += _by_plane(stem_of(drawing.image), image, shapes)
    return drawn


def _by_plane(stem: str, image: ImageSource, shapes: list[Shape]) -> list[DrawnImage]:
    """In a volume, only the slices that have shapes are labelled."""
    if len(image.grid) == 2:
        return [DrawnImage(stem, image, shapes)]
    shapes_at = defaultdict(list)
    for shape in shapes:
        if shape.plane is None or not 0 <= shape.plane < image.grid[0]:
            raise ValueError(
                f"{image.name} is a volume, and a shape is on none of its {image.grid[0]} slices"
            )
        shapes_at[shape.plane].append(shape)
    return [
        DrawnImage(f"{stem}_{z + 1}", image.plane(z), shapes_at[z], (stem, image, z))
        for z in sorted(shapes_at)
    ]


def _open(index: FileIndex, drawing: Drawing) -> ImageSource | None:
    assert drawing.image is not None
    with index.diagnostics.reading(drawing.image):
        image = open_image(drawing.image, axes=index.options.axes, spacing=index.options.given_spacing)
        check_whole(image)
        return as_displayed(image) if drawing.is_as_displayed else image
    return None


def area_bounds(area: Area, image: ImageSource) -> Window:
    return pixel_bounds(area.extent).overlap(Window.whole(image.grid[-2:]))
