"""Lets a task be asked along a surveyed line of ground."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from runout.core.arrays import Array
from runout.core.fields import Number
from runout.core.model import Model, Outputs, Query

if TYPE_CHECKING:
    from runout.core.task import Task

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
    """At least two points, in order of strictly rising distance."""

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
    """

    whole: "Task"
    points: "Task"
    example: tuple[tuple[float, float], ...]
    trace: Callable[[Query, Model, Ground], Traced]
