"""`runout predict` on a seismic record.

`runout predict`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, NamedTuple

import typer

from runout.cli import common as seismic
from runout.cli import common as table
from runout.cli.common import opened, written
from runout.core.errors import InvalidInputError
from runout.core.model import DEFAULT_LEVEL
from runout.core.task import Task
from runout.seismic.options import RATE, SENSITIVITY
from runout.tables.options import HELP, MEDIA_TYPES, Format, ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from runout.core.model import Model
    from runout.service.batch import Batch


_STARTS_WITH_TIMES = re.compile(rb'(\xef\xbb\xbf)?(#.*\n)*"?(t\b|time|\s*\{)', re.IGNORECASE)


class Answer(NamedTuple):
    """What to answer, and where."""

    level: float
    format: Format
    features_only: bool
    destination: IO[bytes]


def is_record(task: Task, path: Path) -> bool:
    """Whether a file is a seismic record, and not a table of a task's inputs."""
    from runout.seismic.reader import is_binary_record

    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(8192)
    names_an_input = any(field.name.encode() in start for field in task.inputs if field.required)
    has_traces = b'"traces"' in start
    return is_binary_record(start) or bool(
        _STARTS_WITH_TIMES.match(start) and (has_traces or not names_an_input)
    )


def predict_record(
    task: Task,
    model: "Model | None",
    files: Sequence[Path],
    stations: Path | None,
    windows: Path | None,
    given: Mapping[str, float | None],
    options: ReadOptions,
    answer: Answer,
) -> int:
    """Write a row an event, and return how many failed."""
    from runout.seismic.segments import LOCAL_LIMITS, File
    from runout.service.waveforms import Submission, WaveformAnalysis
    from runout.tables.writers import write

    fixed = dict(options.fixed)
    site_id = fixed.pop("site_id", None)
    submission = Submission(
        files=map(File.of, files),
        stations=File.of(stations) if stations else None,
        windows=File.of(windows) if windows else None,
        given={n: _number(n, value) for n, value in (*fixed.items(), *given.items()) if value is not None},
        site_id=None if site_id is None else str(site_id),
        encoding=options.encoding,
        limits=LOCAL_LIMITS,
    )
    analysis = WaveformAnalysis(task, model, submission)
    layout, frame = analysis.table(answer.level, answer.format, answer.features_only)
    write(layout.format, layout, [frame], answer.destination)
    for message in (*(note.message for note in analysis.notes), *frame["error"].drop_nulls().unique()):
        typer.echo(message, err=True)
    typer.echo(f"Events in the record: {frame.height:,}.", err=True)
    return frame["error"].count()


def _number(name: str, value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InvalidInputError(f'{name}: "{value}" is not a number.') from None


SOME_ROWS_FAILED = 3


def predict(
    task: Annotated[str, typer.Argument(help="See: runout tasks")],
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A CSV, xlsx or (Geo)JSON table (- for standard input), or a seismic record's files."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    set_: table.Fixed = None,
    model: Annotated[str | None, typer.Option(help="Leave it out for the task's default.")] = None,
    level: Annotated[float, typer.Option(help="The probability of the interval.")] = DEFAULT_LEVEL,
    format: Annotated[Format | None, typer.Option(help="By default the output's extension, or csv.")] = None,
    encoding: table.Encoding = None,
    sheet: table.Sheet = None,
    columns: table.Columns = None,
    decimal: table.DecimalMark = None,
    crs: Annotated[str | None, typer.Option(help=HELP["crs"])] = None,
    sensitivity: seismic.Sensitivity = None,
    stations: seismic.Stations = None,
    windows: seismic.Windows = None,
    rate_hz: seismic.Rate = None,
    features_only: seismic.FeaturesOnly = False,
) -> None:
    """Score a table or a seismic record, with no server. Exits with 3 if some rows fail, and 1 if all do."""
    from runout.service.app import open_catalog
    from runout.service.batch import Batch
    from runout.settings import load_settings
    from runout.tables.writers import write

    if not 0 < level <= 0.999:
        raise InvalidInputError("--level must be above 0 and at most 0.999.")
    if (
        output
        and output.exists()
        and any(p and p.exists() and output.samefile(p) for p in (*files, stations, windows))
    ):
        raise InvalidInputError("The output would replace the input. Name another file.")
    format = format or _format_of(output)
    options = table.read_options(set_, encoding, sheet, columns, decimal, crs)
    catalog = open_catalog(load_settings())
    declared = catalog.task(task)
    given = {SENSITIVITY.name: sensitivity, RATE.name: rate_hz}
    said_of_record = stations or windows or features_only or any(v is not None for v in given.values())
    if said_of_record or (declared.extractor and (len(files) > 1 or is_record(declared, files[0]))):
        chosen = None if features_only and not model else catalog.model(declared, model)
        with written(output) as destination:
            answer = Answer(level, format, features_only, destination)
            failed = predict_record(declared, chosen, files, stations, windows, given, options, answer)
        raise typer.Exit(SOME_ROWS_FAILED if failed else 0)
    if len(files) > 1:
        raise InvalidInputError("Give one table at a time.")
    with opened(files[0]) as source, written(output) as destination:
        batch = Batch(declared, catalog.model(declared, model), level, source, options, format)
        write(format, batch.layout, _with_progress(batch, source), destination)
    for notice in (*batch.layout.notes, *batch.first_errors):
        typer.echo(notice.message, err=True)
    typer.echo(f"Scored {batch.rows - batch.failed_rows:,} of {batch.rows:,} rows.", err=True)
    if batch.failed_rows:
        raise typer.Exit(SOME_ROWS_FAILED)


def _format_of(output: Path | None) -> Format:
    suffix = output.suffix.lower() if output else ""
    return next((format for format in MEDIA_TYPES if suffix == f".{format}"), "csv")


def _with_progress(batch: "Batch", source: IO[bytes]) -> Iterator["pl.DataFrame"]:
    """A bar on a terminal, by how far the file has been read."""
    from rich.console import Console
    from rich.progress import Progress

    console, position = Console(stderr=True), source.tell()
    size = source.seek(0, 2)
    source.seek(position)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Scoring", total=size)
        for frame in batch.frames():
            progress.update(bar, completed=source.tell(), description=f"{batch.rows:,} rows")
            yield frame
