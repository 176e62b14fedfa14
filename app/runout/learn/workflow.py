"""What a hazard adds to `runout train` for one of its tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from runout.core.task import Task
from runout.learn.dataset import Dataset
from runout.learn.study import Plan
from runout.tables.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """A folder of seismic records, and what the user says of it. A table left out is looked for there."""

    folder: Path
    launches: Path | None = None
    stations: Path | None = None
    sensitivity: float | None = None
    rate_hz: float | None = None
    most_lag_s: float | None = None
    options: ReadOptions


@dataclass(frozen=True)
class Workflow:
    """A task's own way to be trained.

    Attributes:
        read: Makes a campaign's rows, and notes in the plan what came of that.
        adapt: Adds the task's own methods, scores and facts to a plan, whether its rows are a table's or not.
    """

    task: Task
    read: Callable[[Campaign, Plan], tuple[Dataset, Plan]]
    adapt: Callable[[Dataset, Plan], Plan]
