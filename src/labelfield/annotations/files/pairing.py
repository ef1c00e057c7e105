"""Labels matched with their images, and what to say about those left over."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex


class Pair(NamedTuple):
    label: Path
    image: Path | None


class _Labelled(Protocol):
    @property
    def label(self) -> Path: ...
    @property
    def image(self) -> Path | None: ...


Labelled = TypeVar("Labelled", bound=_Labelled)


def paired(index: FileIndex, items: Sequence[Labelled]) -> list[Labelled]:
    """The items that have an image. It is a problem if none has, or if two have the same one."""
    labels_of = defaultdict(list)
    for item in items:
        labels_of[item.image].append(item.label)
    lost = labels_of.pop(None, [])
    for label in lost:
        index.diagnostics.skip("labels whose image is missing", label.name)
    for image, labels in labels_of.items():
        if len(labels) > 1:
            index.diagnostics.problem(image, f"it is labelled more than once, in {some(labels)}; keep one")
    if not labels_of:
        if lost:
            names = some(dict.fromkeys(label.name for label in lost))
            index.diagnostics.problem(
                index.image_root, f"no image goes with {names}; give their folder with --images"
            )
        elif not index.diagnostics.problems:
            index.diagnostics.problem(index.label_root, "the annotations hold no labels")
        index.diagnostics.stop_if_problems()
    return [item for item in items if item.image]


def note_unlabelled_images(
    index: FileIndex, items: Sequence[_Labelled], spare: Iterable[Path | None] = ()
) -> None:
    """Record the images that lie among those of `items`, yet are neither theirs nor `spare`."""
    used = {item.image for item in items if item.image}
    folders, known = {image.parent for image in used}, used.union(spare)
    for image in index.images:
        if image not in known and image.parent in folders:
            index.diagnostics.skip("images with no labels", image.name)
