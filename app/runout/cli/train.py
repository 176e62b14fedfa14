"""The commands that make models: `runout train`, `runout index` and `runout rebuild`.

Each imports the training code only when it runs, so that the other commands start quickly.
"""

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runout.cli import common
from runout.core.errors import InvalidInputError
from runout.core.fields import SITE_ID
from runout.core.model import Evidence

if TYPE_CHECKING:
    from runout.core.task import Task
    from runout.learn.table import TrainingTable

# More than the libraries make as they load. By default they are scanned over and over.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def train(
    task: Annotated[str, typer.Argument(help="See: runout tasks")],
    name: Annotated[str, typer.Option(help="The model's name, as in ?model=NAME.")],
    data: Annotated[
        Path | None,
        typer.Argument(help="A table of the inputs and what was measured, or a folder of seismic records."),
    ] = None,
    from_record: Annotated[
        bool, typer.Option("--from-record", help="Train on the database's observations, in place of DATA.")
    ] = False,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="power-law, linear, svr, gwo-svr, igwo-svr, mep, ann or forest; for classes dbn, linear, "
            "ann, rbf or forest. May be repeated. By default every suitable one is tried briefly."
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Rows that share it are held out together. For the record: site_id (default) or day.",
        ),
    ] = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="The rows are simulated; every answer will say so.")
    ] = False,
    start_from: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="What dbn continues: the bundled one, one of yours, or scratch."),
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out faulty rows, and say so in the card.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For the folds and the searches.")] = 0,
    set_: common.Fixed = None,
    encoding: common.Encoding = None,
    sheet: common.Sheet = None,
    columns: common.Columns = None,
    decimal: common.DecimalMark = None,
    launches: Annotated[
        Path | None,
        typer.Option(help="Each impact's block, time, mass and speed.", rich_help_panel=common.PANEL),
    ] = None,
    stations: common.Stations = None,
    sensitivity: common.Sensitivity = None,
    rate_hz: common.Rate = None,
    max_lag: Annotated[
        float | None,
        typer.Option(
            min=0.5,
            max=3600,
            help="Seconds by which the clocks may differ (30).",
            rich_help_panel=common.PANEL,
        ),
    ] = None,
) -> None:
    """Train a model on your own data, and compare it with the bundled ones."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from runout.cli.train_output import bundled_catalog, run_training
    from runout.hazards.recipes import workflow_of
    from runout.learn.comparison import TrainingPlan
    from runout.learn.train import Campaign
    from runout.learn.workers import workers

    with workers():
        # Polars starts threads as it loads, so it comes after the workers.
        from runout.learn.table import read_training_table

        declared = bundled_catalog().task(task)
        options = common.read_options(set_, encoding, sheet, columns, decimal)
        plan = TrainingPlan(
            name=name,
            source="",
            methods=[each.strip().lower() for given in method or () for each in given.split(",")],
            evidence=Evidence.SIMULATED if simulated else Evidence.MEASURED,
            seed=seed,
        )
        workflow = workflow_of(declared)
        if from_record:
            if data or any(
                (set_, encoding, sheet, columns, decimal, launches, stations, sensitivity, rate_hz, max_lag)
            ):
                raise InvalidInputError(
                    "--from-record reads no file, so it takes neither DATA nor its options."
                )
            read = _read_record(declared, group or SITE_ID)
            dataset = read.dataset
            plan = replace(plan, source=f"{len(dataset):,} recorded observations.", notes=read.notes)
        elif data is None:
            raise InvalidInputError("Name a table or a folder to train on, or give --from-record.")
        elif not data.is_dir():
            if launches or stations or sensitivity or rate_hz or max_lag:
                raise InvalidInputError(
                    f"The options for seismic records need a folder of them, not {data.name}."
                )
            read = read_training_table(declared, data, options, group, skip_bad_rows)
            dataset = read.dataset
            plan = replace(plan, source=f"{len(dataset):,} rows of `{data.name}`.", notes=read.notes)
        elif workflow:
            if group or skip_bad_rows:
                raise InvalidInputError(
                    "--group and --skip-bad-rows are for a table. A folder's launches are grouped by block."
                )
            campaign = Campaign(
                folder=data,
                launches=launches,
                stations=stations,
                sensitivity=sensitivity,
                rate_hz=rate_hz,
                most_lag_s=max_lag,
                options=options,
            )
            dataset, plan = workflow.read(campaign, plan)
        else:
            raise InvalidInputError(f"{data} is a folder, but {task} is trained from a table.")
        run_training(dataset, workflow.adapt(dataset, plan) if workflow else plan, start_from)


def _read_record(task: "Task", group: str) -> "TrainingTable":
    """Read a task's observations from the database, grouped by their site or their day."""
    import asyncio

    import numpy as np

    from runout.learn.dataset import own_targets
    from runout.learn.table import recorded_table
    from runout.service.app import open_store
    from runout.service.skill import Observed, read_observed
    from runout.settings import load_settings
    from runout.sites.indexer import Indexer
    from runout.store.record import Period

    own_targets(task)
    if group not in (SITE_ID, "day"):
        raise InvalidInputError(f"With --from-record, --group is {SITE_ID} or day.")

    async def read() -> Observed:
        async with open_store(load_settings()) as store:
            return await read_observed(Indexer(store), task, Period())

    observed = asyncio.run(read())
    if group == "day":
        return recorded_table(task, observed.inputs, observed.measured, np.array(observed.days, str), "day")
    # Rows that name no site are held out together if their inputs are the same.
    inputs = np.column_stack(list(observed.inputs.values()))
    sites = [site or row.tobytes().hex() for site, row in zip(observed.sites, inputs, strict=True)]
    groups = np.unique(np.array(sites, object), return_inverse=True)[1]
    return recorded_table(task, observed.inputs, observed.measured, groups, "site")


def index(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="Your weights and limits, as TOML.")
    ],
    name: Annotated[str, typer.Option(help="What to call the model.")],
) -> None:
    """Make a risk-grade model from your own weights and limits (see examples/risk-index.toml)."""
    from runout.cli.train_output import bundled_models
    from runout.hazards.risk.training.index import index_model, read_index
    from runout.learn.bundle import install_model
    from runout.settings import load_settings

    trained = index_model(read_index(file), name, file.name)
    task = trained.task
    reserved = [model.name for model in bundled_models(task)]
    with install_model(load_settings().models_dir, task.name, name, reserved) as slot:
        model = trained.write(slot.draft)
    typer.echo(f"Wrote {slot.folder}, version {model.manifest.version}. Check its table in card.md.")
    typer.echo(f"Within seconds, a running server answers with it at /v1/predict/{task.name}?model={name}")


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
    from runout.hazards import BUNDLED_MODELS
    from runout.hazards.recipes import all_recipes

    recipes = [r for r in all_recipes() if task in (None, r.task.name) and name in (None, r.name)]
    if not recipes:
        known = ", ".join(f"{recipe.task.name}/{recipe.name}" for recipe in all_recipes())
        raise NotFoundError(f"No bundled model matches. They are: {known}.")
    for recipe in recipes:
        typer.echo(f"{recipe.task.name}/{recipe.name} ... ", nl=False)
        model = recipe.train(data).write((output or BUNDLED_MODELS) / recipe.task.name / recipe.name)
        typer.echo(f"version {model.manifest.version}")
