"""What the names of files and folders say about their contents."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal

from labelfield.images.names import CONTAINERS, stem_of

Role = Literal["images", "masks", "other"]

_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training", "trainannot"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valannot"), "val"),
    **dict.fromkeys(("test", "testing", "testannot"), "test"),
}

# In order of preference, for data that has more than one kind.
_MASK_WORDS = (
    *("segmentationclass", "mask", "masks", "label", "labels", "labelids", "lbl", "gt", "gts", "gtfine"),
    *("groundtruth", "groundtruths", "truth", "annotation", "annotations", "annot", "ann", "anno", "seg"),
    *("segs", "segmentation", "segmentations", "trainannot", "valannot", "testannot", "targets"),
    *("scribble", "scribbles"),
)
_IMAGE_WORDS = (
    *("image", "images", "img", "imgs", "jpegimages", "leftimg8bit", "photo", "photos", "picture"),
    *("pictures", "raw", "rgb", "sat", "tile", "frame", "frames", "input", "inputs", "original"),
)
_OTHER_WORDS = ("segmentationobject", "visualization", "overlays", "probabilities", "uncertainty")

_TOOL_AFFIXES = r"ground[-_ ]?truth|gtfine_labelids|cp_masks|labell?ed$|mask of|simple[ _]segmentation"
_MASK_AFFIX = "|".join([_TOOL_AFFIXES, *sorted(_MASK_WORDS, key=len, reverse=True)])
_SUFFIXES = re.compile(f"(?:{'|'.join(map(re.escape, [*CONTAINERS, '.ome']))})+$")
_DIGEST, _WORD = re.compile(r"[0-9a-f]{16,}"), re.compile(r"[^\W\d_]+|\d+")
_BY_PRODUCT = re.compile(r"_(flows|cp_outlines|cp_output|outlines|probabilities|uncertainty)$")
_MASK_NUMBER = re.compile(r"(?<=mask)[-_ ]?\d+$")
_IMAGE_AFFIX = "|".join(["imaging", "volume", *sorted(_IMAGE_WORDS, key=len, reverse=True)])


def _affix_pattern(affix: str) -> re.Pattern[str]:
    """Matches a whole word among `affix` with the separator that joins it to the rest of a stem."""
    return re.compile(rf"^(?:{affix})(?![a-z])[-_. ]*|[-_. ]*(?<![a-z])(?:{affix})(?![a-z])")


_MASK_PATTERN, _IMAGE_PATTERN = _affix_pattern(_MASK_AFFIX), _affix_pattern(_IMAGE_AFFIX)
_ROI_PATTERN = _affix_pattern("roiset|rois?")


def fold(name: str) -> str:
    """A name as it is compared: file systems differ over letter case and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def bare_stem(name: str) -> str:
    """The folded name in a path of any system, without its image suffixes, such as .ome.tif or .jpg.png."""
    return _SUFFIXES.sub("", fold(name.replace("\\", "/").rpartition("/")[2]))


@lru_cache(maxsize=2**16)
def file_stem(file: Path) -> str:
    """`bare_stem` of an image or an annotation file."""
    stem = fold(stem_of(file))
    return bare_stem(_ROI_PATTERN.sub("", stem) if file.suffix.lower() in (".roi", ".zip") else stem)


def without_mask_affix(stem: str) -> str:
    """Both "a_mask" and "mask_a" give "a"."""
    matches = list(_MASK_PATTERN.finditer(stem))
    return stem[: matches[-1].start()] + stem[matches[-1].end() :] if matches else stem


def without_mask_number(stem: str) -> str:
    """Both "a_mask" and "a_mask_2", which marks another object in that image, give "a"."""
    return without_mask_affix(_MASK_NUMBER.sub("", stem))


def masks_among(files: Collection[Path]) -> set[Path]:
    """The files that have another's name, with an affix that means a mask and perhaps a number or a class."""
    if masks := _derived(files, without_mask_affix):
        return masks | _derived(files, without_mask_number)
    affixed = {file for file in files if without_mask_affix(file_stem(file)) != file_stem(file)}
    plain = {file_stem(file) for file in files if file not in affixed}
    masks = {file for file in affixed if plain.intersection(partial_stems(file_stem(file)))}
    return masks if len(masks) >= len(plain) else set()  # A few photographs may just have such names.


def labels_among(files: Collection[Path]) -> set[Path]:
    """The masks of the other files, and what else tools such as Cellpose and ilastik have made from them."""
    return _derived(files, lambda stem: without_mask_affix(_BY_PRODUCT.sub("", stem)))


def _derived(files: Collection[Path], strip: Callable[[str], str]) -> set[Path]:
    stems = {file: file_stem(file) for file in files}
    plain = {*stems.values(), *(without_image_affix(stem) for stem in stems.values() if strip(stem) == stem)}
    rests = ((file, bare_stem(strip(stem))) for file, stem in stems.items() if strip(stem) != stem)
    return {file for file, rest in rests if rest in plain or without_image_affix(rest) in plain}


def distinguishing_words(names: Iterable[str], shared: Iterable[str]) -> list[str]:
    """The words and numbers in a mask's path that are not in its image's, and say more than "mask"."""
    words, common = (_WORD.findall(_DIGEST.sub("", "/".join(path))) for path in (names, shared))
    for word in map(fold, common):
        if word in (folded := list(map(fold, words))):
            del words[folded.index(word)]
    return [word for word in words if not (role_named(word) or split_named(word) or fold(word) == "ground")]


def without_image_affix(stem: str) -> str:
    return _IMAGE_PATTERN.sub("", stem)


@lru_cache(maxsize=4096)
def _words(name: str) -> frozenset[str]:
    """The words in a name, with CamelCase taken both whole and apart."""
    parts = re.findall(r"[A-Za-z]+", name) + re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return frozenset(part.lower() for part in [*parts, name])


def split_named(name: str) -> str | None:
    """The one split, "train", "val" or "test", that a name such as "valid" or "train2017" speaks of."""
    splits = {_SPLIT_OF_WORD[word] for word in _words(name) if word in _SPLIT_OF_WORD}
    return splits.pop() if len(splits) == 1 else None


def usual_split_name(name: str) -> str:
    return _SPLIT_OF_WORD.get(name.lower(), name)


@lru_cache(maxsize=4096)
def role_named(name: str) -> Role | None:
    """What a folder of this name holds."""
    words = _words(name)
    if name == "objects" or words.intersection(_OTHER_WORDS) or {"segmentation", "object"} <= words:
        return "other"
    if words.intersection(_MASK_WORDS):
        return "masks"
    return "images" if words.intersection(_IMAGE_WORDS) else None


def is_plainly_masks(name: str) -> bool:
    """Whether a folder's name leaves no doubt, whatever the folders inside it are called."""
    words = set(re.findall(r"[a-z]+", name.lower())).difference(_SPLIT_OF_WORD)
    return bool(words) and words <= {"mask", "masks", "label", "labels", "gt", "segmentationclass"}


def partial_stems(stem: str) -> list[str]:
    """The stem without its last word, its last two and so on; and then without its first words likewise."""
    gaps = list(re.finditer(r"[-_. ]+", stem))
    return [*(stem[: gap.start()] for gap in reversed(gaps)), *(stem[gap.end() :] for gap in gaps)]


def mask_preference(name: str) -> tuple[int, int]:
    """Sorts the names of mask folders, the likeliest to hold class masks first."""
    words = _words(name)
    ranks = [rank for rank, word in enumerate(_MASK_WORDS) if word in words]
    return min(ranks, default=0), len(words)


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sorts "2" before "10"."""
    return [(len(part.lstrip("0")) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", name)]
