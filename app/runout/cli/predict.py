"""The commands that use models with no server: `runout predict`, and `runout tasks`, which lists them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, NamedTuple

import typer

from runout.cli import common
from runout.cli.common import SOME_ROWS_FAILED, opened, written
from runout.core.errors import InvalidInputError
from runout.core.model import DEFAULT_LEVEL
from runout.core.task import Task
from runout.seismic.options import RATE, SENSITIVITY
from runout.tables.options import HELP, Format, ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from runout.core.model import Model
    from runout.service.batch import Batch


_STARTS_WITH_TIMES = re.compile(rb'(\xef\xbb\xbf)?(#.*\n)*"?(t\b|time|\s*\{)', re.IGNORECASE)


class _Output(NamedTuple):
    """What to write of a seismogram's answer, and where."""

    level: float
    format: Format
    features_only: bool
    destination: IO[bytes]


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
    set_: common.Fixed = None,
    model: Annotated[str | None, typer.Option(help="Leave it out for the task's default.")] = None,
    level: Annotated[float, typer.Option(help="The probability of the interval.")] = DEFAULT_LEVEL,
    format: Annotated[Format | None, typer.Option(help="By default the output's extension, or csv.")] = None,
    encoding: common.Encoding = None,
    sheet: common.Sheet = None,
    columns: common.Columns = None,
    decimal: common.DecimalMark = None,
    crs: Annotated[str | None, typer.Option(help=HELP["crs"])] = None,
    sensitivity: common.Sensitivity = None,
    stations: common.Stations = None,
    windows: common.Windows = None,
    rate_hz: common.Rate = None,
    features_only: common.FeaturesOnly = False,
) -> None:
    """Score a table or a seismic record, with no server. Exits with 3 if some rows fail, and 1 if all do."""
    from runout.service.batch import Batch
    from runout.service.models import open_catalog
    from runout.settings import load_settings
    from runout.tables.writers import write

    common.check_request(level, output, (*files, stations, windows))
    format = format or common.format_of(output)
    options = common.read_options(set_, encoding, sheet, columns, decimal, crs)
    catalog = open_catalog(load_settings())
    declared = catalog.task(task)
    given = {SENSITIVITY.name: sensitivity, RATE.name: rate_hz}
    has_seismic_options = stations or windows or features_only or any(v is not None for v in given.values())
    if has_seismic_options or (declared.extractor and (len(files) > 1 or _is_seismogram(declared, files[0]))):
        chosen = None if features_only and not model else catalog.model(declared, model)
        with written(output) as destination:
            wanted = _Output(level, format, features_only, destination)
            failed = _predict_seismogram(declared, chosen, files, stations, windows, given, options, wanted)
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


def _with_progress(batch: "Batch", source: IO[bytes]) -> Iterator["pl.DataFrame"]:
    """Yield the batch's frames, and show on a terminal how much of the file has been read."""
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


def _is_seismogram(task: Task, path: Path) -> bool:
    """Return whether a file starts like a seismogram, rather than a table of the task's inputs."""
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


def _predict_seismogram(
    task: Task,
    model: "Model | None",
    files: Sequence[Path],
    stations: Path | None,
    windows: Path | None,
    given: Mapping[str, float | None],
    options: ReadOptions,
    output: _Output,
) -> int:
    """Write a row for each event, and return how many rows failed."""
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
    layout, frame = analysis.table(output.level, output.format, output.features_only)
    write(layout.format, layout, [frame], output.destination)
    for message in (*(note.message for note in analysis.notes), *frame["error"].drop_nulls().unique()):
        typer.echo(message, err=True)
    typer.echo(f"Events in the record: {frame.height:,}.", err=True)
    return frame["error"].count()


def _number(name: str, value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InvalidInputError(f'{name}: "{value}" is not a number.') from None


def tasks(
    task: Annotated[str | None, typer.Argument(help="Show this task's inputs, outputs and models.")] = None,
) -> None:
    """List what can be asked, and of which models."""
    from rich.console import Console
    from rich.table import Column, Table

    from runout.service.describe import describe
    from runout.service.models import open_catalog
    from runout.settings import load_settings

    catalog, console = open_catalog(load_settings()), Console(markup=False, highlight=False)

    def show(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
        columns = (Column(header, no_wrap=header == headers[0], overflow="fold") for header in headers)
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        console.print(table, "")

    def marked(name: str, default: str | None) -> str:
        return f"{name} (default)" if name == default else name

    if task is None:
        every = [describe(catalog, each, with_cards=False) for each in catalog.tasks.values()]
        models = [
            ", ".join(marked(m.name, t.default_model) for m in t.models) or "train your own" for t in every
        ]
        show(
            ("Task", "Predicts", "Models"), [(t.name, t.title, m) for t, m in zip(every, models, strict=True)]
        )
        return
    one = describe(catalog, catalog.task(task), with_cards=False)
    console.print(f"{one.title}. {one.summary}\n")
    show(
        ("Input", "Meaning"),
        [
            (i.name, f"{'' if i.required else 'Optional. '}{i.meaning} Must be {i.limits}.")
            for i in one.inputs
        ],
    )
    show(("Output", "Meaning"), [(output.name, output.meaning) for output in one.outputs])
    show(
        ("Model", "Evidence", "Summary"),
        [(marked(m.name, one.default_model), m.evidence, m.summary) for m in one.models],
    )
