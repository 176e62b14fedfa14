"""The hazards. Each folder has a `tasks` module with `TASKS`, and may have `training` with `RECIPES`."""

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
