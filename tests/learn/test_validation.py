from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsRegressor

from runout.core.learned.intervals import Calibration
from runout.learn.methods.line import Line
from runout.learn.validation import STANDARD, TrainingSet, few_groups_factor, validate_nested

GROUPS = np.repeat(np.arange(10), 6)
FOUR_GROUPS = np.repeat(np.arange(4), 10)


def test_no_fit_is_asked_about_a_group_that_it_learned_from():
    asked = []

    class Witness(BaseEstimator):
        def fit(self, X, y, groups=None):
            assert (groups == X[:, 0]).all()
            self.seen_ = set(groups)
            return self

        def predict(self, X):
            asked.append(self.seen_ & set(X[:, 0]))
            return np.zeros(len(X))

    validate_nested(
        {"": Witness()}, TrainingSet(GROUPS[:, None].astype(float), np.ones(60), GROUPS), STANDARD, 0
    )

    assert asked == [set()] * 5 * (1 + 3)


def test_a_groups_measurements_sway_neither_its_method_nor_its_prediction_nor_its_interval():
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (60, 2))
    training_set, own = TrainingSet(X, X.sum(axis=1) + random.normal(0, 0.05, 60), GROUPS), GROUPS == 0
    # These values would bend any line, and so favour the neighbours.
    X[own] += 5
    changed = replace(training_set, values=np.where(own, -100, training_set.values))
    methods = {"line": Line(), "neighbours": KNeighborsRegressor(3)}

    before, after = (validate_nested(methods, each, STANDARD, 0) for each in (training_set, changed))

    np.testing.assert_array_equal(after.predicted[own], before.predicted[own])
    np.testing.assert_array_equal(after.half_width[own], before.half_width[own])
    np.testing.assert_array_equal(after.predicted[own], after.by_candidate["line"][own])
    assert (after.predicted != after.by_candidate["line"]).any()


def test_rows_that_share_nothing_are_not_widened():
    errors = np.random.default_rng(0).normal(size=40)
    assert few_groups_factor(errors, np.arange(40)) == 1
    assert few_groups_factor(errors, FOUR_GROUPS) == pytest.approx(1, abs=0.02)


def test_errors_that_a_group_shares_entirely_count_once_a_group():
    factor = few_groups_factor(np.array([-2.0, -1, 1, 2])[FOUR_GROUPS], FOUR_GROUPS)
    assert factor == pytest.approx(stats.t.ppf(0.95, 3) / stats.t.ppf(0.95, 39))


def test_four_unlike_groups_give_intervals_that_hold_a_new_group_about_nine_times_in_ten():
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        values = 0.9 * random.normal(size=4)[FOUR_GROUPS] + 0.19**0.5 * random.normal(size=40)
        errors = np.array([values[group != FOUR_GROUPS].mean() for group in range(4)])[FOUR_GROUPS] - values
        widths = Calibration(errors).half_width(0.9) * np.array([1, few_groups_factor(errors, FOUR_GROUPS)])
        covered.append(stats.norm.cdf(values.mean() + widths) - stats.norm.cdf(values.mean() - widths))
    plain, widened = np.mean(covered, axis=0)
    assert plain < 0.86
    assert widened == pytest.approx(0.9, abs=0.025)
