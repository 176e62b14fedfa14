"""Lets the methods compete for one target, beside the models that already answer it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import JsonValue

from runout.core.arrays import Array
from runout.core.manifest import Comparison
from runout.core.model import Evidence, Model
from runout.core.target import Target
from runout.learn import baselines
from runout.learn.candidates import Setup, candidates
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, THIS_MODEL, Baseline, FittedHead, compare, fit_head
from runout.learn.inspection import Probe, probe
from runout.learn.methods.dbn import Network
from runout.learn.nudging import keeps_trends, physical_line
from runout.learn.readiness import title
from runout.learn.validation import Estimator, cross_predict, first_unless_beaten

FOLDS = 5
INNER_FOLDS = 3
AGAINST_PHYSICS = "against physics"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the user asked for.

    Attributes:
        source: Where the rows came from, for the card.
        methods: Those to search thoroughly; if none, every suitable one is searched briefly.
        rivals: The task's existing models, its default first.
        start: The network from which `dbn` continues.
        own_methods: The task's own, which compete beside the common ones and can be named like them.
        further_scores: Given a target, its rows and the seed, more comparisons for the card.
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
class Study:
    """A head, every method that competed for it as fitted on all rows, and how the chosen one behaves."""

    title: str
    fitted: FittedHead
    methods: Mapping[str, Estimator]
    probe: Probe


def study_target(target: Target, dataset: Dataset, plan: Plan, progress: Callable[[float], None]) -> Study:
    """A method that breaks the task's trends is scored, but cannot be chosen while another keeps them."""
    steps = (step / (FOLDS + 1) for step in itertools.count())
    progress(next(steps))
    data = dataset.for_target(target)
    problem = data.problem(target)
    methods = candidates(_setup(target, dataset, plan), plan.methods, len(data))
    methods |= {name: m for name, m in plan.own_methods.items() if name in plan.methods or not plan.methods}
    on_all_rows = {name: problem.fit(method) for name, method in methods.items()}
    eligible = {
        name: methods[name] for name, m in on_all_rows.items() if keeps_trends(m, target, data)
    } or methods

    others = {
        f"{name} ({AGAINST_PHYSICS})": target.from_learned(
            cross_predict(method, problem, FOLDS, plan.seed), data.columns
        )
        for name, method in methods.items()
        if name not in eligible
    }
    others |= baselines.answers(plan.rivals, target, data)
    served = baselines.served_classes(plan.rivals, target, data)
    if not target.trigger:
        others[baselines.CONSTANT] = baselines.constant_guess(target, data, FOLDS, plan.seed)
    whole = {name: _fixed(values) for name, values in others.items() if not np.isnan(values).any()}
    fitted = fit_head(
        target,
        data,
        eligible,
        whole,
        folds=FOLDS,
        inner_folds=INNER_FOLDS,
        seed=plan.seed,
        on_fold=lambda: progress(next(steps)),
        choose=first_unless_beaten,
        widen=True,
        served=served,
    )
    for name, values in others.items():
        if name not in whole:
            fitted = _compared_in_part(fitted, name, values, None if target.trigger else served.get(name))
    if plan.further_scores:
        fitted = fitted.with_comparisons(*plan.further_scores(target, data, plan.seed))
    behaviour = probe(methods[fitted.head.method], problem, FOLDS, plan.seed)
    progress(next(steps))
    return Study(title(data.task, target), fitted, on_all_rows, behaviour)


def _setup(target: Target, dataset: Dataset, plan: Plan) -> Setup:
    setup = Setup(target=target, thorough=bool(plan.methods), seed=plan.seed, start=plan.start)
    if len(target.classes) > 2:
        return replace(
            setup, ungraded=dataset.where(np.isnan(dataset.measured[target.name])).features(target)
        )
    if target.classes:
        return setup
    reference = plan.rivals[0] if plan.rivals and dataset.task.default_model else None
    return replace(setup, line=physical_line(target, dataset.for_target(target), reference))


def _fixed(values: Array) -> Baseline:
    return lambda columns: values


def _compared_in_part(fitted: FittedHead, name: str, values: Array, served: Array | None) -> FittedHead:
    """With a comparison on just the rows that a rival answers, if there are any."""
    rows = ~np.isnan(values.reshape(len(values), -1)[:, 0])
    if not rows.any():
        return fitted
    both = {THIS_MODEL: fitted.predictions[THIS_MODEL][rows], name: values[rows]}
    classes = {} if served is None else {name: served[rows]}
    return fitted.with_comparisons(compare("Rows that both answer", fitted.observed[rows], both, classes))
