"""Repeat the comparison of He, Zemel and Ray (2006, section 5.3) on Corel, Sowerby and MSRC-21.

Prints pixel accuracy and the pixel-pair metric in percent: the mean and standard deviation over random
splits of the paper's sizes, and the given split. MSRC-21 has only its given split.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness.tables import print_header, print_row
from benchmarks.papers.he2006_baselines import fit_pixel_classifier, pair_score, tune_mean_shift
from labelfield.annotations.loading import load_dataset
from labelfield.classes import UNLABELLED
from labelfield.estimators.presets import PRESETS
from labelfield.learning.likelihood import pseudo_likelihood
from labelfield.models.mixture.training import fit_mixture
from labelfield.regions.pooling import count_labels
from labelfield.runtime.tasks import map_tasks, workers

PAPER_CONTEXTS = {"corel": 2, "sowerby": 2, "msrc21": 4}


class SharedExtractor:
    """Stands for both an extractor and its settings, so that several models share each image's graph."""

    def __init__(self, settings):
        self.settings, self.fitted, self.graphs = settings, None, {}

    def fit(self, *arguments):
        self.fitted = self.fitted or self.settings.fit(*arguments)
        return self

    def apply(self, pixels, scaling, **options):
        if (key := hash(pixels.tobytes())) not in self.graphs:
            self.graphs[key] = self.fitted.apply(pixels, scaling, **options)
        return self.graphs[key]

    def __getattr__(self, name):
        return getattr(self.fitted, name)


def field_and_context(model, sample):
    """A test image's superpixels and field, and the context that its true labels belong to."""
    graph = model.extractor.apply(sample.image.read(), model.scaling)
    superpixels = graph.superpixels.numbers
    counts = count_labels(sample.read_mask(), superpixels, len(graph.descriptors), len(model.classes))
    labels = counts[counts.any(axis=1)].argmax(axis=1)
    context = np.log(model.unary.frequencies)[:, labels].sum(axis=1).argmax()
    return superpixels, model.unary.apply(graph, []), context


def gate_accuracy(model, samples):
    found = (field_and_context(model, sample) for sample in samples)
    return 100 * np.mean([field.gate.argmax() == context for _, field, context in found])


def with_true_context(model):
    def label(sample):
        superpixels, field, context = field_and_context(model, sample)
        told = field._replace(gate=np.eye(len(field.gate))[context])
        return model.crf.apply(told).argmax(axis=1)[superpixels]

    return label


def labeller(model):
    return lambda sample: model.prepare(sample).label().labels


def measure(label, samples):
    """Pixel accuracy over all labelled pixels, and the pair metric as a mean over images."""

    def one(sample):
        mask, labels = sample.read_mask(), label(sample)
        return np.sum(labels == mask), np.sum(mask != UNLABELLED), pair_score(mask, labels)

    hits, known, pairs = np.transpose(list(map_tasks(one, samples)))
    return 100 * hits.sum() / known.sum(), 100 * pairs[known > 1].mean()


def compare(train, test, paper_contexts):
    """Every figure of one split, by row: (accuracy, pair metric), with NaN where one does not apply."""
    preset = replace(PRESETS["he2006"], extractor=SharedExtractor(PRESETS["he2006"].extractor))

    def fit(settings, **unary):
        changed = replace(settings, unary=replace(settings.unary, **unary))
        return fit_mixture(train, changed, np.random.default_rng(0))

    mixture = fit(preset)  # First, so that it is exactly what `train --preset he2006` gives.
    single = fit(replace(preset, crf=replace(preset.crf, objective=pseudo_likelihood)), contexts=(1,))
    plain = fit(preset, contexts=(paper_contexts,), gate_score_repeats=0)
    paper_gate = fit(PRESETS["he2006-paper-gate"])
    plain_name = f"mixture, {paper_contexts} contexts, gate on histograms alone"
    rng = np.random.default_rng(0)
    methods = {
        "3x3 pixel classifier": fit_pixel_classifier(train, mixture.scaling, rng),
        "superpixel classifier, one context": labeller(replace(single, crf=None)),
        "superpixel classifiers of the mixture": labeller(replace(mixture, crf=None)),
        "single CRF, pseudo-likelihood": labeller(single),
        "mixture, --preset he2006": labeller(mixture),
        "mixture, --preset he2006-paper-gate": labeller(paper_gate),
        plain_name: labeller(plain),
        "the same, told the true context": with_true_context(plain),
    }
    return {name: measure(label, test) for name, label in methods.items()} | {
        "mean shift": (np.nan, measure(tune_mean_shift(train, rng), test)[1]),
        "gate of the preset": (gate_accuracy(mixture, test), np.nan),
        "gate on all features, as in the paper": (gate_accuracy(paper_gate, test), np.nan),
        "gate on histograms alone": (gate_accuracy(plain, test), np.nan),
        "contexts that the preset chose": (len(mixture.unary.frequencies), np.nan),
        "boundary exponent that it chose": (mixture.crf.potts_terms[0].exponent, np.nan),
    }


def random_splits(train, test, count):
    samples = train.samples + test
    for seed in range(count):
        shuffled = tuple(samples[index] for index in np.random.default_rng(seed).permutation(len(samples)))
        yield replace(train, samples=shuffled[: len(train)]), shuffled[len(train) :]


def print_table(name, given, random):
    def cell(values):
        if not len(values) or np.isnan(values).any():
            return ""
        return f"{np.mean(values):.1f}" + (f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else "")

    print_header(name, f"accuracy, {len(random)} splits", "pairs", "accuracy, given split", "pairs")
    for row in given:
        cells = [
            cell([split[row][metric] for split in splits])
            for splits in (random, [given])
            for metric in (0, 1)
        ]
        print_row(row, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--sets", nargs="+", choices=PAPER_CONTEXTS, default=list(PAPER_CONTEXTS))
    parser.add_argument("--splits", type=int, default=5, help="how many random splits")
    arguments = parser.parse_args()
    for name in arguments.sets:
        train, test = (load_dataset(arguments.data / name, split=split) for split in ("train", "test"))
        splits = [
            (train, test.samples),
            *random_splits(train, test.samples, arguments.splits * (name != "msrc21")),
        ]
        with workers():
            given, *random = (compare(*split, PAPER_CONTEXTS[name]) for split in splits)
        print_table(name, given, random)


if __name__ == "__main__":
    main()
