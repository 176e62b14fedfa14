"""`runout predict` on a seismic record."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import typer

from runout.core.errors import InvalidInputError
from runout.core.task import Task
from runout.tables.options import Format, ReadOptions

if TYPE_CHECKING:
    from runout.core.model import Model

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
    from runout.service.waveforms import Listening, Submission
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
    listening = Listening(task, model, submission)
    layout, frame = listening.table(answer.level, answer.format, answer.features_only)
    write(layout.format, layout, [frame], answer.destination)
    for message in (*(note.message for note in listening.notes), *frame["error"].drop_nulls().unique()):
        typer.echo(message, err=True)
    typer.echo(f"Events in the record: {frame.height:,}.", err=True)
    return frame["error"].count()


def _number(name: str, value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InvalidInputError(f'{name}: "{value}" is not a number.') from None
