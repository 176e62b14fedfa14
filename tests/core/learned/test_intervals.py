import numpy as np
import pytest
from scipy import stats

from runout.core.learned.intervals import Calibration


def test_the_kth_of_n_errors_bounds_a_new_one_with_probability_k_over_n_plus_1():
    calibration = Calibration([-9, 1, 2, 3, -4, 5, 6, 7, 8])
    assert calibration.half_width(np.array([0.1, 0.5, 0.9])) == pytest.approx([1, 5, 9])


def test_intervals_cover_new_errors_at_their_level_even_with_heavy_tails():
    random = np.random.default_rng(0)
    covered = [
        np.mean(np.abs(random.standard_t(3, 500)) <= Calibration(random.standard_t(3, 40)).half_width(0.9))
        for _ in range(300)
    ]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)


def test_beyond_its_errors_it_is_wider_than_a_gaussian():
    errors = stats.halfnorm.ppf(np.arange(1, 21) / 21)
    assert Calibration(errors).half_width(0.999) > stats.halfnorm.ppf(0.999)


@pytest.mark.parametrize("level", [0.2, 0.9, 0.999])
def test_the_odds_of_passing_a_bound_agree_with_its_level(level):
    calibration = Calibration(np.random.default_rng(0).normal(size=50))
    width = calibration.half_width(level)
    assert calibration.exceedance(np.array([width, -width])) == pytest.approx(
        [(1 - level) / 2, (1 + level) / 2]
    )


def test_heads_that_are_calibrated_together_answer_as_each_would_alone():
    random = np.random.default_rng(0)
    errors = [random.normal(0, 0.1, 30), None, random.normal(0, 5, 200)]
    together, levels = Calibration(*errors), np.array([1e-9, 0.3, 0.9, 0.999, 1 - 1e-16])
    margins = np.array([-1e6, -0.05, 0.0, 2.0, 1e6])
    for head in (0, 2):
        alone, heads = Calibration(errors[head]), np.full(5, head)
        assert together.half_width(levels, heads) == pytest.approx(alone.half_width(levels))
        assert together.exceedance(margins, heads) == pytest.approx(alone.exceedance(margins))
    assert np.isnan([together.half_width(levels, 1), together.exceedance(margins, 1)]).all()
