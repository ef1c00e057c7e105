"""Time the Fisher vectors of an image's 85 regions against scikit-image's, called for each region.

Both start from the same descriptors and mixture, on one thread. Only our time includes projecting the
descriptors and assigning patches to regions.
"""

import argparse
import time
import timeit
from pathlib import Path

import numpy as np
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

import labelfield
from benchmarks.harness.tables import print_header, print_row
from labelfield.features.fisher import fit_vocabulary
from labelfield.features.scaling import Scaling
from labelfield.models.quadtree.fisher_classifiers import DIMENSIONS, GAUSSIANS, describe
from labelfield.regions.quadtree import Quadtree, holds

IMAGES = 10


def as_mixture(vocabulary):
    mixture = GaussianMixture(GAUSSIANS, covariance_type="diag")
    mixture.weights_, mixture.means_ = vocabulary.priors, vocabulary.means
    mixture.covariances_, mixture.precisions_cholesky_ = vocabulary.deviations**2, 1 / vocabulary.deviations
    return mixture


def in_our_form(vector):
    """scikit-image also has derivatives by the priors, and those by the deviations have the other sign."""
    by_mean, by_deviation = vector[GAUSSIANS:].reshape(2, GAUSSIANS, -1)
    ours = np.hstack([by_mean, -by_deviation]).ravel()
    return ours / np.linalg.norm(ours)


def compare(vocabulary, descriptors, patches, shape):
    """Our seconds, their seconds, and the least cosine between the two vectors of a region."""
    tree, mixture = Quadtree(), as_mixture(vocabulary)
    projected = (descriptors - vocabulary.centre) @ vocabulary.axes
    regions = [projected[holds(region, patches)] for region in tree.rectangles(shape)]

    def ours():
        return vocabulary.encode_tree(
            vocabulary.assign(descriptors), tree.homes(patches, shape), tree.parents
        )

    def theirs():
        return [fisher_vector(region, mixture, improved=True) for region in regions]

    cosines = np.vecdot(ours(), list(map(in_our_form, theirs())))
    seconds = [min(timeit.repeat(way, timer=time.process_time, number=1, repeat=7)) for way in (ours, theirs)]
    return *seconds, cosines.min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets; some VOC pictures are used")
    data = labelfield.load_dataset(parser.parse_args().data / "voc2008", split="val")
    images = [sample.image for sample in data.samples[:IMAGES]]
    with labelfield.workers(1):
        described = [describe(image, Scaling.fit(images)) for image in images]
        sample = np.concatenate([found.descriptors[::2] for found in described])
        vocabulary = fit_vocabulary(sample, DIMENSIONS, GAUSSIANS, seed=0)
        rows = [
            compare(vocabulary, *found, image.shape) for found, image in zip(described, images, strict=True)
        ]
    ours, theirs, cosines = np.transpose(rows)
    print_header("ours, ms an image", "scikit-image, ms", "ratio", "least cosine")
    times = (f"{1e3 * seconds.mean():.2f}" for seconds in (ours, theirs))
    print_row(*times, f"{theirs.sum() / ours.sum():.1f}x", f"{cosines.min():.4f}")


if __name__ == "__main__":
    main()
