from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsRegressor

from runout.learn.methods.line import Line
from runout.learn.validation import STANDARD, TrainingSet, validate_nested

GROUPS = np.repeat(np.arange(10), 6)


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
