"""What every estimator promises: it learns, it is a scikit-learn estimator, and its export answers alike."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils.estimator_checks import check_estimator

from runout.core.learned.runtime import Runtime
from runout.learn.methods.line import Line
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.methods.networks import RadialBasisClassifier, SigmoidNetwork
from runout.learn.methods.svr import GreyWolfSVR, ScaledSVR
from runout.learn.methods.wrappers import (
    InNaturalUnits,
    OddsExtended,
    Screened,
    TrendCorrected,
    TrendExtended,
)
from runout.learn.onnx import Part, export

NOISE = 0.1


def curved(X):
    return X[:, 0] * np.sqrt(X[:, 1]) + 2 / X[:, 1]


def straight(X):
    return 1 + 2 * X[:, 0] - X[:, 1]


def sum_of_exponentials(X):
    return np.log(5 + np.exp(X[:, 0]) + 2 * np.exp(X[:, 1]))


# Each with a function that it can express, and the error that it must come under.
REGRESSORS = {
    "line": (Line(), straight, 0.03),
    "screened": (Screened(Line()), straight, 0.03),
    "linear": (TrendExtended(InNaturalUnits(Line(), (0, 1, 2), True), Line()), sum_of_exponentials, 0.04),
    "svr": (TrendCorrected(ScaledSVR(), Line()), curved, 0.2),
    "gwo-svr": (GreyWolfSVR(levy=False, wolves=6, rounds=8, folds=3), curved, 0.2),
    "igwo-svr": (GreyWolfSVR(wolves=6, rounds=8, folds=3), curved, 0.2),
    "ann": (SigmoidNetwork(), curved, NOISE),
    "mep": (TrendCorrected(MultiExpressionRegressor(generations=50), Line()), curved, 0.15),
    "forest": (TrendCorrected(RandomForestRegressor(30, random_state=0), Line()), curved, 0.2),
}


def simulated(function, rows=150, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(0.5, 3, (rows, 3))
    return X, function(X) + random.normal(0, NOISE, rows)


@pytest.mark.parametrize(("estimator", "function", "most_error"), REGRESSORS.values(), ids=REGRESSORS)
def test_a_regressor_recovers_a_known_function_and_its_export_agrees(estimator, function, most_error):
    unseen, errors = np.random.default_rng(9).uniform(0.6, 2.9, (500, 3)), []
    # A search may end badly from one start, so the promise is about the median of several.
    for seed in range(5):
        X, y = simulated(function, seed=seed)
        seeds = {name: seed for name in estimator.get_params() if name.endswith("random_state")}
        fitted = clone(estimator).set_params(**seeds).fit(X, y, groups=np.arange(len(y)) // 5)
        errors.append(np.sqrt(np.mean((fitted.predict(unseen) - function(unseen)) ** 2)))

    assert np.median(errors) < most_error

    served = Runtime(export([Part(fitted, [0, 1, 2], X)]))
    near_and_far = np.vstack([unseen, 10 * unseen - 15])
    np.testing.assert_allclose(served(near_and_far)[:, 0], fitted.predict(near_and_far), atol=1e-5)


@pytest.mark.parametrize(
    "inner", [RadialBasisClassifier(), RandomForestClassifier(30, random_state=0)], ids=repr
)
@pytest.mark.parametrize("limits", [[4.0], [3.0, 4.5]], ids=["two classes", "three"])
def test_a_classifier_recovers_known_classes_and_grows_surer_beyond_its_range(inner, limits):
    X, y = simulated(lambda X: X[:, 0] + X[:, 1], rows=300)
    fitted = OddsExtended(inner).fit(X, np.digitize(y, limits))
    unseen = np.random.default_rng(1).uniform(0.5, 3, (500, 3))

    assert fitted.score(unseen, np.digitize(unseen[:, 0] + unseen[:, 1], limits)) > 0.88

    served = Runtime(export([Part(fitted, [0, 1, 2], X, len(limits) + 1)]))
    outward = np.array([[first, 1.0, 1.0] for first in (3.1, 4.0, 6.0, 1e4)])
    np.testing.assert_allclose(served(outward), fitted.predict_proba(outward), atol=1e-5)
    assert (np.diff(served(outward)[:, -1]) > 0).all()


@pytest.mark.parametrize(
    "estimator",
    [
        Line(),
        Screened(Line()),
        InNaturalUnits(Line()),
        TrendCorrected(ScaledSVR(), Line()),
        TrendExtended(ScaledSVR(), Line()),
        ScaledSVR(),
        GreyWolfSVR(wolves=4, rounds=3, folds=2),
        GreyWolfSVR(levy=False, wolves=4, rounds=3, folds=2),
        SigmoidNetwork(hidden_sizes=(3,), epochs=10),
        MultiExpressionRegressor(1, 40, 8, 2),
        RadialBasisClassifier(neurons=10),
        OddsExtended(RadialBasisClassifier(neurons=10)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)

    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("estimator", [entry[0] for entry in REGRESSORS.values()], ids=REGRESSORS)
def test_a_feature_that_varies_only_by_rounding_does_not_sway_the_answer(estimator):
    X, y = simulated(straight, rows=20)
    X[:, 2] = 0.3 + 1e-16 * np.arange(20)
    fitted = clone(estimator).fit(X, y)

    np.testing.assert_allclose(fitted.predict(X + np.array([0, 0, 1])), fitted.predict(X), atol=1e-9)


@pytest.mark.parametrize(("inputs", "hidden"), [(3, 6), (5, 10), (6, 8)])
def test_the_wave_papers_networks_learn_two_outputs_with_one_hidden_layer_and_export_both(inputs, hidden):
    def both(X):
        return np.column_stack([curved(X), 10 * np.sin(X[:, 0]) + X[:, -1]])

    random = np.random.default_rng(0)
    X, unseen = random.uniform(0.5, 3, (291, inputs)), random.uniform(0.6, 2.9, (500, inputs))
    network = SigmoidNetwork((hidden,)).fit(X, both(X) + random.normal(0, NOISE, (291, 2)))

    assert (np.sqrt(np.mean((network.predict(unseen) - both(unseen)) ** 2, axis=0)) < NOISE).all()
    served = Runtime(export([Part(network, list(range(inputs)), X)]))
    np.testing.assert_allclose(served(unseen), network.predict(unseen), atol=1e-5)
