import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.utils.estimator_checks import parametrize_with_checks

from runout.core.errors import ModelError
from runout.core.learned.runtime import Runtime
from runout.hazards.risk.grade import GRADE_TARGET, GRADE_TASK
from runout.hazards.risk.training.index import simulated_survey
from runout.learn.methods.dbn import (
    DeepBeliefNetwork,
    Layer,
    Network,
    contrastive_divergence,
    cross_entropy,
    random_layers,
)
from runout.learn.onnx import Part, export


@parametrize_with_checks([DeepBeliefNetwork((6, 4), pretrain_epochs=2, max_iter=60)])
def test_it_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


def test_back_propagation_gives_the_gradient_of_the_loss():
    random = np.random.RandomState(0)
    first, *rest = random_layers([3, 4, 3, 2], False, random)
    inputs, wanted = random.rand(20, 3), np.eye(3)[random.randint(3, size=20)]

    def loss(weights):
        return cross_entropy([Layer(weights.reshape(3, 4), first.bias), *rest], inputs, wanted)[0]

    gradient = cross_entropy([first, *rest], inputs, wanted)[1][0].weights.ravel()
    np.testing.assert_allclose(gradient, approx_fprime(first.weights.ravel(), loss), atol=1e-5)


def test_contrastive_divergence_learns_the_patterns_in_unlabelled_rows():
    random = np.random.RandomState(0)
    visible = random.randint(2, size=(500, 3)).repeat(4, axis=1).astype(float)
    (start,) = random_layers([12, 6], False, random)
    _, errors = contrastive_divergence(start, visible, 30, 0.1, False, random)
    assert errors[-1] < errors[0] / 4


def test_it_recovers_a_curved_boundary_from_noisy_labels_and_exports_it():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (2000, 2))
    rings = np.digitize(np.hypot(*points.T), [0.5, 0.9])
    noisy = np.where(random.random(2000) < 0.1, random.integers(3, size=2000), rings)
    network = DeepBeliefNetwork().fit(points[:1000], noisy[:1000])
    assert network.score(points[1000:], rings[1000:]) > 0.85
    exported = Runtime(export([Part(network, [0, 1], points, 3)]))
    np.testing.assert_allclose(exported(points), network.predict_proba(points), atol=1e-9)


@pytest.fixture(scope="module")
def bundled(catalog):
    return Network.read(catalog.model(GRADE_TASK, "dbn").folder)


def stricter_agency(count, seed):
    """Simulated gullies, graded by experts who find each one a grade worse than the index does."""
    survey = simulated_survey(count, seed)
    return survey.features(GRADE_TARGET), np.minimum(survey.measured["risk_grade"] + 1, 4).astype(int)


def test_the_bundled_networks_weights_are_recovered_from_its_onnx_file(bundled, catalog):
    features, _ = stricter_agency(100, 1)
    served = Runtime((catalog.model(GRADE_TASK, "dbn").folder / "model.onnx").read_bytes())
    np.testing.assert_allclose(bundled.probabilities(features), served(features), atol=1e-9)


def test_another_kind_of_model_is_no_start(catalog):
    with pytest.raises(ModelError, match="does not hold a deep belief network"):
        Network.read(catalog.model(catalog.task("risk-grade-postfire")).folder)


@pytest.mark.parametrize("ungraded", [None, stricter_agency(100, 2)[0]], ids=["alone", "with ungraded"])
def test_a_dozen_grades_adapt_the_bundled_network(bundled, ungraded):
    fresh, grades = stricter_agency(2000, 3)
    network = DeepBeliefNetwork(monotonic=True, start=bundled, ungraded=ungraded).fit(*stricter_agency(12, 4))
    assert np.mean(bundled.probabilities(fresh).argmax(axis=1) == grades) < 0.2
    assert network.score(fresh, grades) > 0.6
    assert network.classes_.tolist() == [0, 1, 2, 3, 4]
    assert len(network.reconstruction_errors_) == (0 if ungraded is None else 2)
