"""The estimators that tune themselves."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVR

from runout.learn.methods.common import tuning_folds
from runout.learn.methods.networks import SigmoidNetwork
from runout.learn.methods.svr import HeldOutError, grey_wolf_search


@pytest.mark.parametrize("levy", [False, True])
def test_wolves_find_the_least_cost_and_giving_up_early_does_not_change_their_path(levy):
    def bowl(position, to_beat):
        return float(np.sum((position - [0.4, -0.7]) ** 2))

    def impatient(position, to_beat):
        return np.inf if bowl(position, to_beat) > to_beat else bowl(position, to_beat)

    full, hasty = (
        grey_wolf_search(c, np.full(2, 0.01), 10, 30, levy, np.random.default_rng(0))
        for c in (bowl, impatient)
    )

    assert full.best == pytest.approx([0.4, -0.7], abs=0.03)
    assert hasty.costs.tolist() == full.costs.tolist()


def test_the_wolves_chase_the_same_error_that_scikit_learn_cross_validates():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    y = np.sin(X[:, 0]) + random.normal(0, 0.2, 60)
    folds = tuning_folds(60, None, 4, random)
    predicted = cross_val_predict(SVR(C=10, gamma=0.1), X, y, cv=PredefinedSplit(folds.argmax(axis=0)))

    assert HeldOutError(X, y, folds)(np.array([1.0, -1.0])) == pytest.approx(
        np.mean((predicted - y) ** 2), 1e-3
    )


def test_tuning_holds_out_every_row_once_and_never_splits_a_group():
    groups = np.array(list("abcdefg") * 3)

    folds = tuning_folds(21, groups, 5, np.random.default_rng(0))

    assert (folds.sum(axis=0) == 1).all()
    assert all(set(groups[test]).isdisjoint(groups[~test]) for test in folds)


def test_the_network_grows_when_one_neuron_cannot_follow_the_data():
    X = np.linspace(0, 9, 120)[:, None]

    network = SigmoidNetwork(hidden_sizes=(1, 6)).fit(X, np.sin(X[:, 0]))

    assert network.hidden_size_ == 6
    assert network.search_[1] < 0.5 < 0.95 < network.search_[6]


def test_the_network_stops_early_rather_than_learn_noise():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 4)), random.normal(size=60)

    network = SigmoidNetwork(hidden_sizes=(10,)).fit(X, y)

    assert len(network.convergence_) < network.epochs / 2
    assert network.score(X, y) < 0.4
