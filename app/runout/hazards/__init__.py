"""The hazards. Each folder has a `tasks` module with `TASKS`.

It may also have a `TITLE`, under which its tasks are listed, and `training` with `RECIPES`.
"""

import importlib
import pkgutil
from functools import cache
from importlib.resources import files
from pathlib import Path

from runout.core.task import Task

BUNDLED_MODELS = Path(str(files("runout_models")))


def hazard_packages() -> list[str]:
    """Return the import name of every hazard's folder."""
    return [module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.") if module.ispkg]


@cache
def all_tasks() -> tuple[Task, ...]:
    """Return every task of every hazard."""
    return tuple(
        task for name in hazard_packages() for task in importlib.import_module(f"{name}.tasks").TASKS
    )


@cache
def hazard_titles() -> dict[str, str]:
    """Return the title of each task's hazard, by the task's name."""
    return {
        task.name: getattr(importlib.import_module(name), "TITLE", task.title)
        for name in hazard_packages()
        for task in importlib.import_module(f"{name}.tasks").TASKS
    }
