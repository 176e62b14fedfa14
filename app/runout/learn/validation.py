"""Nested cross-validation with whole groups held out, so that not even the choice of method sees a test row.

`STANDARD` is the protocol of `runout train`, and the one from which the bundled models' recipes start.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import GroupKFold
from sklearn.utils.validation import has_fit_parameter

from runout.core.fields import Array, Indices
from runout.core.learned.intervals import Calibration
from runout.core.model import DEFAULT_LEVEL
from runout.learn.workers import spread

# scikit-learn ships no types.
Estimator = Any

# As a number of folds, this holds out one group at a time.
EVERY_GROUP = sys.maxsize


def fitted_copy(estimator: Estimator, X: Array, y: NDArray[Any], groups: NDArray[Any] | None) -> Estimator:
    """Return a fitted copy. An estimator that tunes itself is given the groups, to hold them out too."""
    extra = {"groups": groups} if has_fit_parameter(estimator, "groups") else {}
    return clone(estimator).fit(X, y, **extra)


@dataclass(frozen=True)
class TrainingSet:
    """The features, the values to learn (or the codes of `classes` labels), and each row's group."""

    features: Array
    values: Array
    groups: NDArray[Any]
    classes: int = 0

    def take(self, rows: Indices) -> "TrainingSet":
        """Return the rows at these positions."""
        return TrainingSet(self.features[rows], self.values[rows], self.groups[rows], self.classes)

    def splits(self, folds: int, seed: int) -> list[tuple[Indices, Indices]]:
        """Return each fold's training and test rows. With no more groups than folds, a group is a fold."""
        splitter = GroupKFold(min(folds, len(set(self.groups))), shuffle=True, random_state=seed)
        return list(splitter.split(self.features, groups=self.groups))

    def fit(self, estimator: Estimator) -> Estimator:
        """Return a copy of the estimator fitted to these rows, or a constant for one row or one class."""
        if not self.classes:
            learner = estimator if len(self.values) > 1 else DummyRegressor()
            return fitted_copy(learner, self.features, self.values, self.groups)
        learner = estimator if np.ptp(self.values) else DummyClassifier()
        return fitted_copy(learner, self.features, self.values.astype(int), self.groups)

    def held_out(self, estimator: Estimator, train: Indices, test: Indices) -> Array:
        """Predict the `test` rows with a copy of the estimator that is fitted to the `train` rows."""
        return predict(self.take(train).fit(estimator), self.features[test], self.classes)

    def blank(self) -> Array:
        """Return an array of zeros with the shape of a prediction of every row."""
        return np.zeros((len(self.values), self.classes) if self.classes else len(self.values))

    def calibrating_errors(self, held_out: Array, widen: bool) -> Array:
        """Return the absolute errors that set an interval. With `widen`, they allow for few groups."""
        errors = held_out - self.values
        return np.abs(errors) * (few_groups_factor(errors, self.groups) if widen else 1.0)

    def loss(self, predicted: Array) -> float:
        """Return the mean squared error, which for classes is the Brier score."""
        return float(self.losses(predicted).mean())

    def losses(self, predicted: Array) -> Array:
        """Return each row's squared error, averaged over the classes if there are any."""
        truth = np.eye(self.classes)[self.values.astype(int)] if self.classes else self.values
        return np.asarray(((predicted - truth) ** 2).reshape(len(truth), -1).mean(axis=1))


# Names a candidate, given each one's held-out predictions.
Chooser = Callable[[Mapping[str, Array], TrainingSet], str]


@dataclass(frozen=True)
class Fold:
    """An outer fold's rows. `inner` is its chosen candidate's held-out prediction of its training rows."""

    train: Indices
    test: Indices
    inner: Array


@dataclass(frozen=True)
class HeldOut:
    """The predictions of every row by fits that never saw its group, on the learned scale.

    Attributes:
        predicted: The predictions of the candidate that each fold chose from its own training rows.
        half_width: Half the 90% interval, calibrated on each fold's training rows. None for classes.
        by_candidate: The predictions of each candidate, by its name.
        folds: The outer folds, for whatever else must be chosen without the test rows.
    """

    predicted: Array
    half_width: Array | None
    by_candidate: dict[str, Array]
    folds: tuple[Fold, ...] = ()


def predict(fitted: Estimator, features: Array, classes: int = 0) -> Array:
    """Return predicted values, or a probability for each of `classes` labels (0 for one never seen)."""
    if not classes:
        return np.asarray(fitted.predict(features), dtype=np.float64)
    probabilities = np.zeros((len(features), classes))
    probabilities[:, fitted.classes_] = fitted.predict_proba(features)
    return probabilities


def cross_predict(estimator: Estimator, training_set: TrainingSet, folds: int, seed: int) -> Array:
    """Predict every row with a copy of the estimator that was fitted without the row's group."""
    predicted, splits = training_set.blank(), training_set.splits(folds, seed)
    parts = spread(partial(training_set.held_out, estimator, *split) for split in splits)
    for (_, test), part in zip(splits, parts, strict=True):
        predicted[test] = part
    return predicted


def few_groups_factor(errors: Array, groups: NDArray[Any]) -> float:
    """Return the factor by which held-out errors understate those of a new group.

    Conformal bounds count every row as a separate case, but the part of the signed errors that a group shares
    is seen only once for each group. The factor is the ratio of Student's t at Satterthwaite's degrees of
    freedom for the two parts together, to t at one for each row. It is 1 if each row is its own group.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, errors) / sizes
    shared, own = sizes @ means**2, np.sum((errors - means[group]) ** 2)
    if not shared or len(sizes) == len(errors):
        return 1.0
    freedom = (shared + own) ** 2 / (shared**2 / (len(sizes) - 1) + own**2 / (len(errors) - len(sizes)))
    by_group, by_row = stdtrit([freedom, len(errors) - 1], (1 + DEFAULT_LEVEL) / 2)
    return float(by_group / by_row)


def best_of(predictions: Mapping[str, Array], training_set: TrainingSet) -> str:
    """Return the name of the candidate whose held-out predictions have the least loss."""
    return min(predictions, key=lambda name: training_set.loss(predictions[name]))


def first_unless_beaten(predictions: Mapping[str, Array], training_set: TrainingSet) -> str:
    """Return the first candidate's name, unless the best beats it by a standard error over the groups.

    Among many candidates on few rows, the least loss is often luck.
    """
    first, best = next(iter(predictions)), best_of(predictions, training_set)
    gains = training_set.losses(predictions[first]) - training_set.losses(predictions[best])
    by_group = np.bincount(np.unique(training_set.groups, return_inverse=True)[1], gains)
    return best if by_group.mean() * np.sqrt(len(by_group) - 1) > by_group.std() else first


@dataclass(frozen=True, kw_only=True)
class ValidationProtocol:
    """How a head is validated, chosen and calibrated. A recipe that departs from `STANDARD` says why.

    Attributes:
        folds: The outer folds, which give the scores. With no more groups than this, each group is a fold.
        inner_folds: The folds within each outer fold's training rows, which choose and calibrate.
        choose: Picks a candidate from the held-out predictions of all of them.
        widen: Whether the interval allows for how few the groups are. See `few_groups_factor`.
    """

    folds: int = 5
    inner_folds: int = 3
    choose: Chooser = first_unless_beaten
    widen: bool = True


STANDARD = ValidationProtocol()
# For methods that fit in an instant: no score then depends on how the groups were dealt into folds.
LEAVE_ONE_GROUP_OUT = ValidationProtocol(folds=EVERY_GROUP, inner_folds=10)


def validate_nested(
    candidates: Mapping[str, Estimator],
    training_set: TrainingSet,
    protocol: ValidationProtocol,
    seed: int,
    on_fold: Callable[[], None] = lambda: None,
) -> HeldOut:
    """Validate the whole procedure of choosing a candidate and calibrating it. It needs three groups."""
    predicted, half_width = training_set.blank(), np.zeros(len(training_set.values))
    by_candidate = {name: training_set.blank() for name in candidates}
    splits, done = training_set.splits(protocol.folds, seed), []

    def try_out(candidate: Estimator, train: Indices, test: Indices) -> tuple[Array, Array]:
        return (
            training_set.held_out(candidate, train, test),
            cross_predict(candidate, training_set.take(train), protocol.inner_folds, seed),
        )

    tried = spread(partial(try_out, each, *split) for split in splits for each in candidates.values())
    for train, test in splits:
        known, inner = training_set.take(train), {}
        for name in candidates:
            by_candidate[name][test], inner[name] = next(tried)
        chosen = protocol.choose(inner, known)
        predicted[test] = by_candidate[chosen][test]
        if not training_set.classes:
            errors = known.calibrating_errors(inner[chosen], protocol.widen)
            half_width[test] = Calibration(errors).half_width(DEFAULT_LEVEL)
        done.append(Fold(train, test, inner[chosen]))
        on_fold()
    return HeldOut(predicted, None if training_set.classes else half_width, by_candidate, tuple(done))
