"""The rows that a model learns from, and the checks that say which targets they can teach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.core.errors import InvalidInputError
from runout.core.fields import Array, Choice, Columns, Mask
from runout.core.findings import Findings, notices_by_row
from runout.core.scoring import prepare
from runout.core.target import Target, feature_matrix
from runout.core.task import Task
from runout.learn.methods.common import varies
from runout.learn.validation import TrainingSet
from runout.tables.options import is_expected

FEWEST_ROWS = 6
# One to test on, one to choose the method with, and one to learn from.
FEWEST_GROUPS = 3
MOST_ROWS = 50_000
COMPLETE_ROWS = "Training needs complete rows."


def prepare_complete(task: Task, inputs: Columns, findings: Findings) -> Columns:
    """Validate and derive as a request does, but also refuse the rows that lack an expected input."""
    columns = prepare(task, inputs, findings)
    for field in filter(is_expected, task.inputs):
        findings.refuse(
            np.isnan(columns[field.name]), "missing", field.name, f"It is unknown. {COMPLETE_ROWS}"
        )
    return columns


@dataclass(frozen=True)
class Dataset:
    """Training rows: inputs and derived numbers, measurements (NaN where absent), and each row's group.

    Rows of one group share errors, so they are held out together. `grouping` says what a group is.
    """

    task: Task
    columns: Columns
    measured: Columns
    groups: NDArray[Any]
    grouping: str

    @classmethod
    def of(
        cls, task: Task, inputs: Columns, measured: Columns, groups: NDArray[Any], grouping: str
    ) -> "Dataset":
        """Build a dataset, taking the inputs through the same validation and derivation as a request."""
        findings = Findings(len(groups))
        columns = prepare_complete(task, inputs, findings)
        if faults := notices_by_row(findings.errors):
            row = min(faults)
            raise InvalidInputError(f"Training row {row + 1}: {InvalidInputError.of(*faults[row])}")
        return cls(task, columns, measured, groups, grouping)

    def __len__(self) -> int:
        return len(self.groups)

    def where(self, rows: Mask) -> "Dataset":
        """Return the rows that the mask selects."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        measured = {name: values[rows] for name, values in self.measured.items()}
        return Dataset(self.task, columns, measured, self.groups[rows], self.grouping)

    def for_target(self, target: Target) -> "Dataset":
        """Return the rows that suit a target and hold a measurement of it."""
        # A zero, such as a dry day's rain, has no logarithm to learn from.
        with np.errstate(divide="ignore"):
            features = self.features(target)
        suited = self.task.suits(target, self.columns, features) & np.isfinite(features).all(axis=1)
        return self.where(suited & ~np.isnan(self.measured[target.name]))

    def features(self, target: Target) -> Array:
        """Return the target's features, with a row for each case and a column for each feature."""
        return feature_matrix(self.columns, target.features)

    def training_set(self, target: Target) -> TrainingSet:
        """Return the arrays on which an estimator of this target is fitted."""
        return TrainingSet(self.features(target), self.learned(target), self.groups, len(target.classes))

    def learned(self, target: Target) -> Array:
        """Return the target's measurements on the learned scale, which is usually a logarithm."""
        return target.to_learned(self.measured[target.name], self.columns)


@dataclass(frozen=True)
class LearnableTargets:
    """The targets that can be learned, and the reason for each measured one that cannot."""

    targets: list[Target]
    skipped: list[str]


def own_targets(task: Task) -> tuple[Target, ...]:
    """Return what a task's models can learn, or refuse a task that has no model of its own."""
    if not task.targets:
        raise InvalidInputError(f"{task.name} has no model of its own to train.")
    return task.targets


def measured_names(task: Task) -> list[str]:
    """Return the names of the measurement columns that a training table may have beside the inputs."""
    return list(dict.fromkeys(target.name for target in own_targets(task)))


def title(task: Task, target: Target) -> str:
    """Return a title that tells a target from the task's others, such as "x for setting rainfall"."""
    extra = _extra_features(target, task.targets)
    case = [f"{name} {label}" for name, label in target.when.items()]
    return (
        target.name
        + (f" for {' and '.join(case)}" if case else "")
        + (f", with {', '.join(extra)}" if extra else "")
    )


def with_or_without(target: Target, targets: Sequence[Target], quote: str = "") -> str:
    """Return ", with x" or ", without x" if only feature x tells a target from another, or else ""."""
    for sibling in (target, *_siblings(target, targets)):
        if extra := _extra_features(sibling, targets):
            return f", {'with' if sibling is target else 'without'} {quote}{extra[0]}{quote}"
    return ""


def _siblings(target: Target, targets: Sequence[Target]) -> list[Target]:
    return [other for other in targets if (other.name, other.when) == (target.name, target.when)]


def _extra_features(target: Target, targets: Sequence[Target]) -> list[str]:
    siblings = _siblings(target, targets)
    return [f.name for f in target.features if not all(f in sibling.features for sibling in siblings)]


def learnable_targets(dataset: Dataset) -> LearnableTargets:
    """Return the targets that the rows can teach. Refuse a dataset that is too large or teaches none."""
    task = dataset.task
    if len(dataset) > MOST_ROWS:
        raise InvalidInputError(f"The table has {len(dataset):,} rows; training takes at most {MOST_ROWS:,}.")
    given = {name for name, values in dataset.measured.items() if not np.isnan(values).all()}
    if not given:
        names = measured_names(task)
        raise InvalidInputError(
            "There is nothing to learn: no row has a measurement. "
            f"Give it in a column named {' or '.join(names)}, "
            f"or name your own with --columns '{names[0]}=HEADER'."
        )
    targets, skipped = [], list(_unlearned_labels(dataset))
    for target in task.targets:
        if target.name in given and len(data := dataset.for_target(target)):
            if fault := _fault(target, data):
                skipped.append(f"Cannot learn {title(task, target)}: {fault}")
            else:
                targets.append(target)
    if not targets:
        raise InvalidInputError(" ".join(skipped) or _needs(task, given))
    return LearnableTargets(targets, skipped)


def _unlearned_labels(dataset: Dataset) -> Iterator[str]:
    """Yield a sentence for each label in the table for which the task learns nothing, such as a lake."""
    task = dataset.task
    for choice in task.inputs:
        learned = {target.when.get(choice.name) for target in task.targets}
        if isinstance(choice, Choice) and None not in learned:
            usable = " or ".join(label for label in choice.labels if label in learned)
            for label in choice.labels:
                if label not in learned and (count := choice.rows(dataset.columns, label).sum()):
                    yield (
                        f"Cannot learn from the {count} rows where {choice.name} is {label}: "
                        f"a model learns only where it is {usable}."
                    )


def _needs(task: Task, given: set[str]) -> str:
    optional = [field.name for field in task.inputs if not field.required]
    return (
        f"No row has all the inputs from which {' or '.join(sorted(given))} is learned. "
        f"Fill in those that it depends on, among: {', '.join(optional)}."
    )


def _fault(target: Target, data: Dataset) -> str | None:
    """Return the reason why these rows cannot teach the target, or None if they can."""
    measured, groups = data.measured[target.name], len(set(data.groups))
    if len(data) < FEWEST_ROWS:
        return f"too few rows measure it ({len(data)}); at least {FEWEST_ROWS} are needed."
    if not varies(measured):
        value = target.classes[int(measured[0])] if target.classes else f"{measured[0]:.12g}"
        return f"it is constant, {value} in every row."
    if not varies(data.features(target)).any():
        return "every row has the same inputs."
    if groups < FEWEST_GROUPS:
        found = "a single group" if groups == 1 else f"only {groups} groups"
        return (
            f"its rows form {found} (by {data.grouping}). Validation holds out whole groups, "
            f"so at least {FEWEST_GROUPS} are needed."
        )
    with np.errstate(all="ignore"):
        finite = np.isfinite(data.learned(target))
    if not finite.all():
        return f"it is learned on logarithms, and {(~finite).sum()} of its rows hold a zero."
    return None
