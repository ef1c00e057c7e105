"""The weights that a few strokes are too few to learn. docs/strokes.md says how they were chosen."""

from typing import NamedTuple


class Round(NamedTuple):
    """How much each part counts when the images are labelled."""

    painted: dict[str, float]
    """By view: the kernel experts, which learn from the paint."""
    guessed: dict[str, float]
    """By view: the linear experts, which learn from the labels of the round before."""
    thickness: float
    """Times the log of a class's thickness in those labels, this is part of its bias."""
    frequency: float
    """The same for its share of the area."""
    log_strengths: list[list[float]]
    """For the neighbours and the rings, those of two kernels of the Potts weight."""
    decays: list[list[list[float]]]
    """Theirs, by log length, steepness, colour, blurred colour, texture, and last and middle tokens."""


INVERSE_TEMPERATURE = 0.3
KERNEL_WIDTHS = {
    "colour": 0.7,
    "filters": 1,
    "texture": 1,
    "surroundings": 1,
    "late": 1.4,
    "last": 1.4,
    "wide": 1.4,
}

_FIRST = Round(
    painted={"colour": 0.7, "filters": 1.8, "late": 6.5, "last": 6, "wide": 4.6},
    guessed={},
    thickness=0,
    frequency=0,
    log_strengths=[[0.6, -0.84], [1.76, -0.52]],
    decays=[
        [[-0.29, 0, 1.09, 0, 0.56, 0, 0.24], [-0.15, 0, 0.12, 0.08, 0.11, 0.38, 0.02]],
        [[-0.67, 0, 1.59, 0, 0.12, 0.37, 0.22], [-0.65, 0, 0.21, 0.1, 0.1, 0.92, 0.31]],
    ],
)
_LATER = Round(
    painted={"colour": 1.3, "filters": 1.1, "late": 4.5, "last": 4.2, "wide": 3.3},
    guessed={"filters": 1.05, "middle": 0.6, "late": 1.0, "last": 1.4, "wide": 0.5},
    thickness=4,
    frequency=0.74,
    log_strengths=[[1.2, -1.91], [2.34, -1.47]],
    decays=[
        [[-1.31, 0, 1.95, 0, 0, 0, 0], [0.73, 0, 1.2, 0.97, 1.13, 1.42, 1.04]],
        [[-0.38, 0, 2.18, 0, 0, 0.42, 0.43], [0.22, 0, 1.03, 0.87, 1.14, 1.57, 1.15]],
    ],
)
ROUNDS_WITH_TOKENS = (_FIRST, _LATER, _LATER)

_FIRST_WITH_FILTERS = Round(
    painted={"colour": 2.5, "filters": 6, "texture": 3.5, "surroundings": 3.6},
    guessed={},
    thickness=0,
    frequency=0,
    log_strengths=[[0, -1.1], [1.2, -1.5]],
    decays=[
        [[-0.8, 0, 0.7, 0.1, 0.35], [-0.7, 0, 0, 0, 0]],
        [[-0.35, 0, 1.45, 0, 0], [-0.2, 0, 0.5, 0.3, 0.3]],
    ],
)
ROUNDS_WITH_FILTERS = (_FIRST_WITH_FILTERS, _FIRST_WITH_FILTERS._replace(thickness=1.5, frequency=0.4))
"""Guesses from filters alone are too poor to learn from, so they only set the bias."""
