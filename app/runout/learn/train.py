"""Trains a model for any task from a user's rows. A hazard can add its own steps through a `Workflow`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runout.core.errors import InvalidInputError
from runout.core.findings import notices_by_row
from runout.core.scoring import score
from runout.core.target import Target
from runout.core.task import Task
from runout.learn.bundle import Trained
from runout.learn.candidates import MethodSettings, check_methods, methods_for
from runout.learn.comparison import MethodSelection, TrainingPlan, caveats, select_method
from runout.learn.dataset import Dataset, learnable_targets, measured_names, title
from runout.learn.fitting import FittedHead, fit_head
from runout.learn.inspection import broken_trends
from runout.learn.workers import fitting_conditions
from runout.tables.options import ReadOptions

# It is called with the title of the target being learned, and the share of the whole training that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Training:
    """A trained model, with the selection of each head's method for its report."""

    trained: Trained
    selections: Sequence[MethodSelection]


def train(dataset: Dataset, plan: TrainingPlan, progress: Progress = lambda title, done: None) -> Training:
    """Learn every target that the rows can teach. Anything to be refused is refused before the long work."""
    learnable = learnable_targets(dataset)
    for target in learnable.targets:
        check_methods(target, [name for name in plan.methods if name not in plan.own_methods])
    with fitting_conditions():
        _check_answerable(dataset, learnable.targets, plan, learnable.skipped)
        selections: list[MethodSelection] = []
        for target in learnable.targets:

            def step(share: float, doing: str = title(dataset.task, target)) -> None:
                progress(doing, (len(selections) + share) / len(learnable.targets))

            selections.append(select_method(target, dataset, plan, step))
    trained = _gather([selection.fitted for selection in selections], plan)
    notes = [
        *plan.notes,
        *learnable.skipped,
        *(note for selection in selections for note in caveats(selection.title, selection.fitted)),
        *broken_trends(trained.model(), dataset),
    ]
    return Training(replace(trained, notes=list(dict.fromkeys(notes))), selections)


def _gather(heads: Sequence[FittedHead], plan: TrainingPlan) -> Trained:
    methods = "; ".join(dict.fromkeys(fitted.head.method for fitted in heads))
    return Trained(
        task=heads[0].data.task,
        name=plan.name,
        evidence=plan.evidence,
        summary=f"Trained on your own {plan.evidence} data ({methods}).",
        heads=heads,
        notes=[],
        credits=[plan.source],
        facts=plan.facts,
        seed=plan.seed,
    )


def _check_answerable(
    dataset: Dataset, targets: Sequence[Target], plan: TrainingPlan, skipped: Sequence[str]
) -> None:
    """Refuse a table that lacks a measurement without which the task cannot answer.

    Only the task knows which those are, so a model is fitted by the quickest method and then asked.
    """
    learned = {target.name for target in targets}
    if not (absent := [name for name in measured_names(dataset.task) if name not in learned]):
        return
    heads = [
        fit_head(
            target,
            dataset,
            {"": methods_for(target)["linear"].build(MethodSettings(target=target))},
            {},
        )
        for target in targets
    ]
    findings = score(dataset.task, _gather(heads, plan).model(), dataset.columns).findings
    if findings.refused.all():
        refusal = notices_by_row(findings.errors)[0][0].message
        advice = skipped or [f"Add a column for {' or '.join(absent)}."]
        raise InvalidInputError(
            f"A model of only {', '.join(sorted(learned))} could not answer {dataset.task.name}. "
            f"{' '.join(advice)} ({refusal})"
        )


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """A folder of seismograms, with the user's options. A table that is not named is looked for in it."""

    folder: Path
    launches: Path | None = None
    stations: Path | None = None
    sensitivity: float | None = None
    rate_hz: float | None = None
    most_lag_s: float | None = None
    options: ReadOptions


@dataclass(frozen=True)
class Workflow:
    """What a hazard adds to `runout train` for one of its tasks.

    Attributes:
        read: Turns a campaign into a dataset, and adds notes on that reading to the plan.
        adapt: Adds the task's own methods, scores and facts to a plan, whether its rows are a table's or not.
    """

    task: Task
    read: Callable[[Campaign, TrainingPlan], tuple[Dataset, TrainingPlan]]
    adapt: Callable[[Dataset, TrainingPlan], TrainingPlan]
