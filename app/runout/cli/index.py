"""`runout index`."""

from pathlib import Path
from typing import Annotated

import typer


def index(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="Your weights and limits, as TOML.")
    ],
    name: Annotated[str, typer.Option(help="What to call the model.")],
) -> None:
    """Make a risk-grade model from your own weights and limits (see examples/risk-index.toml)."""
    from runout.cli.training_run import bundled_models
    from runout.hazards.risk.own_index import index_model, read_index
    from runout.learn.shelf import shelve
    from runout.settings import load_settings

    trained = index_model(read_index(file), name, file.name)
    task = trained.task
    reserved = [model.name for model in bundled_models(task)]
    with shelve(load_settings().models_dir, task.name, name, reserved) as slot:
        model = trained.write(slot.draft)
    typer.echo(f"Wrote {slot.folder}, version {model.manifest.version}. Check its table in card.md.")
    typer.echo(f"After a restart it answers at /v1/predict/{task.name}?model={name}")
