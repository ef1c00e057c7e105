"""Tables 1 and 2 of McAuley et al. (2009) on PASCAL VOC, for the paper's set-up or the default model.

The baselines give each region its likeliest label, with no tree. On the training split, the classifiers
score images that they were trained on.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

import labelfield
from benchmarks.harness.tables import print_header, print_row
from labelfield.models.quadtree.loss import classes_present, evaluate_labels, level_scores, right_labels
from labelfield.runtime.tasks import map_tasks

SPLITS = ("train", "val", "test")
THRESHOLDS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)


def first_order(model, data):
    """The classifiers' probabilities (B, N, K, C), and the classes present (B, N, C)."""
    tree, count = model.field.tree, len(data.classes)
    scores = map_tasks(model.probabilities, data.samples)
    present = [classes_present(tree.rectangles(s.image.shape), s.boxes, count) for s in data.samples]
    return np.stack(list(scores)), np.stack(present)


def by_scale(scores, tree):
    """The first classifier at the top, the last at the bottom, and the middle one between (fig. 3)."""
    count = scores.shape[2]
    choice = np.select([tree.levels == 0, tree.levels == tree.depth - 1], [0, count - 1], count // 2)
    return scores[:, np.arange(len(tree)), choice]


def baseline(scores, field, threshold=0):
    """Below the top, the image prior rejects classes less likely than `threshold` in the whole image."""
    by_class = by_scale(scores, field.tree)
    by_class[:, 1:] *= by_class[:, :1] >= threshold
    return field.hierarchy.label_probabilities(by_class).argmax(axis=2)


def best_threshold(field, scores, present):
    def score(threshold):
        return evaluate_labels(baseline(scores, field, threshold), present, field.hierarchy, field.tree).score

    return max(THRESHOLDS, key=score)


def label_every_way(field, threshold, scores, present):
    hierarchy, tree = field.hierarchy, field.tree
    blind = right_labels(present, hierarchy).mean(axis=0).argmax(axis=1)
    unlearned = field.unlearned()
    # Naming one of several classes is never wrong where "multiple" is right, which this baseline exploits.
    single = hierarchy.label_probabilities(by_scale(scores, tree))[..., :-1].argmax(axis=2)
    return {
        "Blind guess": np.broadcast_to(blind, present.shape[:2]),
        "Baseline": baseline(scores, field),
        "Baseline with image prior": baseline(scores, field, threshold),
        'Baseline that never says "multiple"': single,
        "Non-learning": unlearned.decode(unlearned.evidence(scores)),
        "Learning": field.decode(field.evidence(scores)),
    }


def with_error(values, digits=3):
    return f"{values.mean():.{digits}f} ({values.std() / len(values) ** 0.5:.{digits}f})"


def print_table(title, columns, rows):
    print_header("", *columns, title=title)
    for name, cells in rows.items():
        print_row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets; voc2008 is used")
    parser.add_argument("--default", action="store_true", help="measure the default model, not the paper's")
    arguments = parser.parse_args()
    started = time.perf_counter()
    data = {split: labelfield.load_dataset(arguments.data / "voc2008", split=split) for split in SPLITS}
    labeler = labelfield.RegionLabeler(preset=None if arguments.default else "mcauley2009", outlines=False)
    model = labeler.fit(data["train"], validation=data["val"]).model_
    print(f"{labeler.summary()}\nTraining took {time.process_time():.0f} s of CPU")

    field = model.field
    with labelfield.workers():
        scored = {split: first_order(model, data[split]) for split in SPLITS}
    threshold = best_threshold(field, *scored["val"])
    labels = {split: label_every_way(field, threshold, *scored[split]) for split in SPLITS}
    hits = {
        name: [
            level_scores(labels[split][name], right_labels(scored[split][1], field.hierarchy), field.tree)
            for split in SPLITS
        ]
        for name in labels["test"]
    }
    print_table(
        "Table 1: each level of the test split (standard error)",
        [f"level {level}" for level in range(field.tree.depth)],
        {name: map(with_error, test.T) for name, (*_, test) in hits.items()},
    )
    print_table(
        f"Table 2: all levels (standard error); the image prior's threshold is {threshold}",
        [*SPLITS, "lead of learning on test, paired", "violations on test"],
        {
            name: [
                *(with_error(split.mean(axis=1)) for split in found),
                with_error((hits["Learning"][-1] - found[-1]).mean(axis=1), digits=4),
                str(field.hierarchy.violations(labels["test"][name], field.tree.parents)),
            ]
            for name, found in hits.items()
        },
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"\n{time.perf_counter() - started:.0f} s, {time.process_time():.0f} s of CPU, {peak:.2f} GB at most"
    )


if __name__ == "__main__":
    main()
