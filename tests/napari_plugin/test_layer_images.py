import numpy as np
import pytest
import tifffile

from labelfield.images.spacing import Spacing
from labelfield.napari.layer_images import LayerImage


@pytest.mark.parametrize(("axes", "sizes"), [("ZYX", (2, 0.25, 0.25)), ("TYX", (0.25, 0.25))])
def test_a_layer_has_its_file_s_axes_and_spacing_but_its_own_pixels(tmp_path, axes, sizes):
    pixels, path = (
        np.random.default_rng(0).integers(255, size=(5, 20, 30), dtype=np.uint8),
        tmp_path / "a.tif",
    )
    metadata = {"axes": axes, "unit": "um", "spacing": 2}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(4, 4), metadata=metadata)
    pixels[0] //= 2
    stack = LayerImage("a", (pixels,), pixels.shape, may_be_volume=True, file=str(path)).stack()
    assert stack.axes == axes[0] and stack.frames[0].spacing == Spacing(sizes, "µm")
    assert np.array_equal([image.read()[..., 0] for image in stack.slices], pixels)
