"""What the commands share: their options, their error messages, and their input and output files."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated, NoReturn, ParamSpec

import typer

from runout.core.errors import InvalidInputError, RunoutError
from runout.seismic.options import RATE, SENSITIVITY, STATIONS_HELP, WINDOWS_HELP
from runout.tables.options import HELP, MEDIA_TYPES, Decimal, Format, ReadOptions, parse_columns

Arguments = ParamSpec("Arguments")

SOME_ROWS_FAILED = 3

# The options of every command that reads a table.
Fixed = Annotated[
    list[str] | None, typer.Option("--set", metavar="INPUT=VALUE", help="A value for every row.")
]
Encoding = Annotated[str | None, typer.Option(help=HELP["encoding"])]
Sheet = Annotated[str | None, typer.Option(help=HELP["sheet"])]
Columns = Annotated[list[str] | None, typer.Option(help=HELP["columns"])]
DecimalMark = Annotated[Decimal | None, typer.Option(help=HELP["decimal"])]

# The options of every command that reads seismograms.
PANEL = "Seismic records"
Sensitivity = Annotated[float | None, typer.Option(help=SENSITIVITY.meaning, rich_help_panel=PANEL)]
Rate = Annotated[float | None, typer.Option("--sampling-rate-hz", help=RATE.meaning, rich_help_panel=PANEL)]
Stations = Annotated[Path | None, typer.Option(help=STATIONS_HELP, rich_help_panel=PANEL)]
Windows = Annotated[Path | None, typer.Option(help=WINDOWS_HELP, rich_help_panel=PANEL)]
FeaturesOnly = Annotated[
    bool, typer.Option("--features-only", help="Only measure; no model is needed.", rich_help_panel=PANEL)
]


def read_options(
    pairs: Fixed,
    encoding: Encoding,
    sheet: Sheet,
    columns: Columns,
    decimal: DecimalMark,
    crs: str | None = None,
) -> ReadOptions:
    """Convert a command's table options into those of the table reader."""
    split = [pair.partition("=") for pair in pairs or ()]
    fixed = {name.strip(): value for name, equals, value in split if equals}
    if len(fixed) < len(split):
        raise InvalidInputError("Give each input once, as in --set setting=rainfall.")
    mapping = parse_columns(",".join(columns or ()))
    return ReadOptions(encoding=encoding, sheet=sheet, columns=mapping, decimal=decimal, crs=crs, fixed=fixed)


def check_request(level: float, output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse an impossible level, or an output file that is also an input."""
    if not 0 < level <= 0.999:
        raise InvalidInputError("--level must be above 0 and at most 0.999.")
    if output and output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs):
        raise InvalidInputError("The output would replace the input. Name another file.")


def format_of(output: Path | None) -> Format:
    """Return the format that a file's extension names, or CSV. Refuse the name of another kind of map."""
    suffix = output.suffix.lower() if output else ""
    if suffix in (".shp", ".kml", ".kmz", ".tif", ".tiff"):
        raise InvalidInputError(
            f"Runout does not write {suffix} files. For a map, name a .gpkg or a .geojson."
        )
    return next((format for format in MEDIA_TYPES if suffix == f".{format}"), "csv")


def explained(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Wrap a command so that an expected failure prints a message and exits with 1, with no traceback."""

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


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for `-`. A pipe is copied first, because the table reader must seek."""
    with sys.stdin.buffer if path == Path("-") else path.open("rb") as source:
        if source.seekable():
            yield source
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            yield copy


@contextmanager
def written(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield a file whose content goes to `path`, or to standard output for None, once the block succeeds.

    A failure therefore leaves an earlier file as it was.
    """
    if path and (path.is_file() or not path.exists()):
        path = path.resolve()
        if not path.parent.is_dir():
            raise InvalidInputError(f"There is no folder {path.parent}.")
        with TemporaryDirectory(prefix=".runout-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                yield file
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        return
    with TemporaryFile() as file, path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)
        stream.flush()
