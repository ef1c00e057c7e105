"""The files of a data set, listed once, and what their folders say of them."""

import os
import re
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.files.naming import Role, is_plainly_masks, role_named, split_named
from labelfield.annotations.files.ultralytics import Config, read_config
from labelfield.annotations.options import Format, Options
from labelfield.errors import InputError
from labelfield.images.containers.band_files import band_files
from labelfield.images.listing import group_files
from labelfield.images.names import JPEG_SUFFIXES, is_litter, split_hdf5
from labelfield.images.names import is_image as is_named_as_image

_NAMES_KEY = re.compile(rb"(?m)^\W*names\W*:")


class FileIndex:
    """What every reader starts from: the user's options, the files, and a place for what it finds."""

    def __init__(self, data: Path, options: Options) -> None:
        self.options, self.diagnostics = options, Diagnostics()
        self.label_root, image_root = Path(options.labels or data), Path(options.images or data)
        for path in (data, self.label_root, image_root):
            if not split_hdf5(path)[0].exists():
                raise InputError(f"{path}: no such file or folder")
        self._folders: dict[Path, tuple[str, ...]] = {}
        self.unlabelled: list[Path] = []
        """The images that lie among the labelled ones, but have no labels."""
        self.split: str | None = None
        self.splits: tuple[str, ...] = ()
        """The split that `choose_split` has chosen, and all that it found."""
        self.json_formats: dict[Path, Format | None] = {}
        self.is_config = self.label_root.suffix.lower() in (".yaml", ".yml")
        """Whether the labels were given as a YAML file, which stands for its folder."""
        walked = self.label_root.parent if self.is_config else self.label_root
        self._pictures: set[Path] = set()
        self.label_files = self._walk(walked)
        self._with_suffixes = [(file, file.suffix.lower()) for file in self.label_files]
        if self.is_config and image_root == self.label_root:
            image_root = walked
        elif image_root.is_file() and not is_image(image_root):
            image_root = enclosing_folders(image_root.parent, roles=("masks",))[-1]
        self.image_root = image_root
        self.is_apart = image_root.resolve() != walked.resolve()
        """Whether the labels and the images were given separately."""
        configs = sorted(self.labels(".yaml", ".yml"), key=lambda one: (len(one.parts), one.stem != "data"))
        named = (file for file in configs if _NAMES_KEY.search(self.opening(file, 2**16)))
        self.config_file = self.label_root if self.is_config else next(named, None)
        self.config = Config()
        if self.config_file:
            with self.diagnostics.reading(self.config_file):
                self.config = read_config(self.config_file)

    def labels(self, *suffixes: str) -> list[Path]:
        return [file for file, suffix in self._with_suffixes if suffix in suffixes]

    def pictures(self, files: list[Path]) -> list[Path]:
        """Those of the listed files that are images or masks."""
        return [file for file in files if file in self._pictures]

    def opening(self, file: Path, size: int = 4096) -> bytes:
        """The first bytes of a file, without the zeros that UTF-16 would put between letters."""
        with self.diagnostics.reading(file), file.open("rb") as stream:
            return stream.read(size).replace(b"\0", b"")
        return b""

    def folders_with(self, files: list[Path], sign: re.Pattern[bytes]) -> set[Path]:
        """The folders in which one of `files` has `sign` near its start."""
        folders: set[Path] = set()
        for file in files:
            if file.parent not in folders and sign.search(self.opening(file)):
                folders.add(file.parent)
        return folders

    def folders(self, file: Path) -> tuple[str, ...]:
        """The names of the folders between what the user gave and a file."""
        return self._folders.get(file, ())

    def role_folder(self, file: Path) -> str:
        """The folder around a file whose name best tells what the file is, or ""."""
        return _role_folder(self.folders(file))

    def role(self, file: Path) -> Role | None:
        is_configured = self.config.masks_dir and Path(self.config.masks_dir).name in self.folders(file)
        return "masks" if is_configured else role_named(self.role_folder(file))

    def folder_split(self, file: Path) -> str | None:
        return next(filter(None, map(split_named, reversed(self.folders(file)))), None)

    @cached_property
    def image_files(self) -> list[Path]:
        """Every file in the place where the images should be."""
        return self._walk(self.image_root) if self.is_apart else self.label_files

    @cached_property
    def images(self) -> list[Path]:
        """The image files that are not, by their place, masks or by-products."""
        files = self.pictures(self.image_files)
        if self.is_apart and not self.image_root.resolve().is_relative_to(self.label_root.resolve()):
            labels = {os.path.realpath(file) for file in self.pictures(self.label_files)}
            files = [file for file in files if not labels or os.path.realpath(file) not in labels]
        photographs = (file for file in files if file.suffix.lower() in JPEG_SUFFIXES)
        files = [file for file in files if self.role(file) in ("images", None)] or list(photographs)
        images = group_files(files)  # A scene's band files become one path.
        for image in images:
            if image not in self._folders and (bands := band_files(image)):
                self._folders[image] = self.folders(bands[0])
        return images

    def _walk(self, root: Path) -> list[Path]:
        if is_one_file(root):
            self._pictures.update([root] if is_image(split_hdf5(root)[0]) else [])
            return [root]
        files: dict[Path, tuple[str, ...]] = {}

        def visit(folder: Path, names: tuple[str, ...], above: frozenset[str]) -> None:
            if (real := os.path.realpath(folder)) in above:  # A link that leads back up.
                return
            with self.diagnostics.reading(folder), os.scandir(folder) as listing:
                for entry in sorted(listing, key=lambda entry: entry.name):
                    if is_litter(entry.name):
                        continue
                    if entry.is_dir() and not is_image(folder / entry.name):
                        visit(folder / entry.name, (*names, entry.name), above | {real})
                    elif entry.is_file() or entry.is_dir() or entry.is_symlink():
                        files[folder / entry.name] = names

        visit(root, (), frozenset())
        self._pictures.update(filter(is_image, files))
        self._folders = _unwrapped(files, self.pictures(list(files))) | self._folders
        return list(files)


@lru_cache(maxsize=4096)
def _role_folder(folders: tuple[str, ...]) -> str:
    return next(chain(filter(is_plainly_masks, folders), filter(role_named, reversed(folders))), "")


def _unwrapped(files: dict[Path, tuple[str, ...]], pictures: list[Path]) -> dict[Path, tuple[str, ...]]:
    """Blank the name of a folder that holds all the images: "crack-segmentation" does not make them masks."""
    outermost = {files[file][0] if files[file] else "" for file in pictures}
    wrapper = outermost.pop() if len(outermost) == 1 else ""
    if not role_named(wrapper) or is_plainly_masks(wrapper) or split_named(wrapper):
        return files
    return {file: ("", *names[1:]) if names[:1] == (wrapper,) else names for file, names in files.items()}


def is_one_file(path: Path) -> bool:
    """A Zarr image's folder counts as a file, and so does a dataset such as `a.h5/raw`."""
    return split_hdf5(path)[0].is_file() or is_image(path)


def is_image(file: Path) -> bool:
    # Cellpose keeps pickled objects in "_seg.npy" files.
    return is_named_as_image(file) and not file.name.endswith("_seg.npy")


def split_hint(file: Path) -> str | None:
    """The split that a file's own name, or its nearest folders, speak of."""
    return next(filter(None, map(split_named, reversed(file.absolute().parts[-3:]))), None)


def enclosing_folders(folder: Path, roles: tuple[str, ...]) -> list[Path]:
    """A folder, and each parent of a folder whose name gives it one of `roles` ("split" among them)."""
    folders = [folder]
    while role_named(name := folder.resolve().name) in roles or ("split" in roles and split_named(name)):
        folder = Path(os.path.normpath(folder / ".."))
        folders.append(folder)
    return folders
