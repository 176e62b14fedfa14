"""Fits one head: validates its candidates, calibrates its interval, and records its fitted range."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from sklearn.covariance import LedoitWolf

from runout.core.fields import Array, Columns, Mask
from runout.core.learned.intervals import Calibration
from runout.core.learned.manifest import Comparison, Head, Validation
from runout.core.measures import THIS_MODEL, as_stored, comparison, measure
from runout.core.model import DEFAULT_LEVEL
from runout.core.ranges import Envelope, Range
from runout.core.target import Feature, Target
from runout.learn.dataset import Dataset
from runout.learn.validation import (
    STANDARD,
    Estimator,
    HeldOut,
    TrainingSet,
    ValidationProtocol,
    validate_nested,
)
from runout.learn.warning import AsServed, WarningRule

# A new row leaves each range with probability 2/(n + 1), so with many features most rows would leave one.
MOST_SEPARATE_RANGES = 20
# The share of new rows, from the same source as the data, that an envelope should hold.
_ENVELOPE_COVERAGE = 0.98


SEED = 0
# The ninth of nine errors is the first that bounds a new one 90% of the time.
FEWEST_ROWS_TO_CALIBRATE = 9

# Predicts a dataset's rows from their columns, in the measurement's own unit.
Baseline = Callable[[Columns], Array]


@dataclass(frozen=True)
class ExportableHead:
    """A head, the estimator behind it, and rows on which to check its export."""

    head: Head
    estimator: Estimator
    data: Dataset


@dataclass(frozen=True)
class FittedHead(ExportableHead):
    """A head with its estimator, and the held-out predictions behind its scores.

    `predictions` are in the measurement's unit, for this model, each candidate and each baseline.
    """

    held_out: HeldOut
    predictions: dict[str, Array]

    @property
    def observed(self) -> Array:
        """The measurements of the head's target, one for each row of `data`."""
        return self.data.measured[self.head.target.name]

    def compare(self, title: str, rows: Mask) -> Comparison:
        """Score the held-out predictions on the selected rows only."""
        return compare(title, self.observed[rows], {name: p[rows] for name, p in self.predictions.items()})

    def with_comparisons(self, *comparisons: Comparison) -> "FittedHead":
        """Return a copy whose validation lists these comparisons after its own."""
        validation = self.head.validation
        validation = validation.model_copy(update={"comparisons": [*validation.comparisons, *comparisons]})
        return replace(self, head=self.head.model_copy(update={"validation": validation}))


def compare(
    title: str, observed: Array, predictions: Mapping[str, Array], served: Mapping[str, Array] = {}
) -> Comparison:
    """Score several predictions of the same rows. `served` has the classes that some of them serve."""
    scores = {name: measure(observed, predicted, served.get(name)) for name, predicted in predictions.items()}
    return comparison(title, len(observed), scores)


def fit_head(
    target: Target,
    dataset: Dataset,
    candidates: Mapping[str, Estimator],
    baselines: Mapping[str, Baseline],
    protocol: ValidationProtocol = STANDARD,
    *,
    seed: int = SEED,
    on_fold: Callable[[], None] = lambda: None,
    served: Mapping[str, Array] = {},
    on_all_rows: Mapping[str, Estimator] = {},
) -> FittedHead:
    """Validate the candidates on the rows that suit a target, and fit the chosen one on all of them.

    The first candidate is the one that the standard protocol prefers. `served` has the classes or warnings of
    the baselines that do not simply serve their likeliest class. `on_all_rows` has any candidates that are
    already fitted.
    """
    data = dataset.for_target(target)
    training_set = data.training_set(target)
    judged = {name: AsServed(c, target) for name, c in candidates.items()} if target.trigger else candidates
    held_out = validate_nested(judged, training_set, protocol, seed, on_fold)
    method = protocol.choose(held_out.by_candidate, training_set)

    learned = {THIS_MODEL: held_out.predicted} | (held_out.by_candidate if len(candidates) > 1 else {})
    predictions = {name: target.from_learned(values, data.columns) for name, values in learned.items()}
    predictions |= {name: baseline(data.columns) for name, baseline in baselines.items()}

    errors = coverage = None
    if held_out.half_width is not None and len(data) >= FEWEST_ROWS_TO_CALIBRATE:
        errors = [
            as_stored(error)
            for error in np.sort(training_set.calibrating_errors(held_out.predicted, protocol.widen))
        ]
        coverage = round(
            float(np.mean(np.abs(held_out.predicted - training_set.values) <= held_out.half_width)), 4
        )

    cuts: dict[str, float] = {}
    # An event's warnings have their own tables, so its accuracy is that of the likeliest class for all.
    graded = {} if target.trigger else served
    comparisons = [compare("All rows", data.measured[target.name], predictions, graded)]
    if target.trigger:
        rule = WarningRule.of(target.trigger, data, training_set, seed)
        rivals = {name: predictions[name] for name in baselines}
        cuts = rule.cuts(held_out.by_candidate[method][:, 1])
        comparisons += rule.calibration({THIS_MODEL: held_out.predicted} | rivals)
        comparisons += rule.warnings(THIS_MODEL, rule.warned(held_out), rivals, served)

    groups = len(set(data.groups))
    only_jointly = target.joint_range and len(target.features) > MOST_SEPARATE_RANGES
    ranged = target.also_checked if only_jointly else (*target.features, *target.also_checked)
    head = Head(
        target=target,
        method=method,
        ranges=tuple(_span(feature, data.columns) for feature in ranged if _given(feature, data)),
        envelope=fit_envelope(training_set, protocol.inner_folds, seed) if target.joint_range else None,
        errors=errors,
        cuts=cuts,
        validation=Validation(
            scheme=f"one {data.grouping} held out at a time"
            if groups <= protocol.folds
            else f"{protocol.folds} folds, each {data.grouping} held out whole",
            groups=groups,
            coverage=coverage,
            comparisons=comparisons,
        ),
    )
    estimator = on_all_rows[method] if method in on_all_rows else training_set.fit(candidates[method])
    return FittedHead(head, estimator, data, held_out, predictions)


def calibrate_on_each(fitted: FittedHead, parts: Mapping[str, Mask]) -> FittedHead:
    """Widen a head's interval to what the worst of these parts of its rows needs, and score each part.

    An interval that holds 90% of all rows can hold far fewer of one region's or one survey's. Each fold sets
    its width in the same way from its own training rows, so the coverage is still that of unseen groups. This
    calibration replaces the protocol's, with its allowance for few groups.
    """
    held_out, learned = fitted.held_out, fitted.data.learned(fitted.head.target)
    half_width = np.zeros(len(learned))
    for fold in held_out.folds:
        known = _widest(fold.inner - learned[fold.train], [rows[fold.train] for rows in parts.values()])
        half_width[fold.test] = Calibration(known).half_width(DEFAULT_LEVEL)
    covered = np.abs(held_out.predicted - learned) <= half_width

    comparisons = [fitted.compare(title, rows) for title, rows in parts.items()]
    for scored, rows in zip(comparisons, parts.values(), strict=True):
        scored.scores[THIS_MODEL]["coverage_percent"] = as_stored(100 * covered[rows].mean())
    errors = _widest(held_out.predicted - learned, parts.values())
    validation = fitted.head.validation.model_copy(update={"coverage": round(float(covered.mean()), 4)})
    head = fitted.head.model_copy(update={"errors": list(map(as_stored, errors)), "validation": validation})
    calibrated = replace(fitted, head=head, held_out=replace(held_out, half_width=half_width))
    return calibrated.with_comparisons(*comparisons)


def _widest(errors: Array, parts: Iterable[Mask]) -> Array:
    """Return as many sorted absolute errors as the smallest part has, each the worst part's at its level."""
    samples = [errors[rows] for rows in parts if rows.any()]
    count = min(map(len, samples))
    levels = np.arange(1, count + 1) / (count + 1)
    return np.asarray(np.max([Calibration(sample).half_width(levels) for sample in samples], axis=0))


def _given(feature: Feature, data: Dataset) -> bool:
    return not np.isnan(data.columns[feature.name]).all()


def _span(feature: Feature, columns: Columns) -> Range:
    values = columns[feature.name]
    return Range(feature.name, float(np.nanmin(values)), float(np.nanmax(values)), feature.log)


def fit_envelope(training_set: TrainingSet, folds: int, seed: int) -> Envelope:
    """Fit the ellipsoid by which a head checks all its features at once. It holds nearly every new row.

    Rows lie closer to an ellipsoid that was fitted to them, so groups are held out to size it. Beside
    separate ranges it also holds every row; as the only check, it must not be stretched by an odd one.
    """
    features, held_out = training_set.features, np.zeros(len(training_set.values))
    for train, test in training_set.splits(folds, seed):
        centre, whitening = _whitened(features[train])
        held_out[test] = np.linalg.norm((features[test] - centre) @ whitening, axis=1)
    centre, whitening = _whitened(features)
    radius = np.quantile(held_out, _ENVELOPE_COVERAGE, method="lower")
    if features.shape[1] <= MOST_SEPARATE_RANGES:
        radius = max(radius, np.linalg.norm((features - centre) @ whitening, axis=1).max())
    whitening /= radius
    return Envelope(tuple(centre.tolist()), tuple(map(tuple, whitening.tolist())))


def _whitened(features: Array) -> tuple[Array, Array]:
    centre, spread = features.mean(axis=0), features.std(axis=0)
    spread[np.ptp(features, axis=0) == 0] = 1.0
    # Shrinkage keeps the covariance invertible when features outnumber rows; the floor, when rows are two.
    covariance = LedoitWolf(store_precision=False).fit((features - centre) / spread).covariance_
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(centre)))
    return centre, np.linalg.cholesky(precision) / spread[:, None]
