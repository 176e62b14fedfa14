"""The estimator behind each head. Slopes and signs follow the order of the target's features."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.monotone import MonotoneProcess, Monotony
from runout.learn.methods.process import Kernel
from runout.learn.validation import Estimator, Problem

# The manual's exponents of F, S and M. The angle's trend is in the length scale, so its own slope is 0.
_HEIGHT_SLOPES = (0.8, 0.4, 0.2, 0.0)
_PERIOD_SLOPES = (0.5, 0.25, 0.125, 0.0)
_GROWING = (1, 1, 1, 0)
_CHANNEL_DECAY = -4 / 15
# The manual's basin wave is no power law. These are about its exponents at the first gauges, with a decay
# that is slower than the records', which is the safe side.
_BASIN_SLOPES = (0.7, 0.35, 0.18, -2 / 3, -0.75)
_BASIN_SIGNS = (1, 1, 1, -1, -1)
# Brings a granular slide's wave, from its first gauge, back to about the manual's height at the source.
_NEAR_FIELD_DECAY = -2.0

_BROAD, _FINE, _GENTLE = Kernel(0.2, 1.4), Kernel(0.1, 0.3), Kernel(0.1, 1.4)
# Less than the scatter between repeats of one test. A smooth fit needs almost none.
_DIP, _SMOOTH_DIP = 0.08, 0.02
# At this exponent of F, twice the speed outweighs any dip.
_LEAST_SLOPES = {0: 0.125}


def height(features: int) -> Estimator:
    """The greatest height in a channel."""
    monotony = Monotony(_GROWING[:features], _DIP, _LEAST_SLOPES)
    return MonotoneProcess(_HEIGHT_SLOPES[:features], (_BROAD, _FINE), monotony)


def period(features: int) -> Estimator:
    """Its period, which physics does not bind to grow."""
    return MonotoneProcess(_PERIOD_SLOPES[:features], (_BROAD,))


def amplitude(heights: Problem, groups: NDArray[Any]) -> Estimator:
    """Its crest, for the tests in `groups`."""
    features = heights.features.shape[1]
    share = MonotoneProcess(
        (0.0,) * features, (_GENTLE,), Monotony(_GROWING[:features], _SMOOTH_DIP), firmness=0.1
    )
    return ShareOfHeight(share, heights, groups)


def channel_decay(heights: Problem, groups: NDArray[Any]) -> Estimator:
    """The height along a channel, for the records in `groups`."""
    features = heights.features.shape[1]
    slopes, signs = (*(0.0,) * features, _CHANNEL_DECAY), (*_GROWING[:features], -1)
    return ShareOfHeight(
        MonotoneProcess(slopes, (Kernel(0.05, 2.0),), Monotony(signs, _SMOOTH_DIP), firmness=0.1),
        heights,
        groups,
    )


def basin(slide_type: str) -> Estimator:
    """The height at a place in a basin."""
    if slide_type == "block":
        return MonotoneProcess(_BASIN_SLOPES, (_BROAD,), Monotony(_BASIN_SIGNS, _SMOOTH_DIP, _LEAST_SLOPES))
    # Fifteen slides can settle a power law in F, S and M and no more, so the kernel reads only the place.
    place = Kernel(0.1, 1.4, reads=(3, 4))
    below = (*_BASIN_SLOPES[:3], _NEAR_FIELD_DECAY, _BASIN_SLOPES[4])
    return MonotoneProcess(
        _BASIN_SLOPES, (place,), Monotony(_BASIN_SIGNS, 0.0, _LEAST_SLOPES), slopes_below=below
    )


class ShareOfHeight(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A share, at most 1, of the greatest height, which far more tests measured.

    The height reads the leading features. It is fitted anew without those of `all_groups` that a fit lacks,
    so a test that is held out here is held out there too.
    """

    def __init__(self, share: MonotoneProcess, heights: Problem, all_groups: NDArray[Any]) -> None:
        self.share = share
        self.heights = heights
        self.all_groups = all_groups

    def fit(self, X: Array, y: Array, groups: NDArray[Any]) -> Self:
        held_out = np.isin(self.heights.groups, np.setdiff1d(self.all_groups, groups))
        self.leading_ = list(range(self.heights.features.shape[1]))
        self.height_ = self.heights.take(np.flatnonzero(~held_out)).fit(height(len(self.leading_)))
        self.share_ = clone(self.share).fit(X, y - self._height(X))
        return self

    def predict(self, X: Array) -> Array:
        return np.asarray(self._height(X) + np.minimum(self.share_.predict(X), 0.0))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        share = graph.op("Min", graph.estimator(self.share_, features), 0.0)
        return graph.op("Add", graph.estimator(self.height_, graph.columns(features, self.leading_)), share)

    def _height(self, X: Array) -> Array:
        return np.asarray(self.height_.predict(X[:, self.leading_]))
