"""What GDAL, ImageJ and OME record in a TIFF about place, scale and missing pixels."""

import html
import re

import tifffile

from labelfield.images.calibration import GEO_TAGS, Georeference
from labelfield.images.spacing import Spacing

NODATA_TAG = 42113
_MICROMETRES = ("micron", "microns", "um", "\\u00B5m", "μm")


def georeference(page: tifffile.TiffPage) -> Georeference | None:
    tags = [page.tags[code] for code in GEO_TAGS if code in page.tags]
    if not tags:
        return None
    return Georeference(tuple((tag.code, int(tag.dtype), tag.count, tag.value) for tag in tags))


def nodata(page: tifffile.TiffPage) -> float | None:
    text = page.tags.valueof(NODATA_TAG)
    return float(text.replace(",", ".")) if text else None


def spacing(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> Spacing | None:
    """A microscope's calibration. Plain resolution tags are left out: most describe a printer."""
    if tiff.is_ome:
        found = re.findall(r"""PhysicalSize(X|Y|XUnit)=["']([^"']+)""", tiff.ome_metadata or "")
        sizes = dict(reversed(found))  # Those of the first image prevail.
        if "X" in sizes:
            unit = html.unescape(sizes.get("XUnit", "µm"))
            return Spacing((float(sizes.get("Y", sizes["X"])), float(sizes["X"])), unit)
    unit = str((tiff.imagej_metadata or {}).get("unit", "pixel"))
    across, down = page.resolution
    if unit.startswith("pixel") or not (across and down):
        return None
    return Spacing((1 / down, 1 / across), "µm" if unit in _MICROMETRES else unit)
