"""Say which files a folder of data sets lacks, or has too many of, compared with splits.toml."""

import argparse
import tomllib
from pathlib import Path

from benchmarks.harness.sets import stem


def listings(folder: Path, split: str) -> dict[Path, set[str]]:
    """The names that each place of a split holds."""
    if (voc := folder / f"ImageSets/Main/{split}.txt").exists():
        return {voc: set(voc.read_text().split())}
    places = (folder / split / "images", folder / split / "masks")
    return {place: set(map(stem, place.glob("*"))) for place in places}


def differences(folder: Path, splits: dict[str, str]) -> list[str]:
    prefix, lines = splits.pop("prefix", ""), []
    for split, words in splits.items():
        wanted = {prefix + word for word in words.split()}
        for place, found in listings(folder, split).items():
            for fault, names in (("lacks", wanted - found), ("also has", found - wanted)):
                if names:
                    lines.append(f"{place} {fault} {len(names)}: {' '.join(sorted(names)[:5])}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    data, faults = parser.parse_args().data, []
    for name, splits in tomllib.loads(Path(__file__).with_name("splits.toml").read_text("utf-8")).items():
        if (data / name).is_dir():
            faults += (found := differences(data / name, splits))
            print(f"{name}: {'differs' if found else 'has the listed names'}")
        else:
            print(f"{name}: absent")
    raise SystemExit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
