"""`runout train`."""

from pathlib import Path
from typing import Annotated

import typer

from runout.cli import table_options as table
from runout.core.errors import InvalidInputError
from runout.core.model import Evidence


def train(
    task: Annotated[str, typer.Argument(help="See: runout tasks")],
    data: Annotated[
        Path, typer.Argument(help="A CSV, xlsx or JSON table: the inputs, and what was measured.")
    ],
    name: Annotated[str, typer.Option(help="The model's name, as in ?model=NAME.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="power-law, linear, svr, gwo-svr, igwo-svr, mep, ann or forest; for classes dbn, linear, "
            "ann, rbf or forest. May be repeated. By default every suitable one is tried briefly."
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rows that share it are held out together.")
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
    set_: table.Fixed = None,
    encoding: table.Encoding = None,
    sheet: table.Sheet = None,
    columns: table.Columns = None,
    decimal: table.DecimalMark = None,
) -> None:
    """Train a model on your own data, and compare it with the bundled ones."""
    from runout.cli.training_run import bundled_catalog, run_training
    from runout.learn.study import Plan
    from runout.learn.table import read_training_table

    declared = bundled_catalog().task(task)
    if data.is_dir():
        raise InvalidInputError(f"{data} is a folder, but {task} is trained from a table.")
    options = table.read_options(set_, encoding, sheet, columns, decimal)
    read = read_training_table(declared, data, options, group, skip_bad_rows)
    plan = Plan(
        name=name,
        source=f"{len(read.dataset):,} rows of `{data.name}`.",
        methods=[each.strip().lower() for given in method or () for each in given.split(",")],
        evidence=Evidence.SIMULATED if simulated else Evidence.MEASURED,
        notes=read.notes,
        seed=seed,
    )
    run_training(read.dataset, plan, start_from)
