"""Trains `flume`, the default model of `wave-height`: an estimator for each head, and their joint scores.

Tuples of slopes and signs follow the order of the target's features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone

from runout.core.fields import Array, Columns, Mask
from runout.core.learned.manifest import Comparison
from runout.core.measures import THIS_MODEL
from runout.core.model import Evidence
from runout.core.ranges import Envelope, Range
from runout.core.target import Target
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DISTANCE,
    DISTANT_HEIGHT,
    HEIGHT,
    IMPACT_ANGLE,
    PERIOD,
    SLIDE_TYPE,
)
from runout.hazards.waves.height import WAVE_HEIGHT, wave_target
from runout.hazards.waves.impact import FROUDE, LATERAL_LOSS, REACH, RELATIVE_WIDTH
from runout.hazards.waves.training.lab import CREDITS, FIRST_GAUGE, read_gauges, read_maxima
from runout.hazards.waves.vaw import LIMITS, VAW, manual_waves
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import FittedHead, compare, fit_head
from runout.learn.methods.gaussian_process import Kernel, MonotoneProcess, Monotonicity
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import Estimator, TrainingSet, ValidationProtocol

# The manual's exponents of F, S and M. The angle's trend is in the length scale, so its own slope is 0.
_HEIGHT_SLOPES = (0.8, 0.4, 0.2, 0.0)
_PERIOD_SLOPES = (0.5, 0.25, 0.125, 0.0)
_GROWING = (1, 1, 1, 0)
_CHANNEL_DECAY = -4 / 15
# The manual's basin wave is no power law. These are about its exponents at the first gauges, with a decay
# that is slower than the measured one, which is the safe side.
_BASIN_SLOPES = (0.7, 0.35, 0.18, -2 / 3, -0.75)
_BASIN_SIGNS = (1, 1, 1, -1, -1)
# Brings a granular slide's wave, from its first gauge, back to about the manual's height at the source.
_NEAR_FIELD_DECAY = -2.0

_BROAD, _FINE, _GENTLE = Kernel(0.2, 1.4), Kernel(0.1, 0.3), Kernel(0.1, 1.4)
# Less than the scatter between repeats of one test. A smooth fit needs almost none.
_DIP, _SMOOTH_DIP = 0.08, 0.02
# At this exponent of F, twice the speed outweighs any dip.
_LEAST_SLOPES = {0: 0.125}

_PROCESS = "a monotone Gaussian process"
_SHARE = "a share of the learned height"
# The data holds assumed values of these, and their trends are the manual's, so its limits apply.
_ASSUMED = {RELATIVE_WIDTH.name, IMPACT_ANGLE.name}

_NOTES = (
    "The tests were made in laboratory flumes and basins of even depth. The intervals hold the scatter of "
    "those tests, and nothing for doubt about the slide itself. A `lake` was never tested: its bounds span "
    "those of a channel and a basin.",
    "No test measured a basin's source: the compilation's basin maxima are readings at 3 water depths "
    "(blocks) or 5 (granular), and are learned and scored at those radii. `wave_height_m` there is the "
    "larger of the manual's source and the learned height traced back to it, with the gauges' relative "
    "bounds.",
    "The basin tests state no slide width, and only the granular channel tests vary the angle. A width of "
    "1.5 depths and 45 degrees were assumed. The trends in both, and the limits of width and angle, "
    "are the manual's. Density acts only through the slide's mass, and is judged by that.",
    "The granular basin tests are 15 slides at Froude numbers of 1.06 and 1.51, so beyond those the trend "
    "and the limits are the manual's. Six of their readings are several times their neighbours' and may be "
    "misprints: the fit discounts them, and the scores and intervals include them.",
    "Run-up is the manual's equation on the learned crest. Its bounds and the probability of overtopping "
    "carry the wave's error and that equation's own scatter, taken as 20%, and the bounds always hold the "
    "manual's run-up. No test followed a crest as it travelled, so at a distance it is taken on the safe "
    "side: in a channel at least 4/5 of the height there, up to the greatest crest, and in a basin at least "
    "the manual's larger crest.",
    "Outside the fitted range the learned correction fades, and far from the tests the answer is "
    "the manual's. The best estimate of the run-up is never above 2.7 times the manual's.",
    "The height may dip by about 8% as a slide gets faster, thicker or heavier, and no more. A free fit "
    "scores better on these tests, by following swings in the block tests that no input explains, and would"
    " give some faster slides a far smaller wave.",
    "About 80 variants were compared on these same folds before this design was fixed, so its scores are "
    "slightly optimistic.",
    "`vaw` was fitted to the granular channel tests, so its scores on those are not held out.",
)


def height_estimator(features: int) -> Estimator:
    """Build the estimator of the greatest height in a channel."""
    monotonicity = Monotonicity(_GROWING[:features], _DIP, _LEAST_SLOPES)
    return MonotoneProcess(_HEIGHT_SLOPES[:features], (_BROAD, _FINE), monotonicity)


def period_estimator(features: int) -> Estimator:
    """Build the estimator of the highest wave's period, which physics does not bind to grow."""
    return MonotoneProcess(_PERIOD_SLOPES[:features], (_BROAD,))


def amplitude_estimator(heights: TrainingSet, groups: NDArray[Any]) -> Estimator:
    """Build the estimator of the highest crest in a channel, for the tests in `groups`."""
    features = heights.features.shape[1]
    share = MonotoneProcess(
        (0.0,) * features, (_GENTLE,), Monotonicity(_GROWING[:features], _SMOOTH_DIP), firmness=0.1
    )
    return ShareOfHeight(share, heights, groups)


def channel_decay_estimator(heights: TrainingSet, groups: NDArray[Any]) -> Estimator:
    """Build the estimator of the height along a channel, for the tests in `groups`."""
    features = heights.features.shape[1]
    slopes, signs = (*(0.0,) * features, _CHANNEL_DECAY), (*_GROWING[:features], -1)
    return ShareOfHeight(
        MonotoneProcess(slopes, (Kernel(0.05, 2.0),), Monotonicity(signs, _SMOOTH_DIP), firmness=0.1),
        heights,
        groups,
    )


def basin_estimator(slide_type: str) -> Estimator:
    """Build the estimator of the height at a place in a basin."""
    if slide_type == "block":
        return MonotoneProcess(
            _BASIN_SLOPES, (_BROAD,), Monotonicity(_BASIN_SIGNS, _SMOOTH_DIP, _LEAST_SLOPES)
        )
    # Fifteen slides can settle a power law in F, S and M and no more, so the kernel reads only the place.
    place = Kernel(0.1, 1.4, reads=(3, 4))
    below = (*_BASIN_SLOPES[:3], _NEAR_FIELD_DECAY, _BASIN_SLOPES[4])
    return MonotoneProcess(
        _BASIN_SLOPES, (place,), Monotonicity(_BASIN_SIGNS, 0.0, _LEAST_SLOPES), slopes_below=below
    )


class ShareOfHeight(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A share, at most 1, of the greatest height, which far more tests measured.

    The height reads the leading features. It is fitted anew without those of `all_groups` that a fit lacks,
    so a test that is held out here is held out there too.
    """

    def __init__(self, share: MonotoneProcess, heights: TrainingSet, all_groups: NDArray[Any]) -> None:
        self.share = share
        self.heights = heights
        self.all_groups = all_groups

    def fit(self, X: Array, y: Array, groups: NDArray[Any]) -> Self:
        held_out = np.isin(self.heights.groups, np.setdiff1d(self.all_groups, groups))
        self.leading_ = list(range(self.heights.features.shape[1]))
        self.height_ = self.heights.take(np.flatnonzero(~held_out)).fit(height_estimator(len(self.leading_)))
        self.share_ = clone(self.share).fit(X, y - self._height(X))
        return self

    def predict(self, X: Array) -> Array:
        return np.asarray(self._height(X) + np.minimum(self.share_.predict(X), 0.0))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        share = graph.op("Min", graph.estimator(self.share_, features), 0.0)
        return graph.op("Add", graph.estimator(self.height_, graph.columns(features, self.leading_)), share)

    def _height(self, X: Array) -> Array:
        return np.asarray(self.height_.predict(X[:, self.leading_]))


def train_flume(data: Path) -> Trained:
    """Train a head for each measure, kind of slide and kind of water that the tests cover."""
    maxima, gauges = read_maxima(data), read_gauges(data)
    channel = {kind: list(_channel_heads(kind, maxima, gauges)) for kind in SLIDE_TYPE.labels}
    basin = {kind: _basin_head(kind, gauges) for kind in SLIDE_TYPE.labels}
    in_channel = [(heads[0], np.ones(len(heads[0].data), dtype=np.bool_)) for heads in channel.values()]
    in_basin = [(head, head.data.columns[DISTANCE.name] == FIRST_GAUGE[kind]) for kind, head in basin.items()]
    return Trained(
        task=WAVE_HEIGHT,
        name="flume",
        evidence=Evidence.MEASURED,
        summary="Gaussian processes on the manual's trends, fitted to 493 laboratory tests.",
        heads=[*(head for heads in channel.values() for head in heads), *basin.values()],
        overall=[
            _together("Greatest height in a channel, in water depths", in_channel),
            _together("Height at a basin's first gauge", in_basin),
            _together("All tests", in_channel + in_basin),
        ],
        by_case=True,
        # The tests were published as ratios, and are read as if the water were 1 m deep.
        plotted_as={
            HEIGHT.name: "Height / depth",
            AMPLITUDE.name: "Amplitude / depth",
            PERIOD.name: "Period in s at a depth of 1 m",
            DISTANT_HEIGHT.name: "Height at distance / depth",
        },
        notes=_NOTES,
        credits=CREDITS,
    )


def _channel_heads(slide_type: str, maxima: Dataset, gauges: Dataset) -> Iterator[FittedHead]:
    """Yield the head of the height, and then the heads that rest on it and so share its range."""
    target = wave_target(HEIGHT, "channel", slide_type)
    features = len(target.features)
    height = _limited(_fit(target, maxima, _PROCESS, height_estimator(features)), "channel", _ASSUMED)
    yield height
    heights = TrainingSet(height.data.features(target), height.data.learned(target), height.data.groups)

    target = wave_target(AMPLITUDE, "channel", slide_type)
    estimator = amplitude_estimator(heights, maxima.for_target(target).groups)
    yield _in_range_of(height, _fit(target, maxima, _SHARE, estimator))

    target = wave_target(PERIOD, "channel", slide_type)
    yield _in_range_of(height, _fit(target, maxima, _PROCESS, period_estimator(features)))

    # Inside the source zone the greatest height is served, whatever a gauge read there.
    target, beyond = (
        wave_target(DISTANT_HEIGHT, "channel", slide_type),
        gauges.where(gauges.columns[REACH.name] > 1),
    )
    estimator = channel_decay_estimator(heights, beyond.for_target(target).groups)
    yield _in_range_of(height, _from_source(_fit(target, beyond, _SHARE, estimator)))


def _basin_head(slide_type: str, gauges: Dataset) -> FittedHead:
    fitted = _fit(
        wave_target(DISTANT_HEIGHT, "basin", slide_type), gauges, _PROCESS, basin_estimator(slide_type)
    )
    unmeasured = _ASSUMED | {FROUDE.name} if slide_type == "granular" else _ASSUMED
    fitted = _from_source(_limited(fitted, "basin", unmeasured))
    # The direction and the angle are each checked, and this only combines them.
    return _with_ranges(fitted, [span for span in fitted.head.ranges if span.name != LATERAL_LOSS.name])


def _fit(target: Target, dataset: Dataset, method: str, estimator: Estimator) -> FittedHead:
    def by_manual(columns: Columns) -> Array:
        highest, distant = manual_waves(columns)
        outputs = zip((HEIGHT, AMPLITUDE, PERIOD, DISTANT_HEIGHT), (*highest, distant.height), strict=True)
        return next(values for output, values in outputs if output.name == target.name)

    # Some heads have only a few dozen tests, too few for a Gaussian process to spare a fifth of them.
    protocol = ValidationProtocol(folds=10, inner_folds=5)
    return fit_head(target, dataset, {method: estimator}, {VAW.name: by_manual}, protocol)


def _with_ranges(fitted: FittedHead, ranges: Sequence[Range], **more: Envelope) -> FittedHead:
    return replace(fitted, head=fitted.head.model_copy(update={"ranges": tuple(ranges), **more}))


def _limited(fitted: FittedHead, water_body: str, names: set[str]) -> FittedHead:
    """Replace a head's ranges of the named numbers with the manual's limits."""
    limits = {span.name: span for span in LIMITS[water_body] if span.name in names}
    return _with_ranges(fitted, [limits.get(span.name, span) for span in fitted.head.ranges])


def _from_source(fitted: FittedHead) -> FittedHead:
    """Extend a head's range of distances to the source zone's edge, to which the nearest gauge is joined."""
    return _with_ranges(
        fitted, [replace(r, low=1.0) if r.name == REACH.name else r for r in fitted.head.ranges]
    )


def _in_range_of(height: FittedHead, fitted: FittedHead) -> FittedHead:
    """Give a head the height's range of slides, so that a slide is in or out of range for every output."""
    envelope, spans = height.head.envelope, {span.name: span for span in height.head.ranges}
    assert envelope is not None
    more = len(fitted.head.target.features) - len(envelope.centre)
    unread = ((0.0,) * len(envelope.centre),) * more
    padded = Envelope(envelope.centre + (0.0,) * more, envelope.whitening + unread)
    return _with_ranges(fitted, [spans.get(span.name, span) for span in fitted.head.ranges], envelope=padded)


def _together(title: str, parts: Sequence[tuple[FittedHead, Mask]]) -> Comparison:
    """Pool the held-out scores of some rows of several heads."""
    observed = np.concatenate([fitted.observed[rows] for fitted, rows in parts])
    predictions = {
        name: np.concatenate([fitted.predictions[name][rows] for fitted, rows in parts])
        for name in (THIS_MODEL, VAW.name)
    }
    half_width = np.concatenate([np.asarray(fitted.held_out.half_width)[rows] for fitted, rows in parts])
    covered = np.abs(np.log(predictions[THIS_MODEL] / observed)) <= half_width
    comparison = compare(title, observed, predictions)
    comparison.scores[THIS_MODEL]["coverage_percent"] = round(100 * float(covered.mean()), 2)
    return comparison
