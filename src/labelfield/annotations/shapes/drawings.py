"""The shapes that any annotation tool draws, read onto their images."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.pairing import Pair
from labelfield.annotations.image_checks import open_checked, size_of, with_equal_bands
from labelfield.annotations.shapes.geometry import Area, pixel_bounds
from labelfield.images.names import stem_of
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


@dataclass(frozen=True)
class Drawing(Pair):
    """The shapes on one image. They are made once it is open, since many formats need its size."""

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
    diagnostics = index.diagnostics
    opened = list(map_tasks(partial(_open, index), drawings, "Reading labels"))
    opened_drawings = [drawing for drawing, image in zip(drawings, opened, strict=True) if image]
    images, drawn = with_equal_bands(list(filter(None, opened)), diagnostics), []
    for drawing, image in zip(opened_drawings, images, strict=True):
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
    shapes_at, depth = defaultdict(list), image.grid[0]
    for shape in shapes:
        if shape.plane is None or not 0 <= shape.plane < depth:
            raise ValueError(f"{image.name} is a volume, and a shape is on none of its {depth} slices")
        shapes_at[shape.plane].append(shape)
    planes = sorted(shapes_at.items())
    return [DrawnImage(f"{stem}_{z + 1}", image.plane(z), own, (stem, image, z)) for z, own in planes]


def _open(index: FileIndex, drawing: Drawing) -> ImageSource | None:
    assert drawing.image is not None
    with index.diagnostics.reading(drawing.image):
        image = open_checked(drawing.image, index.options)
        return as_displayed(image) if drawing.is_as_displayed else image
    return None


def area_bounds(area: Area, image: ImageSource) -> Window:
    return pixel_bounds(area.extent).overlap(Window.whole(image.grid[-2:]))
