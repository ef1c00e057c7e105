"""The one rule that pairs labels with their images, and what to say about those left over."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex, is_image, is_one_file, split_hint
from labelfield.annotations.files.naming import (
    bare_stem,
    file_stem,
    fold,
    partial_stems,
    split_named,
    without_image_affix,
    without_mask_affix,
    without_mask_number,
)
from labelfield.errors import option
from labelfield.images.names import unread_reason

# Label Studio puts eight random hexadecimal digits before an upload's name. A date is not such a prefix.
_UPLOAD_PREFIX = re.compile(r"^(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}-")


@dataclass(frozen=True, order=True)
class Pair:
    label: Path
    image: Path | None


class ImageFinder:
    """Finds the image of a label among `images` (default: all), by ever looser readings of their names."""

    def __init__(self, index: FileIndex, images: Sequence[Path] | None = None) -> None:
        self._index, self._images = index, index.images if images is None else images
        self._by_name = self._grouped(lambda image: fold(image.stem))
        self._by_stem = self._grouped(file_stem)
        self._as_uploaded = self._grouped(lambda image: _as_uploaded(file_stem(image)))
        self._unprefixed = self._grouped(lambda image: _UPLOAD_PREFIX.sub("", file_stem(image)))
        self._by_core = self._grouped(lambda image: without_image_affix(file_stem(image)))

    def named(self, name: str, label: Path) -> Path | None:
        """The image that the annotation file `label` calls `name`, wherever it has since been moved."""
        written = Path(name.replace("\\", "/"))
        if not self._index.options.images and is_image(written) and (label.parent / written).is_file():
            return Path(os.path.normpath(label.parent / written))
        groups = [self._by_name.get(fold(written.stem)) if is_image(written) else None]
        return self._first([*groups, *self._of_stem(bare_stem(written.name))], label, written)

    def namesake(self, label: Path) -> Path | None:
        """The image with a label file's own name, apart from suffixes and the affixes that tools add."""
        stem = file_stem(label)
        rest = bare_stem(without_mask_affix(stem))
        groups = [self._by_name.get(fold(label.stem)), *self._of_stem(stem), *self._of_stem(rest)]
        groups += [self._by_core.get(without_image_affix(rest)), self._by_stem.get(without_mask_number(stem))]
        return self._first(groups, label)

    def has_one_of_stem(self, label: Path) -> bool:
        return len(self._by_stem.get(file_stem(label), ())) == 1

    def pair(self, labels: Sequence[Path]) -> list[Pair]:
        """Each label file with its image. A looser reading is tried only if nothing pairs without it."""
        if is_one_file(self._index.label_root) and is_one_file(self._index.image_root):
            return [Pair(label, self._index.image_root) for label in labels]
        images = list(map(self.namesake, labels))
        for looser in (self._by_folder, self._by_part_of_name, self._by_start_of_image):
            images = images if any(images) else looser(labels)
        return list(
            map(Pair, labels, images if all(images) else self._by_number(labels, images), strict=True)
        )

    def _of_stem(self, stem: str) -> list[list[Path] | None]:
        """A prefix is taken from one side only, since two that differ may be counters."""
        as_given, unprefixed = _as_uploaded(stem), _as_uploaded(_UPLOAD_PREFIX.sub("", stem))
        uploads = (self._as_uploaded.get(name) for name in (as_given, unprefixed) if name)
        return [self._by_stem.get(stem), *uploads, self._unprefixed.get(stem)]

    def _by_folder(self, labels: Sequence[Path]) -> list[Path | None]:
        """A folder that is named after an image, or that holds one image alone, holds that image's labels."""
        inside = defaultdict(list)
        for image in self._images:
            for folder in image.parents:
                inside[folder].append(image)

        def image_of(label: Path) -> Path | None:
            names = self._index.folders(label)[::-1]
            own = [folder for folder in label.parents[: len(names)] if not split_named(folder.name)]
            if not without_mask_affix(file_stem(label)):  # Such as RoiSet.zip.
                own += label.parents[: len(names) + 1]
            alone = (inside[folder] for folder in own if len(inside[folder]) == 1)
            return self._first([*(self._by_stem.get(bare_stem(name)) for name in names), *alone], label)

        return list(map(image_of, labels))

    def _by_part_of_name(self, labels: Sequence[Path]) -> list[Path | None]:
        """Such as a_L.png, a_object2.png or pore_a.png for a.png."""
        return [self._first(map(self._by_stem.get, partial_stems(file_stem(one))), one) for one in labels]

    def _by_start_of_image(self, labels: Sequence[Path]) -> list[Path | None]:
        """Such as a.nii.gz for nnU-Net's a_0000.nii.gz."""
        starts = self._grouped(lambda image: next(iter(partial_stems(file_stem(image))), None))
        return [self._first([starts.get(without_mask_affix(file_stem(label)))], label) for label in labels]

    def _by_number(self, labels: Sequence[Path], known: list[Path | None]) -> list[Path | None]:
        """Such as labels07.png for 7.tif, if each label gets an image of its own and keeps a `known` one."""
        numbered = self._grouped(lambda image: _numbers(file_stem(image)))
        numbered.pop((), None)
        groups = [numbered.get(_numbers(file_stem(label))) for label in labels]
        if not all(groups) or (any(known) and any(len(group) > 1 for group in numbered.values())):
            return known
        images = [self._first([group], label) for group, label in zip(groups, labels, strict=True)]
        agree = all(before in (None, image) for before, image in zip(known, images, strict=True))
        if not agree or len(set(images) - {None}) < len(labels):
            return known
        self._index.diagnostics.decide("labels and images are paired by the numbers in their names")
        return images

    def _grouped(self, key: Callable[[Path], Hashable]) -> dict[Hashable, list[Path]]:
        groups = defaultdict(list)
        for image in self._images:
            groups[key(image)].append(image)
        return dict(groups)

    def _first(self, groups: Iterable[list[Path] | None], label: Path, written: Path = Path()) -> Path | None:
        return next(filter(None, (self._nearest(group, label, written) for group in groups if group)), None)

    def _nearest(self, images: list[Path], label: Path, written: Path) -> Path | None:
        """Among images of one name, the one whose path is most like the `written` one, and like `label`'s."""
        index = self._index
        if split := index.folder_split(label):
            images = [image for image in images if index.folder_split(image) in (split, None)]
        if len(images) <= 1:
            return images[0] if images else None
        place = self._place(label) | ({split} if (split := split_hint(label)) else set())

        def likeness(image: Path) -> tuple[int, ...]:
            ends = zip(reversed(image.parts), reversed(written.parts), strict=False)
            shared_end = len(list(takewhile(lambda names: fold(names[0]) == fold(names[1]), ends)))
            own = self._place(image)
            return shared_end, len(place & own), index.role(image) == "images", -len(own - place)

        best = max(map(likeness, images))
        images = [image for image in images if likeness(image) == best]
        if len(images) > 1:
            index.diagnostics.problem(label, f"it could belong to any of {some(images)}{_advice(index)}")
        return images[0]

    def _place(self, file: Path) -> set[str]:
        return {split_named(name) or fold(name) for name in self._index.folders(file)}


def paired[Labelled: Pair](
    index: FileIndex, items: Sequence[Labelled], *, once: bool = True
) -> list[Labelled]:
    """The items that have an image. It is a problem if none has or, with `once`, if two have the same."""
    diagnostics, labels_of = index.diagnostics, defaultdict(list)
    for item in items:
        labels_of[item.image].append(item.label)
    lost = labels_of.pop(None, [])
    for label in lost:
        diagnostics.skip("labels whose image is missing", label.name)
    for image, labels in labels_of.items():
        if once and len(labels) > 1:
            diagnostics.problem(image, f"it is labelled more than once, in {some(labels)}; keep one")
    if not labels_of:
        if lost:
            diagnostics.problem(index.image_root, _why_unpaired(index, lost))
        elif not diagnostics.problems:
            diagnostics.problem(index.label_root, "the annotations hold no labels")
        diagnostics.stop_if_problems()
    return [item for item in items if item.image]


def note_unlabelled_images(index: FileIndex, items: Sequence[Pair], spare: Iterable[Path | None]) -> None:
    """Record the images that lie among those of `items`, yet are neither theirs nor `spare`."""
    used = {item.image for item in items if item.image}
    folders, known = {image.parent for image in used}, used.union(spare)
    for image in index.images:
        if image not in known and image.parent in folders:
            index.diagnostics.skip("images with no labels", image.name)
            index.unlabelled.append(image)


def _why_unpaired(index: FileIndex, labels: list[Path]) -> str:
    cause = f"no image goes with {some(dict.fromkeys(label.name for label in labels))}"
    if index.images:
        names = some(image.name for image in index.images)
        return f"{cause}; name each label after its image, as in {names}{_advice(index)}"
    for file in index.image_files:
        if reason := unread_reason(file):
            return f"{cause}; {file.name}: {reason}"
    return f"{cause}; it holds no images{_advice(index)}"


def _advice(index: FileIndex) -> str:
    return "" if index.options.images else f"; or give the images' folder with {option('images')}"


def _as_uploaded(stem: str) -> str:
    """A stem as an upload leaves it, with underscores for spaces and no brackets."""
    return re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))


def _numbers(stem: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", stem)))
