import numpy as np
import pytest
from scipy import stats

from runout.core.learned.intervals import Calibration
from runout.learn.validation import few_groups_factor

GROUPS = np.repeat(np.arange(4), 10)


def test_rows_that_share_nothing_are_not_widened():
    errors = np.random.default_rng(0).normal(size=40)
    assert few_groups_factor(errors, np.arange(40)) == 1
    assert few_groups_factor(errors, GROUPS) == pytest.approx(1, abs=0.02)


def test_errors_that_a_group_shares_entirely_count_once_a_group():
    factor = few_groups_factor(np.array([-2.0, -1, 1, 2])[GROUPS], GROUPS)
    assert factor == pytest.approx(stats.t.ppf(0.95, 3) / stats.t.ppf(0.95, 39))


def test_four_unlike_groups_give_intervals_that_hold_a_new_group_about_nine_times_in_ten():
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        values = 0.9 * random.normal(size=4)[GROUPS] + 0.19**0.5 * random.normal(size=40)
        errors = np.array([values[group != GROUPS].mean() for group in range(4)])[GROUPS] - values
        widths = Calibration(errors).half_width(0.9) * np.array([1, few_groups_factor(errors, GROUPS)])
        covered.append(stats.norm.cdf(values.mean() + widths) - stats.norm.cdf(values.mean() - widths))
    plain, widened = np.mean(covered, axis=0)
    assert plain < 0.86
    assert widened == pytest.approx(0.9, abs=0.025)
