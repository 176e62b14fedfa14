"""From a dataset and some candidate estimators to one validated, calibrated head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from runout.core.arrays import Array, Columns, Mask
from runout.core.manifest import Comparison, Head, Validation
from runout.core.ranges import Range
from runout.core.target import Feature, Target
from runout.learn.dataset import Dataset
from runout.learn.envelope import MOST_SEPARATE_RANGES, fit_envelope
from runout.learn.measures import as_stored, comparison, measure
from runout.learn.validation import Chooser, Estimator, HeldOut, best_of, validate_nested
from runout.learn.warning import AsServed, WarningRule

SEED = 0
THIS_MODEL = "this model"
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
        """The measurements of `data`."""
        return self.data.measured[self.head.target.name]

    def compare(self, title: str, rows: Mask) -> Comparison:
        """The same scores on part of the rows."""
        return compare(title, self.observed[rows], {name: p[rows] for name, p in self.predictions.items()})

    def with_comparisons(self, *comparisons: Comparison) -> "FittedHead":
        """The same head, with these scores after its own."""
        validation = self.head.validation
        validation = validation.model_copy(update={"comparisons": [*validation.comparisons, *comparisons]})
        return replace(self, head=self.head.model_copy(update={"validation": validation}))


def compare(title: str, observed: Array, predictions: Mapping[str, Array]) -> Comparison:
    """Several predictions of the same rows, scored side by side."""
    scores = {name: measure(observed, predicted) for name, predicted in predictions.items()}
    return comparison(title, len(observed), scores)


def fit_head(
    target: Target,
    dataset: Dataset,
    candidates: Mapping[str, Estimator],
    baselines: Mapping[str, Baseline],
    *,
    folds: int = 10,
    inner_folds: int = 5,
    seed: int = SEED,
    on_fold: Callable[[], None] = lambda: None,
    choose: Chooser = best_of,
    widen: bool = False,
) -> FittedHead:
    """Validate the candidates on the rows that suit a target, and fit the best on all of them.

    With `widen`, the interval allows for how few the groups are.
    """
    data = dataset.for_target(target)
    problem = data.problem(target)
    served = {name: AsServed(c, target) for name, c in candidates.items()} if target.trigger else candidates
    held_out = validate_nested(served, problem, folds, inner_folds, seed, on_fold, choose, widen)
    method = choose(held_out.by_candidate, problem)

    learned = {THIS_MODEL: held_out.predicted} | (held_out.by_candidate if len(candidates) > 1 else {})
    predictions = {name: target.from_learned(values, data.columns) for name, values in learned.items()}
    predictions |= {name: baseline(data.columns) for name, baseline in baselines.items()}

    errors = coverage = None
    if held_out.half_width is not None and len(data) >= FEWEST_ROWS_TO_CALIBRATE:
        errors = [
            as_stored(error) for error in np.sort(problem.calibrating_errors(held_out.predicted, widen))
        ]
        coverage = round(
            float(np.mean(np.abs(held_out.predicted - problem.values) <= held_out.half_width)), 4
        )

    cuts: dict[str, float] = {}
    comparisons = [compare("All rows", data.measured[target.name], predictions)]
    if target.trigger:
        rule = WarningRule.of(target.trigger, data, problem, seed)
        rivals = {name: predictions[name] for name in baselines}
        cuts = rule.cuts(held_out.by_candidate[method][:, 1])
        comparisons += rule.calibration({THIS_MODEL: held_out.predicted} | rivals)
        comparisons += rule.warnings(THIS_MODEL, rule.warned(held_out), rivals)

    groups = len(set(data.groups))
    only_jointly = target.joint_range and len(target.features) > MOST_SEPARATE_RANGES
    ranged = target.also_checked if only_jointly else (*target.features, *target.also_checked)
    head = Head(
        target=target,
        method=method,
        ranges=tuple(_span(feature, data.columns) for feature in ranged if _given(feature, data)),
        envelope=fit_envelope(problem, inner_folds, seed) if target.joint_range else None,
        errors=errors,
        cuts=cuts,
        validation=Validation(
            scheme=f"one {data.grouping} held out at a time"
            if groups <= folds
            else f"{folds} folds, each {data.grouping} held out whole",
            groups=groups,
            coverage=coverage,
            comparisons=comparisons,
        ),
    )
    return FittedHead(head, problem.fit(candidates[method]), data, held_out, predictions)


def _given(feature: Feature, data: Dataset) -> bool:
    return not np.isnan(data.columns[feature.name]).all()


def _span(feature: Feature, columns: Columns) -> Range:
    values = columns[feature.name]
    return Range(feature.name, float(np.nanmin(values)), float(np.nanmax(values)), feature.log)
