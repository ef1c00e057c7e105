"""The pixel size that ImageJ, OME and slide scanners record in a TIFF."""

import re

import tifffile
from defusedxml import ElementTree

from labelfield.images.containers.tiff_series import is_slide
from labelfield.images.spacing import UNKNOWN_UNIT, Spacing

GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
"""Those of OGC GeoTIFF 1.1, and that of a sensor model."""
NODATA_TAG = 42113
OME_UNITS = {"inch": "in", UNKNOWN_UNIT: "reference frame"}
"""The units that OME spells differently."""

_MICROMETRES_IN: dict[int, int] = {tifffile.RESUNIT.INCH: 25_400, tifffile.RESUNIT.CENTIMETER: 10_000}
_COARSEST_SLIDE = 20  # Micrometres. A coarser resolution describes a screen or a printer.


def stated_spacing(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Spacing | None:
    """A microscope's calibration. Plain resolution tags count only in slides: most describe a printer."""
    page = series.keyframe
    if series.kind == "ome" and (spacing := _ome_spacing(tiff, series)):
        return spacing
    if aperio := re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description):
        return Spacing.stated([float(aperio[1])] * 2, "µm")
    across, down = page.resolution
    if not (across and down):
        return None
    if "unit" in (imagej := tiff.imagej_metadata or {}):
        # ImageJ leaves out a depth of 1, and a unit that is the same as that of x.
        sizes = {"zunit": abs(float(imagej.get("spacing", 1))), "yunit": 1 / down, "unit": 1 / across}
        units = (_unescaped(str(imagej.get(key, imagej["unit"]))) for key in sizes)
        return Spacing.of_axes(list(zip(sizes.values(), units, strict=True)))
    length = _MICROMETRES_IN.get(page.resolutionunit, 0)
    if is_slide(series) and length / across < _COARSEST_SLIDE:
        return Spacing.stated([length / down, length / across], "µm")
    return None


def _unescaped(text: str) -> str:
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape")


def _ome_spacing(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Spacing | None:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    if len(images) == len(tiff.series) > 1:
        images = [image for image, one in zip(images, tiff.series, strict=True) if one is series]
    elif len(images) > 1:  # tifffile leaves out the images that have no pixels.
        images = [image for image in images if image.get("Name", "") == series.name]
    if not images:
        return None
    pixels, ours = images[0].find("{*}Pixels"), {theirs: unit for unit, theirs in OME_UNITS.items()}
    sizes = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX")
    units = (pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX")
    return Spacing.of_axes([(size, ours.get(unit, unit)) for size, unit in zip(sizes, units, strict=True)])
