"""What the name of a file tells: its stem, and whether it is an image that is read."""

from pathlib import Path

from labelfield.images.containers.band_files import band_files, scene_name

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
_SUFFIXES = {
    "picture": (*JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"),
    "tiff": (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm"),
    "jpeg2000": (".jp2", ".j2k", ".jpx"),
    "vrt": (".vrt",),
    "npy": (".npy",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "nifti": (".nii", ".nii.gz"),
    "mrc": (".mrc", ".mrcs", ".rec", ".st", ".ali"),
    "zarr": (".zarr", ".ome.zarr"),
}
CONTAINERS = {suffix: container for container, suffixes in _SUFFIXES.items() for suffix in suffixes}
"""The suffixes of the images that are read, and the kind of file that each names."""

_LITTER = frozenset({"__macosx", "thumbs.db"})
_BIO_FORMATS = "export it as OME-TIFF, with Fiji's Bio-Formats or bfconvert"
_GDAL = "convert it to GeoTIFF, with QGIS or gdal_translate"
_UNREAD = {
    suffix: f"{kind} is not read; {advice}"
    for suffixes, kind, advice in (
        (".czi .zvi", "a Zeiss image", _BIO_FORMATS),
        (".nd2", "a Nikon image", _BIO_FORMATS),
        (".lif .lof", "a Leica image", _BIO_FORMATS),
        (".oib .oif .oir .vsi", "an Olympus image", _BIO_FORMATS),
        (".dm3 .dm4", "a Gatan image", _BIO_FORMATS),
        (".ims", "an Imaris image", _BIO_FORMATS),
        (".dv .ics", "a DeltaVision or ICS image", _BIO_FORMATS),
        (".fits .fit .fts", "a FITS image", "save it as TIFF, with Fiji"),
        (".ser .emd .emi", "a TIA or Velox image", "export it as TIFF"),
        (".mrxs .vms .isyntax", "this scanner's slide", "export it as OME-TIFF, with QuPath"),
        (".dcm .dicom .ima", "DICOM", "convert it to NIfTI, with dcm2niix or 3D Slicer"),
        (".nrrd .nhdr .mha .mhd .mgz", "this kind of volume", "save it as NIfTI, with 3D Slicer"),
        (".ecw .sid .img .nc .bil .bsq .ntf", "this kind of raster", _GDAL),
        (".heic .heif .avif .jxl .psd .xcf .exr .tga", "this kind of picture", "export it as PNG or TIFF"),
        (".cr2 .cr3 .nef .arw .dng .orf .raf .rw2", "a camera's raw file", "develop it to TIFF"),
        (".avi .mp4 .mov .mkv", "video", "save its frames as PNG files or a TIFF stack"),
    )
    for suffix in suffixes.split()
}


def suffix_of(path: Path) -> str:
    """In lower case, and whole for .nii.gz and .ome.zarr."""
    is_double = path.name.lower().endswith((".nii.gz", ".ome.zarr"))
    return ("".join(path.suffixes[-2:]) if is_double else path.suffix).lower()


def stem_of(path: Path) -> str:
    """The name that an image's results take. It is `a` for `a.nii.gz`, and `a.ome` for `a.ome.tif`."""
    if band_files(path):
        return scene_name(path)
    file, inner = split_hdf5(path)
    if inner:
        return f"{file.stem}_{path.name}"
    suffix = suffix_of(path)
    if CONTAINERS.get(suffix) != "zarr" and path.is_dir():
        return path.resolve().name
    return path.name[: len(path.name) - len(suffix)]


def split_hdf5(path: Path) -> tuple[Path, str | None]:
    """The file and the dataset in a path such as `a.h5/volume/raw`; any other path, and None."""
    for file in path.parents if ".h" in str(path).lower() else ():
        if CONTAINERS.get(file.suffix.lower()) == "hdf5" and file.is_file():
            return file, path.relative_to(file).as_posix()
    return path, None


def is_image(path: Path) -> bool:
    """Whether this is named as an image that is read. A Zarr image is a folder, and no other is."""
    container = CONTAINERS.get(suffix_of(path))
    return container is not None and path.is_dir() == (container == "zarr")


def unread_reason(path: Path) -> str | None:
    """For an image of a known type that is not read, what it is and how to export it."""
    return _UNREAD.get(path.suffix.lower())


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was left by an operating system."""
    return name.startswith(".") or name.lower() in _LITTER
