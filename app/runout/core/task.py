"""A task is a typed question, declared once. Schemas, templates, forms and validation all come from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from runout.core.fields import LATITUDE, LONGITUDE, Array, Choice, Columns, Input, Mask, Number, Output
from runout.core.findings import Findings
from runout.core.model import Equation, Model, Outputs, Query
from runout.core.signals import FeatureExtractor
from runout.core.target import Target

Value = float | str | None
# Its second argument is a `LearnedModel`. That class is built from a task, so it cannot be named here.
Conclude = Callable[[Query, Any], Outputs]

# The inputs that place a point of a profile.
DISTANCE = Number(
    "distance_m",
    "m",
    "Horizontal distance along the survey, rising from each point to the next.",
    example=0,
    maximum=1e7,
    minimum_allowed=True,
    aliases=("x", "chainage", "station", "horizontal_distance"),
)
ELEVATION = Number(
    "elevation_m",
    "m",
    "Height of the ground, above any datum.",
    example=0,
    minimum=-12_000,
    maximum=10_000,
    minimum_allowed=True,
    aliases=("z", "elev", "altitude", "height"),
)


class Ground(NamedTuple):
    """A surveyed line of at least two points, in metres, in order of strictly rising distance."""

    distance: Array
    elevation: Array


class Traced(NamedTuple):
    """Outputs with one row for the whole profile, and outputs with a row for each of its points."""

    whole: Outputs
    points: Outputs


@dataclass(frozen=True, kw_only=True)
class Profile:
    """How a task is asked along the ground. The task's own models answer.

    Attributes:
        whole: Declares what is given once, and what is said of the whole profile.
        points: Declares `DISTANCE` and `ELEVATION`, and what is said at each point.
        example: The distances and elevations that go with the example of `whole`.
        trace: Answers a query of one row. It raises `InvalidInputError` if the ground contradicts it.
        stop: The output of `whole` that gives the distance at which the motion ends.
    """

    whole: "Task"
    points: "Task"
    example: tuple[tuple[float, float], ...]
    stop: str
    trace: Callable[[Query, Model, Ground], Traced]


@dataclass(frozen=True)
class FromTerrain:
    """The inputs of a task that are measures of a basin, and the coarsest grid that gives them truly."""

    inputs: tuple[str, ...]
    max_cell_m: float = np.inf


@dataclass(frozen=True)
class Trend:
    """A promise of physics: more of `input` never gives less of `output` (or, if `falls`, never more).

    `slack` is the share by which a model may break it, for wiggles within its data's own scatter.
    """

    input: str
    output: str
    falls: bool = False
    slack: float = 0.0


@dataclass(frozen=True)
class Delegation:
    """Lets a task answer through every model of the task `delegate`, users' own too, under the same names.

    `formula` answers a query through the delegate's model of a given name. `notes` are for each one's card.
    """

    delegate: str
    formula: Callable[[Query, str], Outputs]
    notes: str

    def adapt(self, model: Model) -> Equation:
        """Wrap one of the delegate's models as a model of the delegating task."""
        return Equation(
            model.name,
            model.summary,
            f"Answers through the model `{model.name}` of `{self.delegate}`, whose card applies.\n"
            + self.notes,
            lambda query: self.formula(query, model.name),
            model.domains,
            model.evidence,
            model.version,
            model.catalog,
        )


def _derive_nothing(columns: Columns, findings: Findings) -> Columns:
    return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """A question that models answer.

    Attributes:
        headline: The amount that users ask this task for; more of it is worse. Where that output needs an
            optional input, others follow it in order of preference.
        verdict: The class that users act on, with its labels from the mildest to the worst.
        laboratory: Whether it describes a laboratory's experiment, and not a site in the field.
        revision: Counts the changes to the code that shapes its answers, its equations included. It is part
            of every model's version, so raise it with any change that can move an answer.
        asks: The tasks whose default models contribute to its answers.
        derive: Gives the numbers that models and range checks read beside the inputs, and refuses rows
            whose inputs contradict each other.
        targets: What a model can learn, in order of preference.
        conclude: Turns a learned model's estimates into the outputs.
        exponents: About which power of an input or derived number its learned amounts go as. It limits
            how their bounds widen outside that number's range.
        default_model: None if no model is safe to use unasked.
        delegation: Lets it answer through another task's models. Its default then follows that task's.
        extractor: Lets it be asked with a seismogram.
        profile: Lets it be asked along a surveyed line of ground, or one that is traced on a terrain model.
        terrain: Lets it be asked with a terrain model, on which its basins are measured.
    """

    name: str
    title: str
    summary: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    default_model: str | None
    headline: tuple[str, ...] = ()
    verdict: str | None = None
    laboratory: bool = False
    revision: int = 1
    asks: tuple[str, ...] = ()
    derive: Callable[[Columns, Findings], Columns] = _derive_nothing
    targets: tuple[Target, ...] = ()
    conclude: Conclude | None = None
    equations: tuple[Equation, ...] = ()
    trends: tuple[Trend, ...] = ()
    exponents: Mapping[str, float] = field(default_factory=dict)
    delegation: Delegation | None = None
    extractor: FeatureExtractor | None = None
    profile: Profile | None = None
    terrain: FromTerrain | None = None

    @cached_property
    def fields(self) -> dict[str, Input]:
        """Its inputs by name, and the position that every task takes."""
        return {field.name: field for field in (*self.inputs, LATITUDE, LONGITUDE)}

    def version_of(self, model_version: str) -> str:
        """Return the version under which a model answers this task: its own, then the task's revision."""
        return f"{model_version}.{self.revision}"

    @cached_property
    def output_columns(self) -> tuple[str, ...]:
        """Every key of an answer's outputs, in order."""
        return tuple(column for output in self.outputs for column in output.columns)

    @cached_property
    def example(self) -> dict[str, Value]:
        """The inputs of an example request."""
        return {field.name: field.example for field in self.inputs if field.example is not None}

    @cached_property
    def _codes(self) -> dict[str, dict[Value, float]]:
        choices = (field for field in self.inputs if isinstance(field, Choice))
        return {choice.name: {label: choice.code(label) for label in choice.labels} for choice in choices}

    def columns_of(self, *rows: Mapping[str, Value]) -> Columns:
        """Convert rows of numbers and valid labels to a column for each field, with NaN where not given."""
        codes = self._codes
        cells = [
            [codes[name].get(row.get(name)) for row in rows]
            if name in codes
            else [row.get(name) for row in rows]
            for name in self.fields
        ]
        matrix: Array = np.array(cells, dtype=np.float64)
        return dict(zip(self.fields, matrix, strict=True))

    def suits(self, target: Target, columns: Columns, features: Array) -> Mask:
        """Return a mask of the rows that a target applies to, given their matrix of its features."""
        return np.logical_and(self.chose(target.when, columns), ~np.isnan(features).any(axis=1))

    def chose(self, labels: Mapping[str, str], columns: Columns) -> Mask:
        """Return a mask of the rows that made all these choices."""
        made = [columns[name] == self._codes[name][label] for name, label in labels.items()]
        return reduce(and_, made) if made else np.ones(len(next(iter(columns.values()))), dtype=np.bool_)
