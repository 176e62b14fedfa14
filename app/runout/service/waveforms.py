"""Answers a task from a seismogram, with a row for each event. All of it is heavy work."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Choice
from runout.core.findings import Finding, Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.signals import Event, ExtractionRequest, FeatureExtractor, Place, Seismogram, Window
from runout.core.task import Task
from runout.seismic.options import END, RATE, SENSITIVITY, START, checked_options, place_of, window_of
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import REQUEST_LIMITS, File, Limits
from runout.seismic.side_tables import MOST_ROWS, read_stations, read_windows
from runout.tables.options import Format, Layout
from runout.tables.results import STATUS_COLUMNS, result_frame
from runout.tables.rows import in_words

# Windows may overlap, but the work must stay in proportion to the seismogram.
_MOST_COVERAGE, _ALWAYS_ALLOWED_S = 3, 600.0


@dataclass(frozen=True, kw_only=True)
class Submission:
    """A seismogram's files and all that the user says of it. `given` holds the numeric options by name."""

    files: Iterable[File]
    stations: File | None = None
    windows: File | None = None
    given: Mapping[str, float]
    site_id: str | None = None
    encoding: str | None = None
    limits: Limits = REQUEST_LIMITS


class WaveformAnalysis:
    """The events of one seismogram. Making it reads the files and extracts features as in training.

    Attributes:
        notes: What concerns the whole seismogram, such as a channel that was left out.
    """

    def __init__(self, task: Task, model: Model | None, submission: Submission) -> None:
        self._task, self._model, self._site_id = task, model, submission.site_id
        self._extractor = extractor = extractor_of(task)
        self._given = given = checked_options(extractor, submission.given)
        self._source = place_of(given)
        self.seismogram = _read(submission)
        facts = model.manifest.facts if isinstance(model, LearnedModel) else {}
        self._extraction = extractor.extract(ExtractionRequest(self.seismogram, self._source, given, facts))
        self.events = self._extraction.events
        self.notes = (*self.seismogram.warnings, *self._extraction.warnings)

    def table(self, level: float, format: Format, features_only: bool = False) -> tuple[Layout, pl.DataFrame]:
        """Return a table of each event's window, answer and features. Raise an error if all failed."""
        task, model, findings = self._task, None if features_only else self._model, _findings(self.events)
        extras = [extra.name for extra in self._extractor.extras]
        measured = self._extraction.columns([*extras, *(field.name for field in task.inputs)])
        for name in measured.keys() & self._given.keys():
            measured[name] = np.nan_to_num(measured[name], nan=self._given[name])
        places = [event.window.place if event.window.place.known else self._source for event in self.events]
        position = _position(places if model else [Place()] * len(places))

        if model and self.events:
            inputs = {name: (measured | position)[name] for name in task.fields}
            answers = result_frame(score(task, model, inputs, level, findings), model, self.notes)
        else:
            answers = _unscored(task, findings, self.notes)
        if self.events and findings.refused.all():
            reasons = [Notice(f.code, f.field, next(f.notices()).message) for f in findings.errors[:3]]
            raise InvalidInputError.of(*reasons, *self.notes)

        spans = self._spans()
        known = {name: pl.Series(values, nan_to_null=True) for name, values in (measured | position).items()}
        for choice in (field for field in task.inputs if isinstance(field, Choice)):
            labels = pl.Series(choice.labels)
            known[choice.name] = labels.gather(known[choice.name].cast(pl.UInt32))
        site = pl.Series([self._site_id if model else None] * len(places), dtype=pl.String)
        frame = answers.with_columns(**spans, **known, **{SITE_ID: site})
        located = [name for name in (SITE_ID, *position) if frame[name].count()]
        said = (*task.output_columns, *STATUS_COLUMNS) if model else ("warnings", "error")
        shown = [name for name in measured if name not in extras or frame[name].count()]
        layout = Layout(
            results=(*located, *spans, *said, *shown),
            format=format,
            fixed=dict(self._given),
            notes=self.notes,
            evidence=model.evidence if model else None,
            level=level if model else None,
        )
        return layout, frame.select(*dict.fromkeys([*layout.results, SITE_ID, *position]))

    def left_out(self) -> list[list[int]]:
        """Return, for each event, the traces of its take that it was not measured on.

        A trace is given by its place among those of all the takes, counted from 0.
        """
        places = count()
        takes = [[(next(places), trace.name) for trace in take] for take in self.seismogram.takes]
        unused = []
        for event in self.events:
            used, take = set(event.channels), takes[self.seismogram.take_at(event.window)]
            unused.append([place for place, name in take if used and name not in used])
        return unused

    def _spans(self) -> dict[str, pl.Series]:
        windows, origin = [event.window for event in self.events], self.seismogram.start
        times = [None if origin is None else _time(origin + window.start_s) for window in windows]
        return {
            START.name: pl.Series([window.start_s for window in windows], dtype=pl.Float64),
            END.name: pl.Series([window.end_s for window in windows], dtype=pl.Float64),
            "start_time": pl.Series(times, dtype=pl.String),
            "channels": pl.Series([len(event.channels) for event in self.events], dtype=pl.Int64),
        }


def extractor_of(task: Task) -> FeatureExtractor:
    """Return the task's feature extractor, or refuse the request if it has none."""
    if task.extractor is None:
        raise InvalidInputError(f"{task.name} is asked with a table, not with a seismic record.")
    return task.extractor


def _read(submission: Submission) -> Seismogram:
    given, encoding = submission.given, submission.encoding
    stations = read_stations(submission.stations, encoding) if submission.stations else None
    windows = read_windows(submission.windows, encoding) if submission.windows else []
    if START.name in given or END.name in given:
        windows.append(window_of({name: given.get(name) for name in (START.name, END.name)}))
    seismogram = read_seismogram(
        submission.files,
        stations,
        given.get(SENSITIVITY.name),
        rate_hz=given.get(RATE.name),
        encoding=encoding,
        limits=submission.limits,
    )
    windows += seismogram.windows or ()
    _check_coverage(windows, seismogram)
    return replace(seismogram, windows=windows or None)


def _check_coverage(windows: Sequence[Window], seismogram: Seismogram) -> None:
    ends_s = [max(trace.end_s for trace in take) for take in seismogram.takes]
    recorded_s = sum(ends_s) - sum(seismogram.starts_s)
    asked_s = sum(min(window.end_s - window.start_s, recorded_s) for window in windows)
    if len(windows) > MOST_ROWS or asked_s > max(_MOST_COVERAGE * recorded_s, _ALWAYS_ALLOWED_S):
        raise TooLargeError(
            f"Give at most {MOST_ROWS:,} windows, in all at most {_MOST_COVERAGE} times the record's length."
        )


def _findings(events: Sequence[Event]) -> Findings:
    findings = Findings(len(events))
    warned: dict[Notice, list[int]] = defaultdict(list)
    for row, event in enumerate(events):
        for warning in event.warnings:
            warned[warning].append(row)
    findings.warnings += [
        Finding(w.code, w.field, w.message, np.array(rows), None, 0) for w, rows in warned.items()
    ]
    for error in dict.fromkeys(event.error for event in events if event.error):
        failed = np.array([event.error == error for event in events])
        findings.refuse(failed, error.code, error.field, error.message)
    return findings


def _unscored(task: Task, findings: Findings, notes: Sequence[Notice]) -> pl.DataFrame:
    size = len(findings.refused)
    findings.warnings += [Finding(n.code, n.field, n.message, np.arange(size), None, 0) for n in notes]
    blank = pl.DataFrame(
        {name: pl.Series([None] * size, dtype=pl.String) for name in (*task.output_columns, *STATUS_COLUMNS)}
    )
    return blank.with_columns(
        warnings=in_words(findings.warnings, size), error=in_words(findings.errors, size, with_fields=True)
    )


def _position(places: Sequence[Place]) -> dict[str, np.ndarray]:
    return {
        f.name: np.array([getattr(p, f.name) for p in places], dtype=float) for f in (LATITUDE, LONGITUDE)
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
