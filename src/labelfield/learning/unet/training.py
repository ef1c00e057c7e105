"""Stochastic descent for a U-Net, on any examples and any loss."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from labelfield.learning.adam import Adam
from labelfield.learning.muon import Muon
from labelfield.learning.unet.network import Tape, UNet
from labelfield.runtime.tasks import map_tasks

_ADAM_RATE = 0.01


class Example(NamedTuple):
    pixels: np.ndarray
    context: np.ndarray | None
    target: Any


Loss = Callable[[Sequence[np.ndarray], Sequence[Any]], Sequence[np.ndarray] | np.ndarray]
"""From a batch's scores and targets to the derivatives by those scores."""


class Descent:
    """Trains `network` in place for `steps` steps: Muon for the hidden weights, and Adam for the rest."""

    def __init__(self, network: UNet, loss: Loss, steps: int, rate: float = 0.02, decay: float = 0) -> None:
        self._network, self._loss, parameters = network, loss, network.parameters
        self._is_hidden = np.array([one.ndim > 1 and one is not network.head.weights for one in parameters])
        self._muon = Muon(list(compress(parameters, self._is_hidden)), rate, steps, decay)
        self._adam = Adam(list(compress(parameters, ~self._is_hidden)), _ADAM_RATE, steps)

    def step(self, batch: Sequence[Example]) -> None:
        tapes: list[Tape] = [[] for _ in batch]
        network, numbers = self._network, range(len(batch))
        scores = list(map_tasks(lambda at: network(batch[at].pixels, batch[at].context, tapes[at]), numbers))
        by_scores = self._loss(scores, [example.target for example in batch])
        parts = map_tasks(lambda at: network.gradients(tapes[at], by_scores[at]), numbers)
        gradients = [sum(alike[1:], alike[0]) for alike in zip(*parts, strict=True)]
        self._muon.step(list(compress(gradients, self._is_hidden)))
        self._adam.step(list(compress(gradients, ~self._is_hidden)))
