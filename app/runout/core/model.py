"""What every model is asked and gives, and the models that are published equations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from runout.core.arrays import Array, Band, Columns
from runout.core.calibration import Level
from runout.core.findings import Findings
from runout.core.ranges import Range

if TYPE_CHECKING:
    from runout.core.catalog import Catalog


class Evidence(StrEnum):
    """What stands behind a model's answers."""

    MEASURED = "measured"
    PUBLISHED = "published"
    SIMULATED = "simulated"
    EXPERT_INDEX = "expert_index"

    @property
    def meaning(self) -> str:
        """The same in plain words."""
        return _EVIDENCE_MEANINGS[self]


_EVIDENCE_MEANINGS = {
    Evidence.MEASURED: "Trained and validated on real measurements.",
    Evidence.PUBLISHED: "A published equation with its published coefficients.",
    Evidence.SIMULATED: "Trained on simulated data; its scores say nothing about the field.",
    Evidence.EXPERT_INDEX: "A weighted score; no accuracy is claimed.",
}


@dataclass(frozen=True, slots=True)
class Query:
    """Rows on their way through a model: inputs and derived numbers, and where to note doubts.

    `level` may differ from row to row, which is how a model's own error is sampled. `catalog` is
    where `asking.ask` finds other tasks.
    """

    columns: Columns
    level: Level
    findings: Findings
    catalog: "Catalog | None" = None


# Outputs by name. One that is left out is null, and a bare array has null bounds.
Outputs = Mapping[str, Array | Band]


@dataclass(frozen=True)
class Domain:
    """The ranges in which a model has evidence, for rows that made the choices in `when`."""

    when: Mapping[str, str]
    ranges: tuple[Range, ...]


class Model(Protocol):
    """Answers one task."""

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
    def catalog(self) -> "Catalog | None": ...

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
    catalog: "Catalog | None" = field(default=None, compare=False, repr=False)

    @property
    def card(self) -> str:
        """Its description, in Markdown."""
        evidence = f"Evidence: `{self.evidence}`. {self.evidence.meaning}"
        return f"# {self.name}\n\n{self.summary}\n\n{evidence}\n\n{self.notes.strip()}\n"

    def answer(self, query: Query, /) -> Outputs:
        return self.formula(query)
