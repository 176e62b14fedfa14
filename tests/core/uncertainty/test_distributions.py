"""Each distribution is the one that its name says, within the input's physical limits."""

import numpy as np
import pytest
from scipy import stats

from runout.core.fields import Choice, Number
from runout.core.uncertainty.distributions import Distribution, VariedChoice, VariedNumber

DEPTH = Number("depth_m", "m", "A depth.", example=10, maximum=1000)
SHARES = np.linspace(0.001, 0.999, 50)


@pytest.mark.parametrize(
    ("given", "reference"),
    [
        ({"min": 2, "max": 8}, stats.uniform(2, 6)),
        ({"distribution": "loguniform", "min": 2, "max": 800}, stats.loguniform(2, 800)),
        ({"distribution": "triangular", "min": 2, "mode": 3, "max": 6}, stats.triang(0.25, 2, 4)),
        ({"distribution": "normal", "mean": 100, "sd": 5}, stats.norm(100, 5)),
        ({"distribution": "normal", "mean": 5, "sd": 5}, stats.truncnorm(-1, np.inf, 5, 5)),
        (
            {"distribution": "normal", "mean": 50, "sd": 5, "min": 45, "max": 60},
            stats.truncnorm(-1, 2, 50, 5),
        ),
        ({"distribution": "lognormal", "median": 10, "sd_ln": 0.4}, stats.lognorm(0.4, scale=10)),
    ],
)
def test_quantiles_match_scipys(given, reference):
    np.testing.assert_allclose(VariedNumber(DEPTH, Distribution(**given)).at(SHARES), reference.ppf(SHARES))


def test_a_range_from_zero_never_gives_the_zero_that_the_input_forbids():
    steps = VariedNumber(DEPTH, Distribution(min=0, max=5)).steps
    assert (steps[0] > 0, steps[-1]) == (True, 5)


def test_labels_are_drawn_by_their_weights():
    varied = VariedChoice.of(
        Choice("soil", ("clay", "sand", "rock"), "A soil.", example="clay"), {"rock": 3, "clay": 1}
    )
    codes = varied.at((np.arange(100) + 0.5) / 100)
    assert (np.bincount(codes.astype(int)).tolist(), varied.centre) == ([25, 0, 75], 2)
