"""The files of a data set, listed once, and the search among them for the image that a label belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain, takewhile
from pathlib import Path

from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.naming import Role, fold, is_plainly_masks, role_named, split_named, stem_of
from labelfield.annotations.options import Format, Options
from labelfield.errors import InputError
from labelfield.images.opening import IMAGE_SUFFIXES, is_litter

JPEG_SUFFIXES = (".jpg", ".jpeg")


class FileIndex:
    """What every reader starts from: the user's options, the files, and a place for what it finds."""

    def __init__(self, data: Path, options: Options) -> None:
        self.options, self.diagnostics = options, Diagnostics()
        self.label_root, image_root = Path(options.labels or data), Path(options.images or data)
        for path in (data, self.label_root, image_root):
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
        self._folders: dict[Path, tuple[str, ...]] = {}
        self.json_formats: dict[Path, Format | None] = {}
        self.is_config = self.label_root.suffix.lower() in (".yaml", ".yml")
        """Whether the labels were given as a YAML file, which stands for its folder."""
        walked = self.label_root.parent if self.is_config else self.label_root
        self.label_files = self._walk(walked)
        if image_root.is_file() and not is_image(image_root):
            image_root = enclosing_folders(image_root.parent, roles=("masks",))[-1]
        self.image_root = image_root
        self.is_apart = not image_root.samefile(walked)
        """Whether the labels and the images were given separately."""

    def labels(self, *suffixes: str) -> list[Path]:
        return [file for file in self.label_files if file.suffix.lower() in suffixes]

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
        return role_named(self.role_folder(file))

    def folder_split(self, file: Path) -> str | None:
        return next(filter(None, map(split_named, reversed(self.folders(file)))), None)

    @cached_property
    def images(self) -> list[Path]:
        """The image files that are not, by their place, masks or by-products."""
        files = list(filter(is_image, self._walk(self.image_root) if self.is_apart else self.label_files))
        if self.is_apart and not _is_inside(self.image_root, self.label_root):
            labels = {os.path.realpath(file) for file in self.label_files if is_image(file)}
            files = [file for file in files if not labels or os.path.realpath(file) not in labels]
        photographs = [file for file in files if file.suffix.lower() in JPEG_SUFFIXES]
        return [file for file in files if self.role(file) in ("images", None)] or photographs

    @cached_property
    def images_by_stem(self) -> dict[str, list[Path]]:
        return by_stem(self.images)

    def find_image(self, name: str, label: Path) -> Path | None:
        """The image that the annotation file `label` calls `name`, wherever it has since been moved."""
        written = Path(name.replace("\\", "/"))
        if not self.options.images and is_image(written) and (label.parent / written).is_file():
            return Path(os.path.normpath(label.parent / written))
        return self.nearest(self.images_by_stem.get(stem_of(name), []), label, written)

    def nearest(self, images: list[Path], label: Path, written: Path = Path()) -> Path | None:
        """Among images of one stem, the one whose path is most like the `written` one, and like `label`'s."""
        if split := self.folder_split(label):
            images = [image for image in images if self.folder_split(image) in (split, None)]
        if len(images) <= 1:
            return images[0] if images else None
        place = self._place(label) | ({split} if (split := split_hint(label)) else set())

        def likeness(image: Path) -> tuple[int, ...]:
            ends = zip(reversed(image.parts), reversed(written.parts), strict=False)
            shared_end = len(list(takewhile(lambda names: fold(names[0]) == fold(names[1]), ends)))
            own = self._place(image)
            return shared_end, len(place & own), self.role(image) == "images", -len(own - place)

        best = max(map(likeness, images))
        images = [image for image in images if likeness(image) == best]
        if len(images) > 1:
            self.diagnostics.problem(label, f"it could belong to any of {some(images)}; choose with --images")
        return images[0]

    def _place(self, file: Path) -> set[str]:
        folders = self.folders(file)
        return {split_named(name) or fold(name) for name in folders}

    def _walk(self, root: Path) -> list[Path]:
        if root.is_file():
            return [root]
        files: dict[Path, tuple[str, ...]] = {}

        def visit(folder: Path, names: tuple[str, ...], above: frozenset[str]) -> None:
            if (real := os.path.realpath(folder)) in above:  # A link that leads back up.
                return
            with self.diagnostics.reading(folder), os.scandir(folder) as listing:
                for entry in sorted(listing, key=lambda entry: entry.name):
                    if is_litter(entry.name):
                        continue
                    if entry.is_dir():
                        visit(folder / entry.name, (*names, entry.name), above | {real})
                    elif entry.is_file() or entry.is_symlink():
                        files[folder / entry.name] = names

        visit(root, (), frozenset())
        self._folders = _unwrapped(files) | self._folders
        return list(files)


@lru_cache(maxsize=4096)
def _role_folder(folders: tuple[str, ...]) -> str:
    return next(chain(filter(is_plainly_masks, folders), filter(role_named, reversed(folders))), "")


def _unwrapped(files: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str, ...]]:
    """Blank the name of a folder that holds all the images: "crack-segmentation" does not make them masks."""
    outermost = {names[0] if names else "" for file, names in files.items() if is_image(file)}
    wrapper = outermost.pop() if len(outermost) == 1 else ""
    if not role_named(wrapper) or is_plainly_masks(wrapper) or split_named(wrapper):
        return files
    return {file: ("", *names[1:]) if names[:1] == (wrapper,) else names for file, names in files.items()}


def is_image(file: Path) -> bool:
    # Cellpose keeps pickled objects in "_seg.npy" files.
    return file.suffix.lower() in IMAGE_SUFFIXES and not file.name.endswith("_seg.npy")


def by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[fold(file.stem)].append(file)
    return dict(groups)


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


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())
