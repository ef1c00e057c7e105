"""Models of each format version, with what the code that saved them made of two images.

Never replace these files: add to them for each new format version. Each `.npz` holds the labels and the
probabilities (in 255ths, at every third pixel) of a small image and of one that is labelled in tiles.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import labelfield
from labelfield.estimators import modelfile
from labelfield.runtime.records import flatten

SAVED = Path(__file__).parent / "saved"
MODELS = sorted(path.stem for path in SAVED.glob("*.lf"))
EVERY = 3


def pictures(name):
    image = np.array(
        Image.open(SAVED / ("boxed.png" if "boxes-" in name or "mcauley" in name else "image.png"))
    )
    if "16-bit" in name:
        image = image[..., 2].astype(np.uint16) * 40 + 500
    return {"small": image, "tiled": np.hstack([image, image[::-1], image[:, ::-1]] * 3)}.items()


def results(name, folder):
    """What `predict --probabilities` writes for each of a model's pictures."""
    model, found = labelfield.load(SAVED / f"{name}.lf"), {}
    (folder / "scores").mkdir()
    for size, image in pictures(name):
        Image.fromarray(image).save(folder / f"{size}.png")
        if "refiner" in name:
            np.save(
                folder / "scores" / f"{size}.npy", softmax(image.transpose(2, 0, 1)[[1, 0, 2]] / 20, axis=0)
            )
    scores = folder / "scores" if "refiner" in name else ()
    outputs = labelfield.Outputs(probabilities=True)
    assert not labelfield.label_files(model, folder, folder / "out", scores=scores, outputs=outputs).failures
    for size, _ in pictures(name):
        probabilities = np.load(folder / "out/probabilities" / f"{size}.npy")[:, ::EVERY, ::EVERY]
        found[f"{size} probabilities"] = np.rint(255 * probabilities).astype(np.uint8)
        found[f"{size} labels"] = np.array(Image.open(folder / "out" / f"{size}.png"))
    return found


def volume_results(name, folder):
    """The same for a volume whose slices are the small picture, and then a wider one, moving sideways."""
    model, found = labelfield.load(SAVED / f"{name}.lf"), {}
    for size, image in pictures(name):
        volume = np.stack([np.roll(image[:, :240, 0], step, axis=1) for step in range(6)])
        labelling = model.label(volume, axes="ZYX")
        found[f"{size} probabilities"] = np.rint(255 * labelling.probabilities[:, ::EVERY, ::EVERY]).astype(
            np.uint8
        )
        found[f"{size} labels"] = labelling.labels
    return found


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_labels_and_probabilities_that_it_gave(name, request, tmp_path):
    if "default" in name:
        request.getfixturevalue("pretrained")
    found, saved = (
        (volume_results if "volume" in name else results)(name, tmp_path),
        np.load(SAVED / f"{name}.npz"),
    )
    # The backbone rounds its activations to 8 bits, so a last bit that differs by processor or library can
    # grow to a whole step. The strong CRF of strokes magnifies that again.
    slack = 4 if "strokes" in name else 2 if "default" in name else 1
    for size in ("small", "tiled"):
        assert np.mean(found[f"{size} labels"] == saved[f"{size} labels"]) > 1 - 0.005 * slack
        # Processors round differently, which moves the odd superpixel's outline.
        errors = np.abs(found[f"{size} probabilities"].astype(int) - saved[f"{size} probabilities"])
        assert errors.mean() < 0.3 * slack
        assert np.percentile(errors, 99) <= 4 * slack


@pytest.mark.parametrize("name", ["1-boxes", "2-objects", "2-default-volume", "3-default-light"])
def test_a_new_process_knows_every_record(name):
    code = "import sys, labelfield; labelfield.load(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, SAVED / f"{name}.lf"], check=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_takes_nothing_from_todays_defaults(name):
    """A field that is added to a record needs its old value in `migration.py`."""

    def keys(value):
        if isinstance(value, dict) and "fields" in value:
            return value["type"], {key: keys(item) for key, item in value["fields"].items()}
        return list(filter(None, map(keys, value))) if isinstance(value, list) else None

    content, _ = modelfile._read(SAVED / f"{name}.lf")
    assert keys(content["model"]) == keys(flatten(labelfield.load(SAVED / f"{name}.lf").model_, {}, "model"))
