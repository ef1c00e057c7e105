"""Which files a run writes, and where in the output folder each one goes."""

from dataclasses import dataclass
from typing import Literal, get_args

from labelfield.errors import InputError

PolygonFormat = Literal["labelme", "coco", "geojson"]

CLASS_LIST, VALUE_LIST = "classes.txt", "_classes.csv"
AREAS, RANKING, COCO = "areas.csv", "ranking.csv", "polygons/annotations.json"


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
    """Whether to rank the images by their mean uncertainty."""
    original_values: bool = False
    """Whether masks hold the training masks' values in place of class indices."""

    def __post_init__(self) -> None:
        if self.polygons not in (False, True, *get_args(PolygonFormat)):
            raise InputError(
                f"polygons: expected one of {', '.join(get_args(PolygonFormat))}, got {self.polygons}"
            )

    def places(self, stem: str, suffix: str, georeferenced: bool, regions: bool) -> dict[str, str]:
        """The place of each of one image's files, by its kind. Its rasters end in `suffix`."""
        polygons = ("geojson" if georeferenced else "labelme") if self.polygons is True else self.polygons
        places = {
            "mask": (True, stem + suffix),
            "regions": (regions, f"{stem}.json"),
            "probabilities": (self.probabilities, f"probabilities/{stem}.npy"),
            "overlay": (self.overlay, f"overlays/{stem}{suffix}"),
            "uncertainty": (self.uncertainty, f"uncertainty/{stem}{suffix}"),
            "labelme": (polygons == "labelme", f"polygons/{stem}.json"),
            "geojson": (polygons == "geojson", f"polygons/{stem}.geojson"),
            "coco": (polygons == "coco", f".coco/{stem}.jsonl"),
        }
        return {kind: place for kind, (wanted, place) in places.items() if wanted}

    def summaries(self) -> list[str]:
        """The places of the files that cover all the images."""
        places = {AREAS: self.areas, RANKING: self.rank, COCO: self.polygons == "coco"}
        return [place for place, wanted in places.items() if wanted]
