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
    """scikit-learn's checks of input, around a subclass's `_fit` and `_predict`."""

    def fit(self, X: Array, y: Array, groups: Groups = None) -> Self:
        """Rows of one group are held out together wherever the estimator tunes itself."""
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
    """Gives the likeliest class, from a subclass's `predict_proba`."""

    def predict(self, X: Array) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def varies(values: Array) -> Mask:
    """Which columns hold more than one value."""
    return np.asarray(np.ptp(values, axis=0) > _ROUNDING * np.abs(values).max(axis=0))


@dataclass(frozen=True)
class Scaling:
    """(x - origin) * factor. A column that never varied becomes zero."""

    origin: Array
    factor: Array

    @classmethod
    def standard(cls, values: Array) -> "Scaling":
        """To a mean of 0 and a deviation of 1."""
        return cls(values.mean(axis=0), 1 / np.where(varies(values), values.std(axis=0), np.inf))

    @classmethod
    def min_max(cls, values: Array) -> "Scaling":
        """To between 0 and 1."""
        return cls(values.min(axis=0), 1 / np.where(varies(values), np.ptp(values, axis=0), np.inf))

    def __call__(self, values: Array) -> Array:
        return (values - self.origin) * self.factor

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.op("Mul", graph.op("Sub", features, self.origin), self.factor)


def tuning_folds(rows: int, groups: Groups, folds: int, random: np.random.Generator) -> Mask:
    """A row a fold, true at the cases that it holds out. A lone group can only be split by case."""
    codes = np.unique(groups, return_inverse=True)[1] if groups is not None else np.arange(rows)
    if not codes.any():
        codes = np.arange(rows)
    count = codes.max() + 1
    return np.asarray(random.permutation(count)[codes] % folds == np.arange(min(folds, count))[:, None])
