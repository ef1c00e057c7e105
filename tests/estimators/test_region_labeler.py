from dataclasses import dataclass

import numpy as np
import pytest

import labelfield
from labelfield import InputError, RegionLabeler
from labelfield.annotations.loading import as_dataset
from labelfield.models.quadtree.first_order import choose_images, split_folds

NAMES = ("ball", "ring")


def scene(seed):
    """Noise with one striped disc, or none; then its boxes and its true mask."""
    rng = np.random.default_rng(seed)
    image = rng.normal(110, 8, (48, 64, 3))
    mask, kind = np.zeros((48, 64), np.uint8), seed % 5 % 2
    if seed % 5 == 4:
        return image.astype(np.uint8), [], mask
    row, column = rng.integers(13, 35), rng.integers(13, 51)
    y, x = np.indices(mask.shape)
    disc = np.hypot(y + 0.5 - row, x + 0.5 - column) < 13
    image[disc] += (((x, y)[kind] // 2 % 2)[..., None] * 50 + [(70, -60, -60), (-60, -60, 70)][kind])[disc]
    mask[disc] = 1 + kind
    boxes = [(NAMES[kind], column - 13, row - 13, column + 13, row + 13)]
    return image.clip(0, 255).astype(np.uint8), boxes, mask


IMAGES, BOXES, MASKS = map(list, zip(*map(scene, range(10)), strict=True))
NEW_IMAGES, NEW_BOXES, NEW_MASKS = map(list, zip(*map(scene, range(100, 110)), strict=True))


def as_scores(masks):
    return [np.moveaxis(0.02 + 0.94 * np.eye(3)[mask], 2, 0) for mask in masks]


def fit_on_scores(**parameters):
    return RegionLabeler(outlines=False, **parameters).fit(IMAGES, BOXES, scores=as_scores(MASKS))


@pytest.fixture(scope="module")
def fitted():
    return RegionLabeler(features="filters").fit(IMAGES, BOXES)


def test_regions_and_tags_of_new_images(fitted):
    evaluation = fitted.evaluate(NEW_IMAGES, NEW_BOXES)
    assert evaluation.score > 0.88 > 0.7 > evaluation.blind_guess
    assert evaluation.violations == 0
    predictions = fitted.predict(NEW_IMAGES)
    assert [found.tags for found in predictions] == [[box[0] for box in boxes] for boxes in NEW_BOXES]
    assert [np.shape(level) for level in predictions[0].levels] == [(1, 1), (2, 2), (4, 4), (8, 8)]


def test_masks_follow_the_discs_and_not_their_boxes(fitted):
    found, truth = np.stack([found.mask for found in fitted.predict(NEW_IMAGES)]), np.stack(NEW_MASKS)
    assert fitted.classes_ == ("background", *NAMES)
    # A perfect box would reach π / 4.
    assert np.sum((found == truth) & (truth > 0)) / np.sum((found > 0) | (truth > 0)) > 0.85


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 300)])
def test_images_smaller_than_the_grid(fitted, shape):
    found = fitted.predict(np.full((*shape, 3), 110, np.uint8))
    assert found.mask.shape == shape and np.shape(found.levels[-1]) == (8, 8)


def test_a_saved_model_predicts_the_same(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    np.testing.assert_equal(labelfield.load(tmp_path / "model").predict(IMAGES[0]), fitted.predict(IMAGES[0]))


def test_the_papers_set_up_learns_textures(tmp_path, monkeypatch):
    monkeypatch.setattr("labelfield.models.quadtree.fisher_classifiers.GAUSSIANS", 8)
    tiny = np.zeros((3, 5, 3), np.uint8)
    RegionLabeler(preset="mcauley2009").fit([*IMAGES, tiny], [*BOXES, []]).save(tmp_path / "model")
    labeler = labelfield.load(tmp_path / "model")
    assert labeler.model_.classifier_names == ("image-level", "mid-level", "patch-level")
    assert labeler.score(NEW_IMAGES, NEW_BOXES) > 0.8
    found = labeler.predict(NEW_IMAGES[0])
    assert np.array(labeler.classes_)[found.mask[3::6, 4::8]].tolist() == found.levels[-1]


def test_the_number_of_threads_does_not_change_the_model():
    def weights(jobs):
        with labelfield.workers(jobs):
            labeler = RegionLabeler(features="filters", outlines=False).fit(IMAGES[:4], BOXES[:4])
        return labeler.model_.field.weights

    np.testing.assert_array_equal(weights(1), weights(3))


def test_a_useless_outside_model_gets_less_weight():
    def both(masks):
        return list(zip(as_scores(masks), as_scores(masks[::-1]), strict=True))

    labeler = RegionLabeler(outlines=False).fit(
        IMAGES,
        BOXES,
        scores=both(MASKS),
        validation=(NEW_IMAGES, NEW_BOXES),
        validation_scores=both(NEW_MASKS),
    )
    good, useless = labeler.model_.field.node_weights.sum(axis=(0, 2)).reshape(2, 2).sum(axis=1)
    assert good > 2 * useless
    assert labeler.score(NEW_IMAGES, NEW_BOXES, scores=both(NEW_MASKS)) > 0.9
    with pytest.raises(InputError, match=r"2 external model.* but got 0"):
        labeler.predict(IMAGES[0])


@pytest.mark.parametrize(
    ("parameters", "sides"),
    [
        ({"depth": 1}, [1]),
        ({"depth": "max"}, [1, 2, 4, 8, 16]),
        ({"depth": "max", "branching": 3}, [1, 3, 9]),
    ],
)
def test_other_trees(parameters, sides):
    labeler = fit_on_scores(**parameters)
    assert list(map(len, labeler.predict(IMAGES[0], as_scores(MASKS)[0]).levels)) == sides
    assert labeler.score(NEW_IMAGES, NEW_BOXES, scores=as_scores(NEW_MASKS)) > 0.9


def test_a_group_is_among_the_labels_but_not_in_masks(tmp_path):
    (tmp_path / "groups.toml").write_text('toy = ["ball", "ring"]')
    labeler = fit_on_scores(hierarchy=tmp_path / "groups.toml")
    found = labeler.predict(np.hstack(IMAGES[:2]), as_scores([np.hstack(MASKS[:2])])[0])
    assert found.levels[0] == [["toy"]] and sorted(found.tags) == list(NAMES)
    assert np.unique(found.mask).tolist() == [0, 1, 2]


@dataclass
class Redness:
    """A first-order classifier that has nothing to learn."""

    scale: float = 1
    names = ("redness",)

    def fit(self, data, tree, subsets, rng):
        return [self] * len(subsets)

    def score(self, source, tree):
        pixels = source.read().astype(float)
        lead = pixels[..., 0] - pixels[..., 2]
        parts = [lead[y0:y1, x0:x1] for x0, y0, x1, y1 in tree.rectangles(source.shape).astype(int)]
        return self.scale * np.array([[[part.max() > 90, part.min() < -90]] for part in parts], float)


def test_a_users_own_classifier():
    labeler = RegionLabeler(classifiers=[Redness()], outlines=False).fit(IMAGES, BOXES)
    assert labeler.model_.classifier_names == ("redness",)
    assert labeler.score(NEW_IMAGES, NEW_BOXES) > 0.95


def test_boxes_that_fill_their_images_give_painted_masks(caplog):
    labeler = RegionLabeler(features="filters").fit(IMAGES[:3], [[("ball", 0, 0, 64, 48)]] * 3)
    assert "no background" in caplog.text
    assert labeler.predict(IMAGES[0]).mask.all()


@pytest.mark.parametrize(
    ("parameters", "boxes", "cause"),
    [
        ({}, BOXES[:2], "at least 3 images"),
        ({}, [[("background", 0, 0, 9, 9)]] * 3, "cannot be called"),
        ({"depth": 0}, BOXES, "depth"),
        ({"depth": 5, "branching": 3}, BOXES, "depth: expected 1 to 4"),
        ({"branching": 1}, BOXES, "branching"),
        ({"multiple_weight": -1}, BOXES, "multiple_weight"),
        ({"preset": "he2006"}, BOXES, "no preset"),
        ({"preset": "mcauley2009", "features": "filters"}, BOXES, "own features"),
        ({"classifiers": [Redness(scale=2)]}, BOXES, "Redness must give probabilities"),
    ],
)
def test_mistakes_are_named(parameters, boxes, cause):
    with pytest.raises(InputError, match=cause):
        RegionLabeler(**parameters).fit(IMAGES[: len(boxes)], boxes)


def test_samples_and_folds_keep_a_rare_class():
    boxes = [[("common", 0, 0, 9, 9)]] * 99 + [[("rare", 0, 0, 9, 9)]]
    data, rng = as_dataset(IMAGES[:1] * 100, boxes, kind="boxes"), np.random.default_rng(0)
    chosen = choose_images(data, 6, rng)
    assert len(set(chosen)) == 6 and 99 in chosen
    assert (~split_folds(data, 3, rng)).sum(axis=0).tolist() == [1] * 99 + [0]
