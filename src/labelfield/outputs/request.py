"""Which files a run writes, and where in the output folder each one goes."""

from dataclasses import dataclass
from typing import Literal, get_args

from labelfield.errors import InputError, option

PolygonFormat = Literal["labelme", "coco", "geojson", "gpkg"]

CLASS_LIST, VALUE_LIST = "classes.txt", "_classes.csv"
AREAS, OBJECTS, RANKING, UNFAMILIAR = "areas.csv", "objects.csv", "ranking.csv", "unfamiliar.csv"
COCO = "polygons/annotations.json"
COCO_PARTS, OBJECT_PARTS = ".coco/", ".objects/"
"""Hidden folders with each image's part of `COCO` and of `OBJECTS`."""


@dataclass(frozen=True)
class Outputs:
    """What to write besides each image's mask."""

    probabilities: bool = False
    overlay: bool = False
    uncertainty: bool = False
    polygons: bool | PolygonFormat = False
    """True means GeoJSON for a georeferenced image and LabelMe for any other."""
    areas: bool = False
    rank: bool = False
    """Whether to rank the images: the unfamiliar ones first, and then by their mean uncertainty."""
    original_values: bool = False
    """Whether masks hold the training masks' values in place of class indices."""
    objects: bool = False
    """Whether to write each image's numbered objects, and a table with a row for each."""
    min_size: int | None = None
    """The fewest pixels or voxels that an object may have. None leaves that to the model."""
    split_touching: bool = False
    """Whether to cut round things apart where they touch."""
    simplify: float = 0
    """How many pixels a polygon may stray from the exact outline, so as to have fewer corners."""

    def __post_init__(self) -> None:
        if self.polygons not in (False, True, *get_args(PolygonFormat)):
            raise InputError(
                f"polygons: expected one of {', '.join(get_args(PolygonFormat))}, got {self.polygons}"
            )
        for name in ("min_size", "simplify"):
            if not (getattr(self, name) or 0) >= 0:
                raise InputError(f"{option(name, getattr(self, name))}: expected 0 or more pixels")
        if self.simplify and not self.polygons:
            raise InputError(f"{option('simplify')} needs {option('polygons', True)}")
        if (self.min_size is not None or self.split_touching) and not self.needs_objects:
            raise InputError(
                f"{option('min_size')} and {option('split_touching')} change the objects, not the mask; "
                f"add {option('objects', True)}, {option('areas', True)} or {option('polygons', True)}"
            )

    @property
    def needs_objects(self) -> bool:
        return bool(self.objects or self.areas or self.polygons)

    def places(
        self, stem: str, suffix: str, rgb_suffix: str, georeferenced: bool, regions: bool
    ) -> dict[str, str]:
        """The place of each of one image's files, by its kind, given the suffixes of its rasters."""
        polygons = ("geojson" if georeferenced else "labelme") if self.polygons is True else self.polygons
        places = {
            "mask": (True, stem + suffix),
            "regions": (regions, f"{stem}.json"),
            "probabilities": (self.probabilities, f"probabilities/{stem}.npy"),
            "probability_map": (self.probabilities and georeferenced, f"probabilities/{stem}.tif"),
            "overlay": (self.overlay, f"overlays/{stem}{rgb_suffix}"),
            "uncertainty": (self.uncertainty, f"uncertainty/{stem}{suffix}"),
            "objects": (self.objects, f"objects/{stem}.tif"),
            "object_table": (self.objects, f"{OBJECT_PARTS}{stem}.csv"),
            "labelme": (polygons == "labelme", f"polygons/{stem}.json"),
            "geojson": (polygons == "geojson", f"polygons/{stem}.geojson"),
            "gpkg": (polygons == "gpkg", f"polygons/{stem}.gpkg"),
            "coco": (polygons == "coco", f"{COCO_PARTS}{stem}.jsonl"),
        }
        return {kind: place for kind, (wanted, place) in places.items() if wanted}

    def summaries(self) -> list[str]:
        """The places of the files that cover all the images. `UNFAMILIAR` is written only if it is needed."""
        places = {AREAS: self.areas, OBJECTS: self.objects, RANKING: self.rank, COCO: self.polygons == "coco"}
        return [UNFAMILIAR, *(place for place, wanted in places.items() if wanted)]
