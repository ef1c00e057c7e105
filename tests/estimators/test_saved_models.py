"""Models that earlier releases saved. Never replace these files: add one for each new format version."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import labelfield

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", ["1-default", "1-filters", "1-he2006", "1-boxes"])
def test_a_saved_model_gives_the_labels_that_it_gave(name, request):
    if "default" in name:
        request.getfixturevalue("pretrained")
    found = labelfield.load(SAVED / f"{name}.lf").predict(SAVED / "image.png")
    assert np.mean(getattr(found, "mask", found) == Image.open(SAVED / f"{name}.png")) > 0.99
