"""The quadtree's potentials and joint features (eq. 2 to 7).

    score(y) = Σ_i Σ_k θnodes[level(i), k, y_i] · log P_ik[y_i]
             − Σ_(i > 0) [y_i = y_parent(i)] Σ_k θedges[level(i) − 1, k] · (P_ik − P_parent(i)k)²

P_ik holds classifier k's probability of each label in region i. Arrays are indexed by image (B),
node (N), classifier (K) and label (L).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelfield.inference.tree import max_sum
from labelfield.models.quadtree.hierarchy import Hierarchy
from labelfield.regions.quadtree import Quadtree
from labelfield.runtime.records import stored_as


class Evidence(NamedTuple):
    """What the weights multiply, each (B, N, K, L)."""

    nodes: np.ndarray
    edges: np.ndarray
    """For the edge from each node to its parent; zero at the root."""


@stored_as("quadtree_field")
@dataclass(frozen=True)
class QuadtreeField:
    tree: Quadtree
    hierarchy: Hierarchy
    node_weights: np.ndarray
    """(depth, K, L)."""
    edge_weights: np.ndarray
    """(depth − 1, K, L)."""
    logarithmic: bool = True
    """Whether nodes see log P (footnote 3) or P (eq. 3)."""
    least_probability: float = 1e-4
    """P is raised to this before its log is taken."""

    @property
    def weights(self) -> np.ndarray:
        """θ as one vector, in the order of `joint_features`."""
        return np.concatenate([self.node_weights, self.edge_weights]).ravel()

    def with_weights(self, weights: np.ndarray) -> QuadtreeField:
        stacked = weights.astype(np.float32).reshape(-1, *self.node_weights.shape[1:])
        return replace(self, node_weights=stacked[: self.tree.depth], edge_weights=stacked[self.tree.depth :])

    def unlearned(self) -> QuadtreeField:
        """The paper's non-learning model: this field with every weight 1."""
        return self.with_weights(np.ones_like(self.weights))

    def evidence(self, by_class: np.ndarray) -> Evidence:
        """From the classifiers' probabilities (B, N, K, C)."""
        by_label = self.hierarchy.label_probabilities(by_class)
        nodes = np.log(np.maximum(by_label, self.least_probability)) if self.logarithmic else by_label
        return Evidence(nodes, -np.square(by_label - by_label[:, self.tree.parents]))

    def potentials(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Unaries (B, N, L), and what each node gains by keeping its parent's label (B, N, 1)."""
        levels = self.tree.levels
        edge_weights = np.concatenate([np.zeros_like(self.node_weights[:1]), self.edge_weights])
        unary = np.einsum("bnkl,nkl->bnl", evidence.nodes, self.node_weights[levels])
        return unary, np.einsum("bnkl,nkl->bn", evidence.edges, edge_weights[levels])[..., None]

    def decode(self, evidence: Evidence, losses: np.ndarray | None = None) -> np.ndarray:
        """(B, N) the labels with the highest score (eq. 7), or score plus `losses` (eq. 10)."""
        unary, agreement = self.potentials(evidence)
        if losses is not None:
            unary += losses
        return max_sum(unary, agreement, self.tree.parents, self.hierarchy.narrower)

    def joint_features(self, evidence: Evidence, labels: np.ndarray) -> np.ndarray:
        """Φ of eq. 3 and 6, summed over the images, so that their total score is `weights` · Φ."""
        images, nodes = np.arange(len(labels))[:, None], np.arange(len(self.tree))
        depth, _, label_count = self.node_weights.shape
        slots = (self.tree.levels * label_count + labels).ravel()
        chosen = np.moveaxis(evidence.nodes[images, nodes, :, labels], -1, 0)
        sums = np.stack([np.bincount(slots, values.ravel(), depth * label_count) for values in chosen])
        by_node = sums.reshape(-1, depth, label_count).swapaxes(0, 1)

        kept = (labels == labels[:, self.tree.parents]).astype(np.float32)
        by_edge = np.einsum("bn,bnkl->nkl", kept, evidence.edges)
        by_level = np.add.reduceat(by_edge, self.tree.starts[:-1], dtype=float)
        return np.concatenate([by_node, by_level[1:]]).ravel()


def unlearned_field(
    tree: Quadtree, hierarchy: Hierarchy, classifier_count: int, *, logarithmic: bool = True
) -> QuadtreeField:
    """The paper's non-learning model: every weight is 1."""
    ones = np.ones((tree.depth, classifier_count, len(hierarchy)), np.float32)
    return QuadtreeField(tree, hierarchy, ones, ones[1:], logarithmic)
