"""Finds the recipes of the bundled models."""

import importlib
import importlib.util

from runout.hazards import hazard_packages
from runout.learn.bundle import Recipe


def all_recipes() -> list[Recipe]:
    """Every recipe of every hazard."""
    modules = [name for package in hazard_packages() if importlib.util.find_spec(name := f"{package}.recipe")]
    return [recipe for name in modules for recipe in importlib.import_module(name).RECIPES]
