"""The rows that a model learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.core.arrays import Array, Columns, Mask
from runout.core.errors import InvalidInputError
from runout.core.findings import Findings, notices_by_row
from runout.core.scoring import prepare
from runout.core.target import Target, feature_matrix
from runout.core.task import Task
from runout.learn.validation import Problem


@dataclass(frozen=True)
class Dataset:
    """Inputs and derived numbers, what was measured (NaN where it was not), and each row's group.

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
        """Take inputs through the same validation and derivation as a request."""
        findings = Findings(len(groups))
        columns = prepare(task, inputs, findings)
        if faults := notices_by_row(findings.errors):
            row = min(faults)
            raise InvalidInputError(f"Training row {row + 1}: {InvalidInputError.of(*faults[row])}")
        return cls(task, columns, measured, groups, grouping)

    def __len__(self) -> int:
        return len(self.groups)

    def where(self, rows: Mask) -> "Dataset":
        """Only these rows."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        measured = {name: values[rows] for name, values in self.measured.items()}
        return Dataset(self.task, columns, measured, self.groups[rows], self.grouping)

    def for_target(self, target: Target) -> "Dataset":
        """Only the rows that suit a target and measured it."""
        # A zero, such as a dry day's rain, has no logarithm to learn from.
        with np.errstate(divide="ignore"):
            features = self.features(target)
        suited = self.task.suits(target, self.columns, features) & np.isfinite(features).all(axis=1)
        return self.where(suited & ~np.isnan(self.measured[target.name]))

    def features(self, target: Target) -> Array:
        """The matrix that an estimator reads."""
        return feature_matrix(self.columns, target.features)

    def problem(self, target: Target) -> Problem:
        """These rows as an estimator meets them."""
        return Problem(self.features(target), self.learned(target), self.groups, len(target.classes))

    def learned(self, target: Target) -> Array:
        """What an estimator is fitted to."""
        return target.to_learned(self.measured[target.name], self.columns)
