import numpy as np
import pytest
from scipy import stats

from runout.learn.methods.line import Line, Rule
from runout.learn.methods.wrappers import inflation_factors, screen, spearman

random = np.random.default_rng(0)
X = random.normal(size=(200, 3))
noise = random.normal(0, 0.1, 200)


def test_a_slope_against_physics_is_held_at_its_limit_and_the_others_refitted():
    related = np.column_stack([X[:, 0], X[:, 0] + X[:, 1]])
    y = 3 * related[:, 0] - related[:, 1] + noise

    line = Line(rules=(Rule((1.0, 0.0)), Rule((0.0, 1.0)))).fit(related, y)

    assert line.coef_ == pytest.approx([np.polyfit(related[:, 0], y, 1)[0], 0], abs=0.01)
    assert line.coef_[1] == pytest.approx(0, abs=1e-9)


def test_a_rule_that_the_data_keeps_changes_nothing():
    y = X @ [1.0, 2.0, -1.0] + noise

    assert Line(rules=(Rule((1.0, 1.0, 0.0), 2.0),)).fit(X, y).coef_ == pytest.approx(Line().fit(X, y).coef_)


def test_an_assumed_slope_is_used_only_for_a_feature_that_never_varied():
    fixed = X * [1, 1, 0] + [0, 0, 4]

    line = Line(assumed=(9.0, 9.0, 0.5)).fit(fixed, 1 + fixed[:, 0] + noise)

    assert line.coef_ == pytest.approx([1, 0, 0.5], abs=0.03)
    assert line.predict([[0, 0, 4]]) == pytest.approx(1, abs=0.03)


def test_spearman_agrees_with_scipy_where_values_tie():
    tied, y = X.round(), X[:, 0] + 10 * noise
    expected = [stats.spearmanr(column, y) for column in tied.T]

    rho, p_values = spearman(tied, y)

    assert rho == pytest.approx([result.statistic for result in expected])
    assert p_values == pytest.approx([result.pvalue for result in expected])


def test_an_inflation_factor_is_one_over_the_variance_left_unexplained():
    pair = np.column_stack([X[:, 0], X[:, 0] + 0.3 * X[:, 1]])

    assert inflation_factors(pair) == pytest.approx(1 / (1 - np.corrcoef(pair.T)[0, 1] ** 2))


def test_screening_drops_an_unrelated_feature_and_one_that_repeats_another():
    features = np.column_stack([X, X[:, 0] + 2 * noise])

    assert screen(features, 2 * X[:, 0] + X[:, 1]).tolist() == [True, True, False, False]
