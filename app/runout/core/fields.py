"""The inputs and outputs that a task declares, and the arrays that hold their values.

A name means the same thing in every task. Every column is a float64 array with one entry for each row. NaN
means "not given", and a choice or a class is stored as the position of its label. Only the edges (JSON,
tables) see text.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Columns = dict[str, Array]

GRAVITY = 9.81  # m/s2
DIMENSIONLESS = "1"

# True if a mask has any row. `Mask.any` takes several times as long, dozens of times in each request.
some: Callable[[Mask], int | np.intp] = np.count_nonzero


@dataclass(slots=True)
class Band:
    """Values with the bounds of their interval. The bounds are NaN where none is known."""

    value: Array
    low: Array
    high: Array

    @staticmethod
    def of(stack: Array) -> "Band":
        """Return the band in the first three rows of an array. Unpacking them would take twice as long."""
        return Band(stack[0], stack[1], stack[2])

    def through(self, rising: Callable[[Array], Array]) -> "Band":
        """Return the band of `rising(x)`, for a function that never falls as x rises."""
        return Band.of(rising(np.array([self.value, self.low, self.high])))


def with_unit(number: float, unit: str) -> str:
    """Format a number and its unit for a message."""
    return f"{number:.12g}" if unit == DIMENSIONLESS else f"{number:.12g} {unit}"


@dataclass(frozen=True)
class Number:
    """A numeric input.

    Its limits are physical: what lies beyond them is a mistake and is refused. What a model has seen
    is narrower, and belongs to the model. `aliases` are other headers that mean this column.
    An `expected` one is not required, but an answer without it is incomplete, and training needs it.
    """

    name: str
    unit: str
    meaning: str
    _: KW_ONLY
    example: float | None
    minimum: float = 0.0
    maximum: float
    minimum_allowed: bool = False
    required: bool = True
    expected: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value allowed."""
        least = self.minimum if self.minimum_allowed else float(np.nextafter(self.minimum, np.inf))
        return least, self.maximum

    @property
    def limits(self) -> str:
        """The allowed values, in words."""
        side = "at least" if self.minimum_allowed else "above"
        return f"{side} {self.minimum:.12g} and at most {with_unit(self.maximum, self.unit)}"


@dataclass(frozen=True)
class Choice:
    """An input that is one of a few labels."""

    name: str
    labels: tuple[str, ...]
    meaning: str
    _: KW_ONLY
    example: str | None
    required: bool = True
    aliases: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        """The first and the last code."""
        return 0.0, len(self.labels) - 1.0

    @property
    def limits(self) -> str:
        """The allowed values, in words."""
        return f"one of {', '.join(self.labels)}"

    def code(self, label: str) -> float:
        """Return the number that stands for a label in a column."""
        return float(self.labels.index(label))

    def rows(self, columns: Columns, label: str) -> Mask:
        """Return a mask of the rows that chose this label."""
        chosen: Mask = columns[self.name] == self._codes[label]
        return chosen

    @cached_property
    def _codes(self) -> dict[str, Array]:
        """The codes as arrays, since converting a number costs as much as comparing a short column."""
        return {label: np.array(self.code(label)) for label in self.labels}


@dataclass(frozen=True)
class Quantity:
    """A numeric output, never negative. With `interval` it brings `<name>_low` and `<name>_high`.

    An `optional` one is null where an optional input is missing or the model does not give it.
    With `time_to`, it is the time to reach the place that this input names, and null if it is never reached.
    `compute` gives it from earlier outputs, so that it follows them when a model's error is sampled.
    `worst` is its value in a sampled case that is possible, but that the model cannot answer.
    With `is_probability`, it lies between 0 and 1, and the console prints it as a percentage.
    """

    name: str
    unit: str
    meaning: str
    _: KW_ONLY
    interval: bool = True
    optional: bool = False
    time_to: str | None = None
    compute: Callable[[Columns], Array] | None = None
    worst: float | None = None
    is_probability: bool = False

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The keys that it fills in an answer."""
        return (self.name, f"{self.name}_low", f"{self.name}_high") if self.interval else (self.name,)

    @property
    def meanings(self) -> dict[str, str]:
        """The description of each of its columns, by name."""
        meanings = (self.meaning, f"Lower bound of {self.name}.", f"Upper bound of {self.name}.")
        return dict(zip(self.columns, meanings, strict=False))


@dataclass(frozen=True)
class Category:
    """An output that is one of a few labels, in rising order where they have one.

    `classify` gives its codes from the inputs and the other outputs, so that it follows them when a model's
    error is sampled. `probabilities` names the outputs that hold each label's probability, in the order of
    the labels, if the task gives them. `sentences` say each label to a reader, and name what it was judged
    against: `{name}` stands for the value of that input or output, with its unit.
    """

    name: str
    labels: tuple[str, ...]
    meaning: str
    _: KW_ONLY
    optional: bool = False
    classify: Callable[[Columns], Array] | None = None
    probabilities: tuple[str, ...] = ()
    sentences: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys that it fills in an answer."""
        return (self.name,)


Input = Number | Choice
Output = Quantity | Category

# Every task takes these three. The id is text, so it travels beside the columns, not among them.
SITE_ID = "site_id"
SITE_ID_MAX_LENGTH = 200
LATITUDE = Number(
    "latitude",
    "deg",
    "Latitude of the site (WGS84).",
    example=None,
    minimum=-90,
    maximum=90,
    minimum_allowed=True,
    required=False,
    aliases=("lat",),
)
LONGITUDE = Number(
    "longitude",
    "deg",
    "Longitude of the site (WGS84).",
    example=None,
    minimum=-180,
    maximum=180,
    minimum_allowed=True,
    required=False,
    aliases=("lon", "lng", "long"),
)
