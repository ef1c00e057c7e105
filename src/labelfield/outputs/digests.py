"""Short digests, by which files and settings are known again."""

import hashlib
from pathlib import Path


def digest(path: Path) -> str:
    """A digest of a file's content, or of the names and contents of all that is in a folder."""
    if path.is_dir():
        return digest_of(*((inner.name, digest(inner)) for inner in sorted(path.iterdir())))
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def digest_of(*facts: object) -> str:
    """A digest of values whose `repr` tells them apart."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
