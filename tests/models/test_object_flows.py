import numpy as np
import pytest
from scipy import ndimage

from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import ALL_CHANGES
from labelfield.learning.unet.network import UNet
from labelfield.models.mixture.decoder.crops import Cropper, TrainingImage
from labelfield.models.mixture.decoder.network import PixelNetwork
from labelfield.models.objects.closer_look import CloserLook, Look
from labelfield.models.objects.crops import ObjectCrops, ObjectImage, Target, object_gradients
from labelfield.models.objects.crowding import LabelledImage, crowded
from labelfield.models.objects.flows import flows_of
from labelfield.models.objects.grouping import Grouping


def cells(shape, count, seed=0):
    """Voronoi cells, which leave no background."""
    sites = np.random.default_rng(seed).random((count, len(shape))) * shape
    places = np.stack(np.indices(shape), axis=-1)
    return 1 + np.linalg.norm(places[..., None, :] - sites, axis=-1).argmin(axis=-1)


def odd_shapes():
    """A disc inside a ring, rods side by side and end to end, and a hook, all touching."""
    rows, columns = np.indices((70, 150))
    radii = np.hypot(rows - 35, columns - 35)
    objects = np.select([radii < 14, radii < 28], [1, 2])
    objects[10:18, 66:105], objects[10:18, 105:145], objects[18:26, 66:145] = 3, 4, 5
    objects[26:66, 80:130] = 6
    objects[36:56, 90:130] = 0
    return objects


def best_overlaps(truth, found):
    return [
        max(
            np.sum(own & (found == other)) / np.sum(own | (found == other))
            for other in np.unique(found[own])
            if other
        )
        for own in (truth == number for number in np.unique(truth[truth > 0]))
    ]


def test_the_flow_in_a_disc_points_to_its_centre():
    offsets = 20 - np.dstack(np.indices((41, 41)))
    radii = np.linalg.norm(offsets, axis=2)
    flows, rim = flows_of((radii < 15).astype(int)), (radii > 5) & (radii < 15)
    assert np.abs(flows[rim] - offsets[rim] / radii[rim, None]).max() < 0.05
    assert not flows[radii >= 15].any()


@pytest.mark.parametrize("truth", [odd_shapes(), cells((80, 90), 20), cells((24, 30, 36), 8)])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_grouping_undoes_the_flows(truth, noise):
    flows = flows_of(truth) + noise * np.random.default_rng(0).standard_normal((*truth.shape, truth.ndim))
    found = Grouping()(ndimage.gaussian_filter(flows, 0.7, axes=range(truth.ndim)), truth > 0)
    assert found.max() == truth.max()
    assert min(best_overlaps(truth, found)) > 0.9


def test_foreground_without_flows_is_no_object():
    truth = odd_shapes()
    assert not Grouping()(np.zeros((*truth.shape, 2)), truth > 0).any()
    assert not Grouping()(flows_of(truth), truth < 0).any()


def test_a_closer_look_adds_objects_and_replaces_only_doubtful_ones():
    def look(objects, lengths):
        flows = np.dstack([np.take(lengths, objects), np.zeros(len(objects))])
        return Look(np.full((1, len(objects), 1), lengths[1]), flows, np.array([objects]))

    first = look([1, 1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 0], [0, 0.8, 0.6])
    closer = look([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 0, 0], [0, 0.85, 0.85, 0.85, 0.85, 0.6])
    probabilities, objects = CloserLook(1).joined(first, closer)
    assert objects.tolist() == [[1, 1, 1, 1, 5, 5, 6, 6, 7, 7, 0, 0]]
    assert probabilities.ravel().tolist() == [0.8] * 4 + [0.85] * 6 + [0.8] * 2


def test_a_crops_flows_turn_with_its_pixels():
    rng = np.random.default_rng(0)
    objects = (np.hypot(*np.indices((128, 128)) - 64) < 14).astype(np.int32)
    image = TrainingImage(objects[..., None].astype(np.float32), [], objects.astype(np.uint8))
    network = PixelNetwork((UNet.random(1, 0, 4, [[16]], rng),), 1, np.zeros(1), np.ones(1))
    crops = ObjectCrops(
        Cropper(network, ALL_CHANGES), [ObjectImage.of(image, objects, np.ones(2, bool))], False
    )
    targets = [crops.draw(rng).target for _ in range(30)]
    whole = [
        (mask == 1, maps) for mask, maps in targets if (mask == 1).sum() == (mask[1:-1, 1:-1] == 1).sum() > 0
    ]
    assert len(whole) > 10
    for inside, maps in whole:
        assert np.abs(maps[..., :2] - flows_of(inside.astype(int)))[inside].mean() < 0.15


def test_unlabelled_pixels_and_cut_objects_teach_no_flow():
    objects = cells((32, 32), 2)
    mask = np.where(np.arange(32)[:, None] < 8, UNLABELLED, np.ones((32, 32), np.uint8))
    maps = ObjectImage.of(TrainingImage(mask, [], mask), objects, np.array([True, True, False])).maps
    [gradients] = object_gradients([np.full((32, 32, 4), 2, np.float32)], [Target(mask, maps)])
    assert np.array_equal(gradients[..., 2:].any(axis=2), (mask == 1) & (objects == 1))
    assert np.array_equal(gradients[..., :2].any(axis=2), mask == 1)


def test_crowding_adds_touching_copies_and_keeps_the_originals():
    objects = np.zeros((96, 96), np.int32)
    objects[10:26, 10:26], objects[50:66, 50:66], objects[80:90, 10:30] = 1, 2, 3
    image = LabelledImage(objects[..., None].astype(np.float32), objects.astype(np.uint8), objects)
    crowd = crowded(image, np.array([True, True, True, False]), np.random.default_rng(0))
    assert all(
        np.array_equal(new[objects > 0], old[objects > 0]) for new, old in zip(crowd, image, strict=True)
    )
    assert crowd.objects.max() > 2 * ndimage.label(crowd.objects)[1]
    assert set(crowd.mask[crowd.objects > 3]) == {1, 2}
    assert np.median(np.abs(crowd.pixels[..., 0] - crowd.mask)[crowd.objects > 3]) < 1e-3
