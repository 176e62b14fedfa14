"""Finds the recipes of the bundled models, and the workflows of tasks that have their own."""

import importlib
import importlib.util
from types import ModuleType

from runout.core.task import Task
from runout.hazards import hazard_packages
from runout.learn.bundle import Recipe
from runout.learn.train import Workflow


def all_recipes() -> list[Recipe]:
    """Return the recipe of every bundled model, from each hazard's `training.RECIPES`."""
    return [recipe for module in _recipe_modules(hazard_packages()) for recipe in module.RECIPES]


def workflow_of(task: Task) -> Workflow | None:
    """Return the task's entry in its hazard's `training.WORKFLOWS`, or None if it has none."""
    own = [name for name in hazard_packages() if task in importlib.import_module(f"{name}.tasks").TASKS]
    workflows = (workflow for module in _recipe_modules(own) for workflow in getattr(module, "WORKFLOWS", ()))
    return next((workflow for workflow in workflows if workflow.task is task), None)


def _recipe_modules(packages: list[str]) -> list[ModuleType]:
    names = (f"{package}.training" for package in packages)
    return [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
