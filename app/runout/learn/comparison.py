"""Selects the method for one target, and compares it with the models that already answer it.

A new head is scored beside the task's existing models and a constant guess. `caveats` puts what that shows
into sentences for the model's card.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from pydantic import JsonValue
from sklearn.dummy import DummyClassifier, DummyRegressor

from runout.core.fields import Array, Columns
from runout.core.learned.manifest import Comparison, Head
from runout.core.measures import THIS_MODEL, predictions_of, served_output
from runout.core.model import Evidence, Model
from runout.core.scoring import score
from runout.core.target import Target
from runout.learn.candidates import MethodSettings, candidates
from runout.learn.dataset import Dataset, title
from runout.learn.fitting import FEWEST_ROWS_TO_CALIBRATE, SEED, Baseline, FittedHead, compare, fit_head
from runout.learn.inspection import HeldOutBehaviour, formula, keeps_trends, measure_behaviour, physical_line
from runout.learn.methods.common import varies
from runout.learn.methods.dbn import Network
from runout.learn.validation import STANDARD, Estimator, cross_predict
from runout.learn.workers import spread

CONSTANT = "constant guess"


AGAINST_PHYSICS = "against physics"

_LONGEST_FORMULA = 1000
_LEAST_COVERAGE = 0.8


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """What the user asked of a training.

    Attributes:
        source: Where the rows came from, for the card.
        methods: The methods to search thoroughly; if none, every suitable one is searched briefly.
        rivals: The task's existing models, its default first.
        start: The network from which `dbn` continues.
        own_methods: The task's own methods, which compete beside the common ones and can be named too.
        further_scores: Given a target, its rows and the seed, returns more comparisons for the card.
    """

    name: str
    source: str
    methods: Sequence[str] = ()
    evidence: Evidence = Evidence.MEASURED
    rivals: Sequence[Model] = ()
    start: Network | None = None
    own_methods: Mapping[str, Estimator] = field(default_factory=dict)
    further_scores: Callable[[Target, Dataset, int], Sequence[Comparison]] | None = None
    notes: Sequence[str] = ()
    facts: dict[str, JsonValue] = field(default_factory=dict)
    seed: int = SEED


@dataclass(frozen=True)
class MethodSelection:
    """A fitted head, every method that competed for it (fitted on all rows), and the winner's behaviour."""

    title: str
    fitted: FittedHead
    methods: Mapping[str, Estimator]
    behaviour: HeldOutBehaviour


def select_method(
    target: Target, dataset: Dataset, plan: TrainingPlan, progress: Callable[[float], None]
) -> MethodSelection:
    """Let the plan's methods compete for a target, and fit its head. `progress` is told the share done.

    A method that breaks the task's trends is scored, but cannot be chosen while another keeps them.
    """
    steps = (step / (STANDARD.folds + 1) for step in itertools.count())
    progress(next(steps))
    data = dataset.for_target(target)
    training_set = data.training_set(target)
    methods = candidates(_settings(target, dataset, plan), plan.methods, len(data))
    methods |= {name: m for name, m in plan.own_methods.items() if name in plan.methods or not plan.methods}
    on_all_rows, eligible = {}, {}
    fits = spread(partial(training_set.fit, method) for method in methods.values())
    for (name, method), fit in zip(methods.items(), fits, strict=True):
        on_all_rows[name] = fit
        if keeps_trends(fit, target, data):
            eligible[name] = method
    eligible = eligible or methods

    others = {
        f"{name} ({AGAINST_PHYSICS})": target.from_learned(
            cross_predict(method, training_set, STANDARD.folds, plan.seed), data.columns
        )
        for name, method in methods.items()
        if name not in eligible
    }
    others |= answers(plan.rivals, target, data)
    served = served_classes(plan.rivals, target, data)
    if not target.trigger:
        others[CONSTANT] = constant_guess(target, data, STANDARD.folds, plan.seed)
    whole = {name: _fixed(values) for name, values in others.items() if not np.isnan(values).any()}
    fitted = fit_head(
        target,
        data,
        eligible,
        whole,
        seed=plan.seed,
        on_fold=lambda: progress(next(steps)),
        served=served,
        on_all_rows=on_all_rows,
    )
    for name, values in others.items():
        if name not in whole:
            fitted = _compared_in_part(fitted, name, values, None if target.trigger else served.get(name))
    if plan.further_scores:
        fitted = fitted.with_comparisons(*plan.further_scores(target, data, plan.seed))
    behaviour = measure_behaviour(methods[fitted.head.method], training_set, STANDARD.folds, plan.seed)
    progress(next(steps))
    return MethodSelection(title(data.task, target), fitted, on_all_rows, behaviour)


def _settings(target: Target, dataset: Dataset, plan: TrainingPlan) -> MethodSettings:
    settings = MethodSettings(target=target, thorough=bool(plan.methods), seed=plan.seed, start=plan.start)
    if len(target.classes) > 2:
        return replace(
            settings, ungraded=dataset.where(np.isnan(dataset.measured[target.name])).features(target)
        )
    if target.classes:
        return settings
    reference = plan.rivals[0] if plan.rivals and dataset.task.default_model else None
    return replace(settings, line=physical_line(target, dataset.for_target(target), reference))


def _fixed(values: Array) -> Baseline:
    return lambda columns: values


def _compared_in_part(fitted: FittedHead, name: str, values: Array, served: Array | None) -> FittedHead:
    """Add a comparison on just the rows that a rival answers, if there are any."""
    rows = ~np.isnan(values.reshape(len(values), -1)[:, 0])
    if not rows.any():
        return fitted
    both = {THIS_MODEL: fitted.predictions[THIS_MODEL][rows], name: values[rows]}
    classes = {} if served is None else {name: served[rows]}
    return fitted.with_comparisons(compare("Rows that both answer", fitted.observed[rows], both, classes))


def answers(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Array]:
    """Return each model's amounts or class probabilities as served, with NaN where it gives none."""
    return {
        name: predictions_of(data.task, target, outputs)
        for name, outputs in _outputs(models, target, data).items()
    }


def served_classes(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Array]:
    """Return the class that each model serves, or for an event its warning. It is empty for an amount.

    It need not be the model's likeliest class: an index grades by its score, and a warning comes long
    before an event is likely.
    """
    if not (column := served_output(data.task, target)):
        return {}
    return {name: outputs[column] for name, outputs in _outputs(models, target, data).items()}


def constant_guess(target: Target, data: Dataset, folds: int, seed: int) -> Array:
    """Predict each row by the typical measurement, or the classes' shares, of its fold's training rows."""
    plain, guesser = replace(target, per=None), DummyClassifier() if target.classes else DummyRegressor()
    guess = cross_predict(guesser, data.training_set(plain), folds, seed)
    return plain.from_learned(guess, data.columns)


def _outputs(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Columns]:
    # A target that makes do without an optional input is compared with rivals that must too.
    siblings = (other for other in data.task.targets if other.name == target.name)
    unread = {
        feature.name for other in siblings for feature in other.features if feature not in target.features
    }
    withheld = [field.name for field in data.task.inputs if not field.required and field.name in unread]
    inputs = {name: values for name, values in data.columns.items() if name not in withheld}
    return {
        f"{model.name} ({model.evidence.replace('_', ' ')})": score(data.task, model, inputs).outputs
        for model in models
    }


def deciding_measure(head: Head) -> str:
    """Return the name of the measure by which a head's methods are ranked. Less is better."""
    return "brier" if head.target.classes else "rmse_ln" if head.target.log else "rmse"


def caveats(title: str, fitted: FittedHead) -> Iterator[str]:
    """Yield sentences on weak calibration, rivals that did better, gaps in the data, and any formula."""
    head = fitted.head
    yield from (f"{title}: {caveat}" for caveat in (*_interval_caveats(fitted), *_rival_caveats(fitted)))
    fixed = np.array([feature.name for feature in head.target.features])[
        ~varies(fitted.data.features(head.target))
    ]
    if len(fixed):
        borrowed = fitted.data.task.default_model and not head.target.classes
        yield (
            f"{title}: every row has the same {', '.join(fixed)}, so other values are out of range."
            + (" A number's effect there is taken from the task's default model." if borrowed else "")
        )
    if unseen := [label for code, label in enumerate(head.target.classes) if code not in fitted.observed]:
        yield f"{title}: no row is {' or '.join(unseen)}, so these rows say nothing about such cases."
    if (text := formula(fitted.estimator, head.target)) and len(text) <= _LONGEST_FORMULA:
        yield f"{title}: inside the fitted range, `{text}`."


def _interval_caveats(fitted: FittedHead) -> Iterator[str]:
    head, validation = fitted.head, fitted.head.validation
    if head.target.classes:
        return
    if validation.coverage is None:
        yield (
            f"{len(fitted.data)} rows are too few to calibrate an interval, so its bounds will be null. "
            f"At least {FEWEST_ROWS_TO_CALIBRATE} are needed."
        )
    elif validation.coverage < _LEAST_COVERAGE:
        yield f"its 90% intervals covered only {validation.coverage:.0%} of held-out rows."
    elif validation.groups < FEWEST_ROWS_TO_CALIBRATE:
        yield (
            f"its intervals rest on only {validation.groups} groups. They allow for that, "
            "but a new group may still fall outside them more often than stated."
        )


def _rival_caveats(fitted: FittedHead) -> Iterator[str]:
    measure = deciding_measure(fitted.head)
    better = [
        name
        for comparison in fitted.head.validation.comparisons
        for name, scores in comparison.scores.items()
        if name not in fitted.held_out.by_candidate
        and AGAINST_PHYSICS not in name
        and scores.get(measure, np.inf) < comparison.scores.get(THIS_MODEL, {}).get(measure, -np.inf)
    ]
    if better:
        yield f"{' and '.join(dict.fromkeys(better))} did better than this model on your rows."
