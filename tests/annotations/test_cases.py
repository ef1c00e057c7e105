"""Small data sets laid out as annotation tools export them, each with its right answer.

cases.tar.xz is generated (CC0), from crops of scikit-image's CC0 pictures "chelsea" and "coffee". A case has
data/, the masks or boxes in expected/, and expected.json, which describes it.
"""

import json
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from labelled_files import named, refusal
from PIL import Image

from labelfield import load_dataset
from labelfield.annotations.export import export_dataset

ARCHIVE = Path(__file__).with_name("cases.tar.xz")
with tarfile.open(ARCHIVE) as archive:
    CASES = sorted({name.partition("/")[0] for name in archive.getnames()})


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", CASES)
def test_case(cases, name, tmp_path):
    spec = json.loads((cases / name / "expected.json").read_text("utf-8"))
    path, options = cases / name / spec.get("data", "data"), {"ignore": spec["args"][1:]}
    if "refuse" in spec:
        message = refusal(path, **options).replace(str(path), "")
        assert any(word in message for word in spec["refuse"])
        return
    export_dataset(load_dataset(path, **options), tmp_path / "export")
    answers = {answer.stem: answer for answer in (cases / name / "expected").iterdir()}
    for dataset in (load_dataset(path, **options), load_dataset(tmp_path / "export")):
        assert sorted(sample.stem for sample in dataset.samples) == sorted(answers)
        for index, sample in enumerate(dataset.samples):
            check = check_boxes if dataset.kind == "boxes" else check_mask
            check(dataset, index, answers[sample.stem], spec)
            assert sample.image.shape[2] == spec.get("channels", sample.image.shape[2])
            assert sample.image.dtype == spec.get("dtype", sample.image.dtype)


def check_mask(dataset, index, answer, spec):
    found, truth = dataset.samples[index].read_mask(), np.array(Image.open(answer))
    if spec["classes"]:
        found, truth = named(dataset, index), np.array(spec["classes"] + [""] * 256)[truth]
    assert (found == truth).mean() >= spec.get("agreement", 1)


def check_boxes(dataset, index, answer, spec):
    found = [(dataset.classes.names[box.label], *box[1:]) for box in dataset.samples[index].boxes]
    sides = ("xmin", "ymin", "xmax", "ymax")
    truth = [
        (item.findtext("name"), *(float(item.findtext(f"bndbox/{side}")) for side in sides))
        for item in ElementTree.parse(answer).findall("object")
    ]
    for (name, *edges), (true_name, *corners) in zip(sorted(found), sorted(truth), strict=True):
        assert name == true_name
        np.testing.assert_allclose(np.add(edges, (1, 1, 0, 0)), corners, atol=1)
