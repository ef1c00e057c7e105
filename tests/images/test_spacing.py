import pytest

from labelfield import InputError
from labelfield.images.spacing import Spacing


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("0.25um", ((0.25, 0.25), "µm")),
        (" .25 Microns", ((0.25, 0.25), "µm")),
        ("0.25\N{GREEK SMALL LETTER MU}m", ((0.25, 0.25), "\N{MICRO SIGN}m")),
        ("50x4x4nm", ((50, 4, 4), "nm")),
        ("1e-1 × 2\N{ANGSTROM SIGN}", ((0.1, 2), "Å")),
        ((5, 1, 1), ((5, 1, 1), "unit")),
    ],
)
def test_parsing(given, expected):
    assert Spacing.parse(given) == expected
    assert Spacing.parse(Spacing.parse(given)) == expected


@pytest.mark.parametrize("given", ["0.25", "um", "0um", "-1um", "1x1x1x1nm", "3 parsecs", "1e999m", (1, 0)])
def test_nonsense_is_refused(given):
    with pytest.raises(InputError, match="such as"):
        Spacing.parse(given)


def test_spacings_compare_across_units():
    voxel = Spacing.parse("50x4x8nm")
    assert voxel.to("um") == ((0.05, 0.004, 0.008), "µm")
    assert voxel.ratio(Spacing.parse("0.002um")) == (2, 4)
    assert voxel.ratio(Spacing((1, 1), "map unit")) is None
