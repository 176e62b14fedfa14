"""The catalog of this installation."""

from importlib.resources import files
from pathlib import Path

from runout.core.catalog import Catalog
from runout.hazards import all_tasks
from runout.settings import Settings

BUNDLED_MODELS = Path(str(files("runout_models")))


def open_catalog(settings: Settings) -> Catalog:
    """Every task, with the bundled models and the user's own."""
    return Catalog(all_tasks(), [BUNDLED_MODELS, settings.models_dir], settings.default_models)
