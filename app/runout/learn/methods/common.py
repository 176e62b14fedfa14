"""What the estimators share: their base classes, scaling, and the folds on which they tune themselves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.fields import Array, Mask
from runout.learn.onnx import Graph, Tensor

Groups = NDArray[Any] | None

# A derived number that was held fixed still differs from row to row by rounding.
_ROUNDING = 1e-9


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A base class that wraps a subclass's `_fit` and `_predict` in scikit-learn's checks of input."""

    def fit(self, X: Array, y: Array, groups: Groups = None) -> Self:
        """Fit the estimator. Wherever it tunes itself, the rows of one group are held out together."""
        several = get_tags(self).target_tags.multi_output
        X, y = validate_data(
            self, X, y, y_numeric=True, dtype=np.float64, ensure_min_samples=2, multi_output=several
        )
        self._fit(X, y.astype(np.float64), groups)
        return self

    def predict(self, X: Array) -> Array:
        check_is_fitted(self)
        return np.asarray(self._predict(validate_data(self, X, dtype=np.float64, reset=False)))

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        raise NotImplementedError

    def _predict(self, X: Array) -> Array:
        raise NotImplementedError


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A base class that predicts the likeliest class of a subclass's `predict_proba`."""

    def predict(self, X: Array) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def varies(values: Array) -> Mask:
    """Return which columns hold more than one value, beyond rounding."""
    return np.asarray(np.ptp(values, axis=0) > _ROUNDING * np.abs(values).max(axis=0))


@dataclass(frozen=True)
class Scaling:
    """Scales each column as (x - origin) * factor. A column that never varied becomes zero."""

    origin: Array
    factor: Array

    @classmethod
    def standard(cls, values: Array) -> "Scaling":
        """Return the scaling that gives each column a mean of 0 and a standard deviation of 1."""
        return cls(values.mean(axis=0), 1 / np.where(varies(values), values.std(axis=0), np.inf))

    @classmethod
    def min_max(cls, values: Array) -> "Scaling":
        """Return the scaling that puts each column between 0 and 1."""
        return cls(values.min(axis=0), 1 / np.where(varies(values), np.ptp(values, axis=0), np.inf))

    def __call__(self, values: Array) -> Array:
        return (values - self.origin) * self.factor

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.op("Mul", graph.op("Sub", features, self.origin), self.factor)


def tuning_folds(rows: int, groups: Groups, folds: int, random: np.random.Generator) -> Mask:
    """Return a mask of shape (folds, rows), true where a fold holds a row out.

    Groups are kept whole, unless there is only one. There are fewer folds if there are too few groups.
    """
    codes = np.unique(groups, return_inverse=True)[1] if groups is not None else np.arange(rows)
    if not codes.any():
        codes = np.arange(rows)
    count = codes.max() + 1
    return np.asarray(random.permutation(count)[codes] % folds == np.arange(min(folds, count))[:, None])
