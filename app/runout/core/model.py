"""The interface that every model has, and the models that are equations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import numpy as np

from runout.core.fields import Array, Band, Columns, Indices, Mask
from runout.core.findings import Findings
from runout.core.ranges import Range

# The probability that the truth lies between the bounds: one for all rows, or one for each.
Level = float | Array
DEFAULT_LEVEL = 0.9


class Evidence(StrEnum):
    """What stands behind a model's answers."""

    MEASURED = "measured"
    PUBLISHED = "published"
    SIMULATED = "simulated"
    EXPERT_INDEX = "expert_index"

    @property
    def meaning(self) -> str:
        """A sentence that explains this kind of evidence to users."""
        return _EVIDENCE_MEANINGS[self]


_EVIDENCE_MEANINGS = {
    Evidence.MEASURED: "Trained and validated on real measurements.",
    Evidence.PUBLISHED: "A published equation with its published coefficients.",
    Evidence.SIMULATED: "Trained on simulated data; its scores say nothing about the field.",
    Evidence.EXPERT_INDEX: "A weighted score; no accuracy is claimed.",
}


@dataclass(frozen=True, slots=True)
class Query:
    """The rows that a model is asked: their inputs and derived numbers, and the findings to add to.

    `level` may differ from row to row, which is how a model's own error is sampled. `catalog` is
    where `ask` finds other tasks.
    """

    columns: Columns
    level: Level
    findings: Findings
    catalog: "OtherTasks | None" = None

    def level_of(self, rows: Indices) -> Level:
        """Return the level of some rows."""
        return self.level[rows] if isinstance(self.level, np.ndarray) else self.level

    def take(self, rows: Indices) -> "Query":
        """Return a query of copies of some rows. `Findings.merge` brings back what is found about them."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Query(columns, self.level_of(rows), self.findings.take(rows), self.catalog)

    def ask(
        self, task: str, inputs: Columns, rows: Mask | bool = True, model: str | None = None
    ) -> "Outputs":
        """Return another task's outputs for `rows`, from its default model or the one named.

        The outputs are null at the other rows. That task's errors, warnings and range flags become those
        of the asking rows. There are no outputs if the asking model is in no catalog, as during its training.
        """
        return self.catalog.answer_for(self, task, inputs, rows, model) if self.catalog else {}


# Outputs by name. One that is left out is null, and a bare array has null bounds.
Outputs = Mapping[str, Array | Band]


@dataclass(frozen=True)
class Domain:
    """The ranges in which a model has evidence, for rows that made the choices in `when`."""

    when: Mapping[str, str]
    ranges: tuple[Range, ...]


class OtherTasks(Protocol):
    """What a model may ask of the catalog that holds it."""

    def answer_for(
        self, query: Query, task_name: str, inputs: Columns, rows: Mask | bool, model: str | None
    ) -> Outputs: ...
    def domains_of(self, task_name: str, model: str | None) -> tuple[Domain, ...]: ...


class Model(Protocol):
    """A way to answer one task: either an `Equation` or a `LearnedModel`."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def summary(self) -> str: ...
    @property
    def card(self) -> str: ...
    @property
    def domains(self) -> tuple[Domain, ...]: ...
    @property
    def catalog(self) -> OtherTasks | None: ...

    def answer(self, query: Query, /) -> Outputs: ...


@dataclass(frozen=True)
class Equation:
    """A model that is a formula. `formula` flags its own ranges; `domains` only shows them to users."""

    name: str
    summary: str
    notes: str
    formula: Callable[[Query], Outputs]
    domains: tuple[Domain, ...] = ()
    evidence: Evidence = Evidence.PUBLISHED
    version: str = "1"
    catalog: OtherTasks | None = field(default=None, compare=False, repr=False)

    @property
    def card(self) -> str:
        """The model card, in Markdown."""
        evidence = f"Evidence: `{self.evidence}`. {self.evidence.meaning}"
        return f"# {self.name}\n\n{self.summary}\n\n{evidence}\n\n{self.notes.strip()}\n"

    def answer(self, query: Query, /) -> Outputs:
        """Return the formula's outputs for the query's rows."""
        return self.formula(query)
