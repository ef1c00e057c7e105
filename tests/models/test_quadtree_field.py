from itertools import product

import numpy as np
import pytest

from labelfield.annotations.dataset import Box
from labelfield.errors import InputError
from labelfield.models.quadtree.field import unlearned_field
from labelfield.models.quadtree.hierarchy import build_hierarchy
from labelfield.models.quadtree.loss import (
    classes_present,
    evaluate_labels,
    label_losses,
    right_labels,
    true_labels,
)
from labelfield.regions.quadtree import Quadtree

PETS = build_hierarchy(["cat", "dog", "car"], {"pet": ["cat", "dog"]})


def random_hierarchy(rng):
    loose, groups = ["a", "b", "c"], {}
    for name in ["g", "h"][: rng.integers(3)]:
        groups[name] = [loose.pop(rng.integers(len(loose))) for _ in range(2)]
        loose.append(name)
    return build_hierarchy(["a", "b", "c"], dict(reversed(groups.items())))


def score_by_the_equations(field, by_class, labellings):
    """Eq. 7 for each row of `labellings`, with −inf where the hierarchy is broken."""
    by_label = field.hierarchy.label_probabilities(by_class).astype(float)
    scores = np.zeros(len(labellings))
    for node, (level, parent) in enumerate(zip(field.tree.levels, field.tree.parents, strict=True)):
        own, above = labellings[:, node], labellings[:, parent]
        scores += (field.node_weights[level] * np.log(by_label[node].clip(1e-4))).sum(axis=0)[own]
        if node:
            cost = (field.edge_weights[level - 1] * (by_label[node] - by_label[parent]) ** 2).sum()
            scores += np.where(
                own == above, -cost, np.where(field.hierarchy.narrower[above, own], 0, -np.inf)
            )
    return scores


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("augmented", [False, True])
def test_decoding_equals_enumeration(seed, augmented):
    """Few distinct probabilities and whole weights of both signs make ties common."""
    rng = np.random.default_rng(seed)
    tree, hierarchy = Quadtree(2, 2), random_hierarchy(rng)
    field = unlearned_field(tree, hierarchy, 2)
    field = field.with_weights(rng.integers(-1, 2, field.weights.size))
    by_class = rng.choice([0, 0.5, 1], (1, 5, 2, 3))
    losses = 40 * label_losses(rng.random((1, 5, 3)) < 0.4, hierarchy, tree) * augmented

    def objective(labellings):
        return score_by_the_equations(field, by_class[0], labellings) + losses[0, range(5), labellings].sum(1)

    found = field.decode(field.evidence(by_class), losses if augmented else None)
    everything = np.array(list(product(range(len(hierarchy)), repeat=5)))
    assert objective(found)[0] == pytest.approx(objective(everything).max(), abs=1e-4)


@pytest.mark.parametrize("tree", [Quadtree(1, 2), Quadtree(4, 2), Quadtree(3, 3)])
def test_score_is_weights_times_joint_features(tree):
    rng = np.random.default_rng(0)
    field = unlearned_field(tree, PETS, 2)
    field = field.with_weights(rng.normal(size=field.weights.size))
    by_class = rng.random((3, len(tree), 2, 3))
    labels = field.decode(field.evidence(by_class))
    expected = sum(score_by_the_equations(field, by_class[b], labels[[b]])[0] for b in range(3))
    features = field.joint_features(field.evidence(by_class), labels)
    assert field.weights @ features == pytest.approx(expected, rel=1e-4)


def test_the_papers_model_has_462_weights():
    assert unlearned_field(Quadtree(), build_hierarchy(list("abcdefghijklmnopqrst")), 3).weights.size == 462


def test_derived_probabilities():
    found = PETS.label_probabilities(np.array([[0.2, 0.5, 0.6], [0.9, 0.8, 0]]))
    np.testing.assert_allclose(found, [[0.4, 0.2, 0.5, 0.6, 0.2, 0.6], [0.1, 0.9, 0.8, 0, 1, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("present", "truth", "right"),
    [
        ([0, 0, 0], "background", {"background"}),
        ([0, 1, 0], "dog", {"dog"}),
        ([1, 1, 0], "pet", {"cat", "dog", "pet", "multiple"}),
        ([1, 0, 1], "multiple", {"cat", "car", "multiple"}),
    ],
)
def test_truth_and_leniency(present, truth, right):
    present = np.array(present, bool)
    assert PETS.names[true_labels(present, PETS)] == truth
    assert set(np.array(PETS.names)[right_labels(present, PETS)]) == right


def test_a_worked_example_of_the_loss():
    tree = Quadtree(2, 2)
    boxes = [Box(0, 0, 0, 10, 5), Box(2, 9, 0, 11, 2)]  # The cat only touches its neighbours' sides.
    present = classes_present(tree.rectangles((10, 20)), boxes, 3)[None]
    assert true_labels(present, PETS).tolist() == [[5, 5, 3, 0, 0]]

    labels = np.array([[1, 2, 1, 0, 0]])
    evaluation = evaluate_labels(labels, present, PETS, tree)
    assert (evaluation.score, evaluation.levels, evaluation.violations) == (0.75, (1, 0.5), 1)
    assert label_losses(present, PETS, tree)[0, range(5), labels[0]].sum() == 0.25
    assert label_losses(present, PETS, tree, 3)[0, range(5), labels[0]].sum() == 0.5


def test_a_hierarchy_file_may_nest_groups(tmp_path):
    path = tmp_path / "groups.toml"
    path.write_text('animal = ["pet", "cow"]\npet = ["cat", "dog"]')
    hierarchy = build_hierarchy(["cat", "dog", "cow", "car"], path)
    below = np.array(hierarchy.names)[hierarchy.narrower[hierarchy.names.index("animal")]]
    assert set(below) == {"background", "cat", "dog", "cow", "pet"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pet: cat, dog", "cannot read"),
        ('pet = "cat"', "two or more"),
        ('pet = ["cat", "wolf"]', "'wolf' is neither"),
        ('cat = ["dog", "cow"]', "another label"),
        ('a = ["cat", "dog"]\nb = ["cat", "cow"]', "in both"),
        ('a = ["b", "dog"]\nb = ["a", "cow"]', "contains itself"),
    ],
)
def test_mistakes_in_a_hierarchy_file_are_named(tmp_path, text, cause):
    path = tmp_path / "groups.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=rf"groups\.toml: .*{cause}"):
        build_hierarchy(["cat", "dog", "cow"], path)
