"""`runout rebuild`."""

from pathlib import Path
from typing import Annotated

import typer


def rebuild(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The folder of training data.")],
    task: Annotated[str | None, typer.Option(help="Only this task's models.")] = None,
    name: Annotated[str | None, typer.Option(help="Only the models of this name.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here, not over the bundled models.")
    ] = None,
) -> None:
    """Train the bundled models again, with fixed seeds."""
    from runout.core.errors import NotFoundError
    from runout.hazards.recipes import all_recipes
    from runout.service.catalog import BUNDLED_MODELS

    recipes = [r for r in all_recipes() if task in (None, r.task.name) and name in (None, r.name)]
    if not recipes:
        known = ", ".join(f"{recipe.task.name}/{recipe.name}" for recipe in all_recipes())
        raise NotFoundError(f"No bundled model matches. They are: {known}.")
    for recipe in recipes:
        typer.echo(f"{recipe.task.name}/{recipe.name} ... ", nl=False)
        model = recipe.train(data).write((output or BUNDLED_MODELS) / recipe.task.name / recipe.name)
        typer.echo(f"version {model.manifest.version}")
