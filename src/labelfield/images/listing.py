"""Find the images among files and folders, each once, and say what was passed over."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from labelfield.errors import InputError
from labelfield.images.containers.band_files import band_files, find_band_sets, quality_layers
from labelfield.images.containers.sidecars import find_sidecars, sidecar_names
from labelfield.images.containers.slice_folders import numbered
from labelfield.images.files import reading
from labelfield.images.names import CONTAINERS, is_litter, split_hdf5, suffix_of, unread_reason
from labelfield.images.opening import images_in, is_zarr, open_stack

_NOT_AN_IMAGE = "not a type of image that is read"


def list_images(
    paths: Iterable[str | os.PathLike[str]],
    axes: str | None = None,
    passed_over: dict[Path, str] | None = None,
) -> list[Path]:
    """The given images and those directly inside the given folders, as paths for `open_stack`.

    Whatever else is in the folders, other than litter and sidecars, goes into `passed_over` with the reason.
    """
    passed_over = {} if passed_over is None else passed_over
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        is_one = not path.is_dir() or is_zarr(path) or is_slice_folder(path, axes)
        for file in [path] if is_one else _list_folder(path, passed_over):
            found.setdefault(_key(file), file)
    return group_files(list(found.values()), passed_over)


def group_files(paths: Sequence[Path], passed_over: dict[Path, str] | None = None) -> list[Path]:
    """The paths with one for each set of band files or OME files, and none for the parts of a VRT."""
    parts: set[str] = set()
    for path in paths:
        if CONTAINERS.get(suffix_of(path)) in ("vrt", "tiff") and _key(path) not in parts:
            parts |= set(map(_key, _linked_files(path))) - {_key(path)}
    paths = [path for path in paths if not parts or _key(path) not in parts]
    sets = find_band_sets(paths, open_stack)
    extras = dict.fromkeys(quality_layers(paths, sets.values()), "a scene's quality layer or preview")
    extras |= {path: "a coarser copy of a band" for path in sets if path not in band_files(sets[path])}
    if passed_over is not None:
        passed_over |= {path: extras[path] for path in paths if path in extras}
    return list(dict.fromkeys(sets.get(path, path) for path in paths if path not in extras))


def is_slice_folder(folder: Path, axes: str | None) -> bool:
    """Whether `axes` asks for depth, and the folder's images are numbered and have none of their own."""
    if "Z" not in (axes or "").upper() or not (files := numbered(images_in(folder))):
        return False
    try:
        return not any(open_stack(files[end(files)], axes=axes).axes for end in (min, max))
    except InputError:  # As one of many images, the file will be reported.
        return False


def files_of(path: Path) -> list[Path]:
    """Every file that an image's pixels or geometry come from. No pixels are decoded."""
    if path.is_dir() and is_zarr(path):
        return [path]
    if parts := band_files(path) or (images_in(path) if path.is_dir() else []):
        return [file for part in parts for file in files_of(part)]
    path, _ = split_hdf5(path)
    return list(dict.fromkeys([path, *_linked_files(path), *find_sidecars(path)]))


def _linked_files(path: Path) -> Sequence[Path]:
    """The files that a VRT or a file of an OME set draws on."""
    with suppress(InputError), reading(path):  # Whoever opens the image will report it.
        if suffix_of(path) == ".vrt":
            from labelfield.images.containers.vrt import vrt_files

            return vrt_files(path)
        if CONTAINERS.get(suffix_of(path)) == "tiff":
            from labelfield.images.containers.tiff_series import ome_set_files

            return ome_set_files(path)
    return ()


def _key(path: Path) -> str:
    return os.path.normpath(path.absolute())


def _list_folder(folder: Path, passed_over: dict[Path, str]) -> list[Path]:
    images = images_in(folder)
    known = {name for image in images for name in (image.name, *sidecar_names(image))}
    others = [path for path in sorted(folder.iterdir()) if not (path.name in known or is_litter(path.name))]
    if not images:
        unread = next((f"{path}: {reason}" for path in others if (reason := unread_reason(path))), None)
        raise InputError(unread or f"{folder}: no images in this folder (folders inside it are not searched)")
    for path in others:
        usual = "folders inside a folder are not searched" if path.is_dir() else _NOT_AN_IMAGE
        passed_over[path] = unread_reason(path) or usual
    return images
