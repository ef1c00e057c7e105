"""Run each page's `labelfield` commands and Python, in order, in a folder that holds what they mention."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from labelled_files import write
from scenes import own_backbone, rough_scores, scene, scenes, write_scenes, write_scores
from scipy import ndimage

from labelfield import Segmenter
from labelfield.annotations.export import export_dataset
from labelfield.annotations.loading import as_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
SEEDS = (0, 1, 2, 3, 10, 11)
IMAGES, MASKS = scenes(SEEDS)
BOXES = [
    [("disc", x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(ndimage.label(mask == 1)[0])]
    for mask in MASKS
]


def blocks(page):
    return re.findall(
        r"^```(sh|python|console)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("docs")
    write_scenes(root / "data")
    write_scores(root / "scores", SEEDS)
    export_dataset(as_dataset(IMAGES, BOXES, kind="boxes"), root / "boxed")
    shutil.copytree(root / "boxed/images", root / "snaps")
    for seed, image, mask in zip(SEEDS, IMAGES, MASKS, strict=True):
        numbers = ndimage.label(mask == 1)[0].astype(np.uint16)
        write(root, {f"nuclei/{seed}.png": image, f"nuclei/{seed}_cp_masks.png": numbers})
    shutil.copytree(root / "boxed/images", root / "plate")
    dabbed = np.indices(MASKS[0].shape).max(axis=0) % 16 < 2
    dabs = np.where(dabbed & (ndimage.morphological_gradient(MASKS[0], 3) == 0), MASKS[0], np.uint8(255))
    write(root, {"dabs/images/0.png": IMAGES[0], "dabs/masks/0.png": dabs})
    shutil.copy(root / "data/classes.txt", root / "dabs")
    slices = np.stack([np.full_like(MASKS[0], 255)] * 5)
    slices[2] = MASKS[0]
    write(root, {"stack/images/cell.tif": np.stack([IMAGES[0][..., 0]] * 5), "stack/masks/cell.tif": slices})
    own_backbone(root / "backbone.onnx")
    Segmenter(features="filters").fit(root / "data").save(root / "model.lf")
    write(root, {f"photos/{seed}.png": scene(seed)[0] for seed in SEEDS} | {"extra.tif": IMAGES[0]})

    in_utm = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 6e6, 0))]
    in_utm += [(34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633))]
    tifffile.imwrite(root / "scene.tif", IMAGES[0], extratags=in_utm)
    strokes = [
        {
            "type": "Feature",
            "properties": {"cover": name},
            "geometry": {"type": "LineString", "coordinates": [[5e5 + 5, 6e6 - y], [5e5 + 70, 6e6 - y]]},
        }
        for name, y in (("wood", 10), ("field", 50))
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    (root / "drawn.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": strokes})
    )
    return root


def network(image):
    return rough_scores(
        next(mask for one, mask in zip(IMAGES, MASKS, strict=True) if np.array_equal(one, image))
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_samples_run(page, files, pretrained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("labelfield.models.objects.training.STEPS", (10, 30))
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    names = {"images": IMAGES, "masks": MASKS, "boxes": BOXES, "image": IMAGES[0], "network": network}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        # Commands for a cluster have their own tests.
        for line in re.findall(r"^(?:\$ )?labelfield (?!.*--scheduler)(.*)", text, re.MULTILINE):
            code, printed, complaints = cli(*shlex.split(line, comments=True))
            assert code == 0, f"{line}: {complaints}"
            assert language != "console" or text.split("\n", 1)[1] == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
