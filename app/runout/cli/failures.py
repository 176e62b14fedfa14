"""Turns an expected failure into a message and an exit code."""

from collections.abc import Callable
from functools import wraps
from typing import NoReturn, ParamSpec

import typer

from runout.core.errors import RunoutError

Arguments = ParamSpec("Arguments")


def explained(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """The command, without a traceback for a failure that names its own cause."""

    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except RunoutError as error:
            _fail(str(error))
        except ModuleNotFoundError as error:
            _fail(
                f"This command needs {error.name}, which is not installed. The Docker image only serves: "
                "make models where Runout was installed with make or pip, and copy them in."
            )
        except BrokenPipeError:
            raise
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))

    return run


def _fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
