"""The `runout` command. Each command imports what it needs as it runs, so that `--help` is instant."""

import atexit
import gc
import os
from collections.abc import Callable
from typing import Annotated

import typer

# numpy reads this as it is imported. Its matrices here are small, and spare threads would spin on the cores
# that other work needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from runout.cli import admin, predict, serve, simulate, terrain, train
from runout.cli.common import explained

# Spares a last scan of every object that the libraries made, as the process ends.
atexit.register(gc.freeze)

app = typer.Typer(
    help="Landslide hazard predictions with honest intervals.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with its local variables could show the database's password.
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def _release(asked: Annotated[bool, typer.Option("--version", help="Print the release.")] = False) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"runout {version('runout')}")
        raise typer.Exit


_COMMANDS: tuple[Callable[..., None], ...] = (
    serve.serve,
    predict.predict,
    terrain.terrain,
    predict.tasks,
    train.train,
    train.index,
    train.rebuild,
    admin.prune,
)
for command in _COMMANDS:
    app.command()(explained(command))
app.add_typer(admin.keys, name="keys")
app.add_typer(simulate.app, name="simulate")
