"""Masks learned from Corel's boxes, against the same superpixel model trained on filled boxes."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import labelfield
from benchmarks.harness.tables import print_header, print_row
from labelfield.classes import UNLABELLED
from labelfield.pipeline.tiled import label_image


def filled_boxes(sample):
    mask = np.zeros(sample.image.shape[:2], np.uint8)
    for label, *corners in sample.boxes:
        x0, y0, x1, y1 = map(round, corners)
        mask[y0:y1, x0:x1] = 1 + label
    return mask


def print_ious(title, masks, names, test):
    truth = np.concatenate([sample.read_mask().ravel() for sample in test.samples])
    found = np.concatenate([mask.ravel() for mask in masks])[truth != UNLABELLED]
    truth = truth[truth != UNLABELLED]
    pairs = [(truth == test.classes.names.index(name), found == names.index(name)) for name in names[1:]]
    ious = [100 * np.sum(true & said) / np.sum(true | said) for true, said in pairs]
    print_row(title, *(f"{iou:.1f}" for iou in [*ious, np.mean(ious)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets; corel is used")
    parser.add_argument("--features", default="pretrained")
    arguments = parser.parse_args()
    corel = arguments.data / "corel"
    train = labelfield.load_dataset(corel / "train/images", labels=corel / "boxes")
    test = labelfield.load_dataset(corel, split="test")

    labeler = labelfield.RegionLabeler(features=arguments.features).fit(train)
    names = labeler.classes_
    print(f"Training took {time.process_time():.0f} s of CPU")
    print_header("IoU on test", *names[1:], "mean")
    filled = labelfield.Segmenter(features=arguments.features, contexts=1).fit(
        [sample.image for sample in train.samples], list(map(filled_boxes, train.samples)), classes=names
    )

    def alone(model):
        return [label_image(model.prepare(sample)).labels for sample in test.samples]

    def with_tree(outliner):
        return alone(replace(labeler.model_, outliner=outliner))

    print_ious("Masks from boxes", with_tree(labeler.model_.outliner), names, test)
    print_ious("without the tree's cue", alone(labeler.model_.outliner), names, test)
    print_ious("Trained on filled boxes", with_tree(filled.model_), names, test)
    print_ious("without the tree's cue", alone(filled.model_), names, test)
    print_ious("The finest regions, painted", with_tree(None), names, test)


if __name__ == "__main__":
    main()
