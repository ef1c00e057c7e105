"""The weights that strokes are too few to learn. docs/strokes.md says how they were chosen."""

from typing import Any, NamedTuple

import numpy as np

KERNEL_WIDTHS = {
    "colour": 1,
    "filters": 1.4,
    "texture": 1,
    "surroundings": 1,
    "late": 1.4,
    "last": 1.4,
    "wide": 1.4,
}
"""By view, in units of its spread."""
COLOUR_DECAY = 8
"""That of the blend decoder."""
_FEW_PLACES, _MANY_PLACES = 12, 80


class Round(NamedTuple):
    """How much each part counts when the images are labelled."""

    kernels: dict[str, float]
    """By view: the experts that learn from the paint."""
    discriminants: dict[str, float]
    """By view: the experts that learn from the labels of the round before."""
    log_strengths: np.ndarray
    """(2, 2): for the neighbours and for the rings, those of two kernels of the Potts weight."""
    decays: np.ndarray
    """(2, 2, F): by log length, steepness, colour, blurred colour, texture, and last and middle tokens."""
    thickness: float = 0
    """A class's bias is this times the log of its thickness in the first round's labels,"""
    frequency: float = 0
    """plus this times the log of its share of their area."""
    network: float = 0
    inverse_temperature: float = 0.13

    def weakened(self) -> Round:
        """For images where the CRF would erase a class. The bias, which shrinks rare ones too, is halved."""
        return self._replace(
            log_strengths=self.log_strengths - np.log(16),
            thickness=self.thickness / 2,
            frequency=self.frequency / 2,
        )


_FIRST = Round(
    kernels={"colour": 0.7, "filters": 1.8, "late": 6.5, "last": 6, "wide": 4.6},
    discriminants={},
    log_strengths=np.array([[0.6, -0.84], [1.76, -0.52]]),
    decays=np.array(
        [
            [[-0.29, 0, 1.09, 0, 0.56, 0, 0.24], [-0.15, 0, 0.12, 0.08, 0.11, 0.38, 0.02]],
            [[-0.67, 0, 1.59, 0, 0.12, 0.37, 0.22], [-0.65, 0, 0.21, 0.1, 0.1, 0.92, 0.31]],
        ]
    ),
)
_SECOND = Round(
    kernels={"colour": 1.3, "filters": 1.1, "late": 4.5, "last": 4.2, "wide": 3.3},
    discriminants={"filters": 1.05, "middle": 0.6, "late": 1.0, "last": 1.4, "wide": 0.5},
    log_strengths=np.array([[1.2, -1.91], [2.34, -1.47]]),
    decays=np.array(
        [
            [[-1.31, 0, 1.95, 0, 0, 0, 0], [0.73, 0, 1.2, 0.97, 1.13, 1.42, 1.04]],
            [[-0.38, 0, 2.18, 0, 0, 0.42, 0.43], [0.22, 0, 1.03, 0.87, 1.14, 1.57, 1.15]],
        ]
    ),
    thickness=4,
    frequency=0.74,
)
_LAST_FROM_FEW = _SECOND._replace(thickness=5, frequency=1)
_LAST_FROM_MANY = _SECOND._replace(
    kernels={"colour": 3.5, "filters": 2.5, "late": 5, "last": 2.6, "wide": 2},
    discriminants={"filters": 1.5, "middle": 1.2, "late": 1.2, "last": 1, "wide": 0.5},
    log_strengths=np.array([[1.5, -2.1], [2.55, -1.4]]),
    thickness=2.8,
    frequency=1,
    network=1.6,
    inverse_temperature=0.2,
)

_FIRST_OF_FILTERS = Round(
    kernels={"colour": 2.5, "filters": 6, "texture": 3.5, "surroundings": 3.6},
    discriminants={},
    log_strengths=np.array([[0, -1.1], [1.2, -1.5]]),
    decays=np.array(
        [
            [[-0.8, 0, 0.7, 0.1, 0.35], [-0.7, 0, 0, 0, 0]],
            [[-0.35, 0, 1.45, 0, 0], [-0.2, 0, 0.5, 0.3, 0.3]],
        ]
    ),
)
# Labels from filters alone are too poor to learn from, so they only set the bias.
_FILTERS_FROM_FEW = _FIRST_OF_FILTERS._replace(thickness=1.5, frequency=0.4)
_FILTERS_FROM_MANY = _FILTERS_FROM_FEW._replace(
    kernels={"colour": 2.4, "filters": 1, "texture": 6, "surroundings": 3.8}, frequency=1.1, network=2.2
)


def choose_rounds(has_tokens: bool, places: float) -> list[Round]:
    """The rounds for so many painted places a class. The last moves smoothly from few places to many."""
    share = float(np.interp(np.log(places), np.log([_FEW_PLACES, _MANY_PLACES]), [0, 1]))
    if has_tokens:
        return [_FIRST, _SECOND, _between(_LAST_FROM_FEW, _LAST_FROM_MANY, share)]
    return [_FIRST_OF_FILTERS, _between(_FILTERS_FROM_FEW, _FILTERS_FROM_MANY, share)]


def _between(few: Round, many: Round, share: float) -> Round:
    def mix(start: Any, end: Any) -> Any:
        if isinstance(start, dict):
            return {view: mix(start[view], end[view]) for view in start}
        return start + share * (end - start)

    return Round(*map(mix, few, many, strict=True))
