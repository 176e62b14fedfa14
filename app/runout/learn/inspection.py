"""Inspects a fitted head: its formula, its inputs' importance, its learning curve and its physical trends."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from runout.core.fields import Array, Columns, Indices, Mask, Number
from runout.core.findings import Findings
from runout.core.model import Model
from runout.core.scoring import prepare, score
from runout.core.target import Target, feature_matrix
from runout.core.task import Trend
from runout.learn.dataset import Dataset
from runout.learn.methods.common import varies
from runout.learn.methods.line import Line, Rule
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.methods.wrappers import InNaturalUnits
from runout.learn.validation import Estimator, TrainingSet, predict
from runout.learn.workers import spread

_SHARES_OF_ROWS = (0.25, 0.5, 1.0)
_SHUFFLED_ROWS = 200

# The factor by which an input is raised, to measure a slope by finite differences.
_SLOPE_STEP = 1.02
_CHECKED_RISES = (1.25, 2.0)
# A dip smaller than this is lost in any measurement.
_LEAST_SLACK = 0.02


def _nested_estimators(fitted: Estimator) -> Iterator[Estimator]:
    """Yield a fitted estimator and those that it wraps, outermost first."""
    yield fitted
    for name in ("trend_", "correction_", "estimator_"):
        # A forest's `estimator_` is only the pattern for its trees.
        if hasattr(inner := getattr(fitted, name, None), "n_features_in_"):
            yield from _nested_estimators(inner)


def inner_attribute(fitted: Estimator, attribute: str) -> Any:
    """Return an attribute of the estimator or of one that it wraps, or None if none has it."""
    return next(
        (getattr(nested, attribute) for nested in _nested_estimators(fitted) if hasattr(nested, attribute)),
        None,
    )


def formula(fitted: Estimator, target: Target) -> str | None:
    """Return the model's formula inside its fitted range, or None unless it is all lines and expressions."""
    names = [f"ln({feature.name})" if feature.log else feature.name for feature in target.features]
    terms, log = [], target.log
    for nested in _nested_estimators(fitted):
        if isinstance(nested, InNaturalUnits):
            names, log = [feature.name for feature in target.features], log and not nested.log_target
        elif isinstance(nested, Line | MultiExpressionRegressor):
            terms.append(nested.formula(names))
        elif len(list(_nested_estimators(nested))) == 1:
            return None
    subject = f"{target.name} / {target.per}" if target.per else target.name
    return f"{f'ln({subject})' if log else subject} = {' + '.join(terms).replace('+ -', '- ')}"


@dataclass(frozen=True)
class HeldOutBehaviour:
    """A method's permutation importances and learning curve. A loss is the MSE on the learned scale.

    Attributes:
        importance: For each feature, how much the loss grows, as a share, when its values are shuffled.
        rows: Sizes of the training set.
        losses: The loss at each of those sizes.
    """

    importance: Array
    rows: Array
    losses: Array


def measure_behaviour(
    estimator: Estimator, training_set: TrainingSet, folds: int, seed: int
) -> HeldOutBehaviour:
    """Refit the estimator on parts of each fold, and shuffle each feature in the rows that it held out."""
    random, features = np.random.default_rng(seed), training_set.features
    splits, jobs = training_set.splits(folds, seed), []
    for train, test in splits:
        # Whole groups join in turn, as they would in a longer campaign.
        names, codes = np.unique(training_set.groups[train], return_inverse=True)
        order = train[np.argsort(random.permutation(len(names))[codes], kind="stable")]
        repeats = -(-_SHUFFLED_ROWS // len(test))
        shuffles = np.array([random.choice(column, repeats * len(test)) for column in features.T])
        jobs.append(partial(_fold_behaviour, estimator, training_set, order, test, shuffles))
    rows, losses, shuffled = zip(*spread(jobs), strict=True)
    weights = np.array([len(test) for _, test in splits]) / len(features)
    curve = weights @ losses
    return HeldOutBehaviour(weights @ shuffled / max(curve[-1], 1e-12) - 1, np.mean(rows, axis=0), curve)


def _fold_behaviour(
    estimator: Estimator, training_set: TrainingSet, order: Indices, test: Indices, shuffles: Array
) -> tuple[list[int], list[float], list[float]]:
    """Return the sizes of the training set, the loss at each, and the loss with each feature shuffled.

    Training rows join in the given `order`. `shuffles` has each feature's values for repeated test rows.
    """
    unseen, sizes, losses = training_set.take(test), [], []
    for share in _SHARES_OF_ROWS:
        known = order[: max(round(share * len(order)), 2)]
        fitted = training_set.take(known).fit(estimator)
        sizes.append(len(known))
        losses.append(unseen.loss(predict(fitted, unseen.features, training_set.classes)))
    repeated = training_set.take(np.resize(test, shuffles.shape[1]))
    variants = np.tile(repeated.features, (len(shuffles), 1, 1))
    for feature, values in enumerate(shuffles):
        variants[feature, :, feature] = values
    predicted = predict(fitted, np.vstack(list(variants)), training_set.classes)
    return sizes, losses, [repeated.loss(part) for part in np.split(predicted, len(shuffles))]


def physical_line(target: Target, data: Dataset, reference: Model | None) -> Line:
    """Return a line constrained to the task's trends, with the reference's slope for constant features."""
    rules = []
    for trend in data.task.trends:
        if trend.output == target.name:
            *step, level = _response(target, data, trend.input, None) * (-1 if trend.falls else 1)
            rules.append(Rule(tuple(map(float, step)), float(level)))
    if reference is None or varies(data.features(target)).all():
        return Line(tuple(rules))
    numbers = (field.name for field in data.task.inputs if isinstance(field, Number))
    responses = np.array([_response(target, data, name, reference) for name in numbers])
    return Line(tuple(rules), tuple(np.linalg.lstsq(responses[:, :-1], responses[:, -1])[0].tolist()))


def keeps_trends(fitted: Estimator, target: Target, data: Dataset) -> bool:
    """Return whether a head follows the task's trends at its training rows. Grades must follow them all."""

    def answers(inputs: Columns) -> Array:
        findings = Findings(len(data))
        columns = prepare(data.task, inputs, findings)
        features = np.where(
            findings.refused[:, None], data.features(target), feature_matrix(columns, target.features)
        )
        learned = predict(fitted, features, len(target.classes))
        values = learned @ np.arange(1, target.width + 1) if graded else target.from_learned(learned, columns)
        return np.where(findings.refused, np.nan, values)

    graded = len(target.classes) > 2
    return not any(
        _broken(trend, answers(data.columns), answers(_raised(data, trend.input, factor))).any()
        for trend in data.task.trends
        if graded or trend.output == target.name
        for factor in _CHECKED_RISES
    )


def broken_trends(model: Model, data: Dataset) -> Iterator[str]:
    """Yield a sentence for each input whose rise moves some training row's answer against physics."""
    before, reported = score(data.task, model, data.columns).outputs, set()
    for trend in data.task.trends:
        after = score(data.task, model, _raised(data, trend.input, _CHECKED_RISES[0])).outputs
        broken = _broken(trend, before[trend.output], after[trend.output])
        if broken.any() and trend.input not in reported:
            reported.add(trend.input)
            yield (
                f"Against physics, {_CHECKED_RISES[0] - 1:.0%} more `{trend.input}` gives "
                f"{'more' if trend.falls else 'less'} `{trend.output}` at {broken.sum()} of the "
                f"{len(data)} rows. Do not use this model to compare cases that differ in that input."
            )


def _broken(trend: Trend, before: Array, after: Array) -> Mask:
    less, more = (after, before) if trend.falls else (before, after)
    return more < less * (1 - max(trend.slack, _LEAST_SLACK))


def _raised(data: Dataset, name: str, factor: float) -> Columns:
    return data.columns | {name: data.columns[name] * factor}


def _response(target: Target, data: Dataset, name: str, model: Model | None) -> Array:
    """Return the median change in each feature, then in the learned answer, when an input rises a little.

    Without a model, the last is the change that would leave the measurement as it is.
    """
    states = []
    for factor in (1.0, _SLOPE_STEP):
        findings, inputs = Findings(len(data)), _raised(data, name, factor)
        columns = prepare(data.task, inputs, findings)
        answer = score(data.task, model, inputs).outputs[target.name] if model else data.measured[target.name]
        with np.errstate(all="ignore"):
            state = np.column_stack(
                [feature_matrix(columns, target.features), target.to_learned(answer, columns)]
            )
        states.append(np.where(findings.refused[:, None] | np.isinf(state), np.nan, state))
    changes = states[1] - states[0]
    changes = changes[~np.isnan(changes).any(axis=1)]
    return np.asarray(np.median(changes, axis=0).round(12)) if len(changes) else np.zeros(changes.shape[1])
