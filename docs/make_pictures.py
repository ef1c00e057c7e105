"""Make the README's pictures: `python docs/make_pictures.py [demo] [objects-and-volume]`.

The first is what `labelfield demo` writes. The second shows a simulated micrograph and a simulated volume,
whose labels come from the simulation. Both models use filters, so nothing is downloaded.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.color import hsv2rgb

from labelfield import Segmenter
from labelfield.outputs.overlay import rims

HEIGHT, GAP, PAPER = 400, 8, 255
VIEW = Rotation.from_euler("yz", (30, -24), degrees=True).as_matrix()


def demo():
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "labelfield", "demo", "-o", folder], check=True)
        names = ("strokes.png", "labels/overlays/unseen.png")
        return [np.array(Image.open(Path(folder, name))) for name in names]


def objects_and_volume():
    """Nuclei from two labelled images, and the objects of a volume from three labelled slices."""
    *training, (micrograph, _) = (nuclei(seed) for seed in range(3))
    images, masks = map(list, zip(*training, strict=True))
    numbers = Segmenter(features="filters").fit(images, masks, kind="objects").objects(micrograph).numbers
    numbers = numbers.repeat(2, axis=0).repeat(2, axis=1)
    outlined = np.dstack([ndimage.zoom(micrograph, 2, order=1)] * 3)
    outlines = ndimage.binary_dilation(rims(numbers)) & (numbers > 0)
    outlined[outlines] = colours_of(numbers[outlines])

    volume, truth = mitochondria(0)
    slices = np.full_like(truth, 255)
    slices[[15, 45, 75]] = truth[[15, 45, 75]]
    model = Segmenter(features="filters").fit(volume, slices, axes="ZYX", classes=["background", "object"])
    numbers = model.objects(volume, axes="ZYX").numbers
    cube = rendered(np.ones(volume.shape, bool), np.stack([volume] * 3, axis=-1))
    return [outlined, cube, rendered(numbers > 0, colours_of(numbers))]


def nuclei(seed, side=320):
    """A crowded field of mottled ellipses under uneven light, and their numbers."""
    rng, places = np.random.default_rng(seed), np.indices((side, side)).transpose(1, 2, 0)
    numbers, light = np.zeros((side, side), np.int32), np.zeros((side, side))
    warped = places + np.dstack([noise(rng, light.shape, 6) for _ in "yx"])
    clusters = rng.uniform(0, side, (9, 2))
    for number in range(1, 330):
        turn = Rotation.from_euler("z", rng.uniform(0, np.pi)).as_matrix()[:2, :2]
        centre, radii = rng.normal(rng.choice(clusters), 42), rng.lognormal(2.2, 0.15) * np.array([1.25, 0.9])
        radius = np.linalg.norm((warped - centre) @ turn / radii, axis=-1)
        if (inside := (radius < 1) & (numbers == 0)).sum() > max(0.88 * (radius < 1).sum(), 60):
            numbers[inside], light[inside] = number, rng.uniform(70, 170) * (1 - 0.35 * radius[inside] ** 4)
    light *= 1 + 0.15 * noise(rng, light.shape, 1.5)
    light = ndimage.gaussian_filter(light, 1) + 0.25 * ndimage.gaussian_filter(light, 8)
    light = (light + 16) * (1 + 0.12 * noise(rng, light.shape, 60))
    return (2 * rng.poisson(light / 2)).clip(0, 255).astype(np.uint8), numbers


def mitochondria(seed, side=96):
    """Dark bent rods in a grainy cube, and their mask."""
    rng, paths = np.random.default_rng(seed), np.zeros((side,) * 3, bool)
    for _ in range(160):
        steps = rng.normal(size=3) + np.cumsum(rng.normal(0, 0.22, (rng.integers(8, 55), 3)), axis=0)
        path = rng.uniform(0, side, 3) + np.cumsum(
            steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0
        )
        path = tuple(path[((path >= 0) & (path < side)).all(axis=1)].astype(int).T)
        if not ndimage.maximum_filter(paths, 23)[path].any():
            paths[path] = True
    mask = ndimage.distance_transform_edt(~paths) < 5.5 + 0.7 * noise(rng, paths.shape, 6)
    grey = 170 - 75 * ndimage.gaussian_filter(mask.astype(float), 0.8) + 11 * noise(rng, mask.shape, 1.2)
    return rng.normal(grey, 12).clip(0, 255).astype(np.uint8), mask.astype(np.uint8)


def noise(rng, shape, scale):
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), scale, mode="wrap")
    return smooth / smooth.std()


def colours_of(numbers):
    hues = np.arange(numbers.max() + 1) * 0.618 % 1
    return np.uint8(255 * hsv2rgb(np.stack(np.broadcast_arrays(hues, 0.7, 1.0), axis=-1)))[numbers]


def rendered(solid, colours):
    """A shaded view of the voxels that are `solid`, in their `colours`, by casting parallel rays."""
    smooth, side = ndimage.gaussian_filter(np.pad(solid, 3).astype(np.float32), 0.9), len(solid)
    across = (np.indices((HEIGHT, HEIGHT)).reshape(2, -1).T / HEIGHT - 0.5) * 1.5 * side
    picture, rays = np.full((len(across), 3), PAPER, np.uint8), np.arange(len(across))
    slopes, nearest = np.gradient(smooth), ndimage.distance_transform_edt(~solid, return_indices=True)[1]
    for depth in np.arange(-0.9 * side, 0.9 * side, 0.5):
        points = (np.insert(across[rays], 0, depth, axis=1) @ VIEW + side / 2 + 3).T
        hit = ndimage.map_coordinates(smooth, points, order=1) > 0.5
        points = points[:, hit]
        normals = VIEW @ np.array([ndimage.map_coordinates(slope, points, order=1) for slope in slopes])
        shade = 0.45 + 0.55 * (np.array([0.8, 0.55, 0.25]) @ normals / np.linalg.norm(normals, axis=0)).clip(
            0, 1
        )
        voxels = np.rint(points - 3).clip(0, side - 1).astype(int)
        picture[rays[hit]] = colours[*nearest[:, *voxels]] * shade[:, None]
        rays = rays[~hit]
    return picture.reshape(HEIGHT, HEIGHT, 3)


def save(name, panels):
    images = [Image.fromarray(panel) for panel in panels]
    images = [
        one.resize((one.width * HEIGHT // one.height, HEIGHT), Image.Resampling.LANCZOS) for one in images
    ]
    gapped = [np.pad(one, [(0, 0), (0, GAP), (0, 0)], constant_values=PAPER) for one in images]
    Image.fromarray(np.hstack(gapped)[:, :-GAP]).save(
        Path(__file__).parent / "images" / f"{name}.jpg", quality=82, optimize=True
    )


if __name__ == "__main__":
    pictures = {"demo": demo, "objects-and-volume": objects_and_volume}
    for name in sys.argv[1:] or pictures:
        save(name, pictures[name]())
