"""The names and marks that the writers and the readers of the index of sites share."""

from datetime import timedelta
from typing import NamedTuple

from runout.core.fields import Category
from runout.core.task import Task
from runout.hazards import all_tasks

# A task and a scenario, which is empty except for a what-if.
Layer = tuple[str, str]

# A forecast for a whole day has the start of that day as its `valid_at`, and the end as its `valid_until`.
VALID_AT, VALID_UNTIL = "valid_at", "valid_until"
# How long a row with no time holds. The alert RunoutForecastsStopped waits as long for the next forecast.
NOW_LASTS = timedelta(hours=3)
# The columns of a table that hold shapes, and the type of geometry that each one's layer has.
SHAPES = {"outline": "MultiPolygon", "line": "MultiLineString"}
# The index holds a time as text, which sorts as the time does.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
# A forecast only repeats a site's position, so it places a site that nothing else has placed: on a what-if's
# layer, for example. Its `placed_by` is therefore prefixed, to sort before every request's id. So is that of
# a basin that its terrain refused.
BY_FORECAST, LOWEST_ID = "-", "0"
# Where a site is kept if a forecast names it and it has no position. This is off the globe.
NOWHERE = 181.0, 0.0


class Progress(NamedTuple):
    """How much of a table has been indexed.

    The parts before `part` are done, and hold `rows_before_part` rows. So are the first `rows_done` rows of
    the chunk that begins at `part`.
    """

    part: int
    rows_before_part: int
    rows_done: int


def declared_task(name: str) -> Task | None:
    """Return the task of this name, or None if this release has no such task."""
    return next((task for task in all_tasks() if task.name == name), None)


def class_outputs(task: Task | None) -> dict[str, tuple[str, ...]]:
    """Return the labels of each of a task's class outputs, by its name."""
    return {each.name: each.labels for each in (task.outputs if task else ()) if isinstance(each, Category)}
