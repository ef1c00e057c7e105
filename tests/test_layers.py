import re
from pathlib import Path

import labelfield

SOURCE = Path(labelfield.__file__).parent


def test_imports_point_down_the_architectures_table():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
    rows = [line.split("|")[1] for line in page.split("## ")[1].splitlines() if line.startswith("| `")]
    depth = {name: number for number, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    assert depth.keys() == {folder.parent.name for folder in SOURCE.glob("*/__init__.py")}
    upward = [
        (file, imported)
        for package in depth
        for file in (SOURCE / package).rglob("*.py")
        for imported in re.findall(r"(?:from|import) labelfield\.(\w+)", file.read_text("utf-8"))
        if imported not in (package, "errors", "classes") and depth[imported] <= depth[package]
    ]
    assert not upward
