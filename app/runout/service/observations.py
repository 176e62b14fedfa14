"""Reads a table of observations, and shows observations as flat rows beside the answers that they test.

This module loads polars, so import it off the event loop.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from typing import IO, Any

import numpy as np
import orjson
import polars as pl

from runout.core.errors import InvalidInputError, Notice, rounded
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Choice, Input
from runout.core.measures import predicting_outputs, served_output
from runout.core.task import Task
from runout.service.skill import measured_targets
from runout.sites.agreement import differing_inputs
from runout.sites.extract import name_from_position
from runout.sites.pairing import EARLIEST, LATEST, Observation
from runout.store.record import time_of, timestamp
from runout.tables.cells import mask
from runout.tables.grid import ROW, cell
from runout.tables.measured import measurement_fields, open_measured
from runout.tables.options import SITE, Format, Layout, ReadOptions, how_to_set
from runout.tables.reader import checked
from runout.tables.rows import Chunk
from runout.tables.times import read_times, time_field

Row = dict[str, Any]

OBSERVED_AT = time_field(
    "observed_at",
    required=False,
    aliases=(
        *("observed", "observation time", "observation date", "datetime", "date time", "timestamp"),
        *("event time", "event date", "survey date", "date", "day", "when", "valid_at"),
    ),
)
# A field book may give the time of day a column of its own.
_CLOCK = time_field("time_of_day", required=False, aliases=("time", "hour"))
# A day's date in a zone that is ahead of UTC is well within this.
_FURTHEST_AHEAD = timedelta(days=2)
# A conversion of units changes no more than the digits after these.
_DIGITS = 12
_HOUR = timedelta(hours=1)

_UNDATED = Notice(
    "undated",
    OBSERVED_AT.name,
    "The table has no observed_at, so its rows are taken as observed now, and a row that says the same as "
    f"an earlier undated one is a repeat. To name the column, use "
    f"{how_to_set('columns', 'observed_at=HEADER')}.",
)
_NO_SITE = "It is paired with nothing, since it has no site_id or position."
_NO_ANSWER = (
    "It is paired with nothing: the site has no answer from before it, and no forecast for its day or for "
    f"a time from {LATEST // _HOUR} hours before it to {EARLIEST // _HOUR} hours after."
)


class ObservationTable:
    """An uploaded table of observations. A faulty row gets an error, and the others are still read.

    Attributes:
        sound: The observations of the rows that have a measurement and no error.
        notes: Remarks on the whole file.
    """

    def __init__(
        self,
        task: Task,
        request_id: str,
        file: IO[bytes],
        options: ReadOptions,
        timezone: str | None,
        date_order: str | None,
    ) -> None:
        self._task = task
        self._measurements = measurements = measurement_fields(task, measured_targets(task))
        inputs = [replace(field, required=False) for field in task.inputs]
        fields = [SITE, OBSERVED_AT, _CLOCK, *inputs, LATITUDE, LONGITUDE, *measurements]
        table, _ = open_measured(task, file, fields, measurements, options)
        names = [field.name for field in measurements]
        if not table.readings.keys() & names:
            raise InvalidInputError(
                f"The table has no measured column. Give one named {' or '.join(names)}, "
                f"or name your own: {how_to_set('columns', f'{names[0]}=HEADER')}."
            )
        self._chunk = chunk = _with_whole_times(checked(table))
        is_dated, now = OBSERVED_AT.name in chunk.texts, time_of(request_id)
        self.notes = [*table.notes, *([] if is_dated else [_UNDATED])]

        times = read_times(OBSERVED_AT.name, chunk, timezone, date_order)
        chunk.findings.settle()
        if is_dated:
            refuse, name = chunk.findings.refuse, OBSERVED_AT.name
            refuse(mask(times.instants.is_null()), "missing", name, "A time is required.")
            is_ahead = mask((times.instants > now + _FURTHEST_AHEAD).fill_null(False))
            message = "{} is in the future." if name in chunk.readings else "It is in the future."
            refuse(is_ahead, "impossible", name, message)
        unmeasured = np.isnan([chunk.columns[name] for name in names if name in chunk.columns]).all(axis=0)
        if (left_out := unmeasured | chunk.findings.refused).all():
            errors = chunk.first_errors()
            reasons = " ".join(notice.message for notice in errors[:3]) or "Nothing was measured."
            raise InvalidInputError(f"No row can be recorded. {reasons}", errors)

        self.sound: list[Observation] = []
        rows = zip(
            chunk.cells[ROW],
            _sites(chunk),
            times.instants,
            chunk.texts.get(OBSERVED_AT.name, times.instants),
            _values(chunk, [*measurements, *inputs]),
            strict=True,
        )
        for is_left_out, (number, site_id, time, typed, reported) in zip(left_out, rows, strict=True):
            if not is_left_out:
                # Without a site and a time, only its inputs tell one event from another.
                said = {name: reported.get(name) for name in names} if site_id and time else reported
                identity = [task.name, site_id, time, {k: v for k, v in said.items() if v is not None}]
                digest = hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS))
                self.sound.append(
                    Observation(
                        id=digest.hexdigest()[:24],
                        request_id=request_id,
                        row_number=number,
                        site_id=site_id,
                        observed_at=time or now,
                        precision="upload" if not time else "day" if typed in times.dates else "instant",
                        reported=reported,
                    )
                )

    def answer(self, others: Sequence[Observation], format: Format) -> tuple[Layout, pl.DataFrame]:
        """Return a table of what became of each row, given the `others` that it may repeat or contradict."""
        first = {each.id: each for each in reversed([*others, *self.sound])}
        counting = [first[each.id] for each in self.sound]
        rivals = self._contradictions(first.values())
        rows = {}
        for sent, row in zip(self.sound, flat_rows(self._task, counting), strict=True):
            if rival := rivals.get(sent.id):
                warning = f"Observation {rival} gives another value for this site and time. Both count."
                row["warnings"] = " ".join(filter(None, [row["warnings"], warning, "Withdraw any mistake."]))
            rows[sent.row_number] = row | {"status": "recorded" if first[sent.id] is sent else "repeated"}
        every = [
            rows.get(number, {"status": "refused" if error else "unmeasured", SITE_ID: site_id})
            | {ROW: number, "error": error}
            for number, site_id, error in zip(
                self._chunk.cells[ROW], _sites(self._chunk), self._chunk.errors(), strict=True
            )
        ]
        shown = [
            name
            for name in column_names(self._task)
            if name not in (ROW, "request_id")
            and (name in self._chunk.columns or name not in self._task.fields)
        ]
        names = (ROW, "status", *shown, "error")
        columns = {name: pl.Series([row.get(name) for row in every], strict=False) for name in names}
        for name in (LATITUDE.name, LONGITUDE.name):
            columns[name] = pl.Series(
                self._chunk.columns.get(name, np.full(len(every), np.nan)), nan_to_null=True
            )
        layout = Layout(results=names, format=format, notes=tuple(self.notes))
        return layout, pl.DataFrame(columns).with_columns(pl.col(pl.Null).cast(pl.String))

    def _contradictions(self, observations: Iterable[Observation]) -> dict[str, str]:
        """Map each observation's id to that of one with another value for the same site, time and column."""
        reports: dict[tuple[str, datetime, str], dict[object, str]] = defaultdict(dict)
        for each in observations:
            for name in (field.name for field in self._measurements if field.name in each.reported):
                if each.site_id and each.precision != "upload":
                    reports[each.site_id, each.observed_at, name][each.reported[name]] = each.id
        rivals: dict[str, str] = {}
        for ids in (list(by_value.values()) for by_value in reports.values() if len(by_value) > 1):
            rivals |= dict(zip(ids, ids[1:] + ids[:1], strict=True))
        return rivals


def _with_whole_times(chunk: Chunk) -> Chunk:
    """Join a column of times of day to the dates. Without dates, it is taken to hold whole times."""
    if (clock := chunk.texts.get(_CLOCK.name)) is None:
        return chunk
    name, readings = OBSERVED_AT.name, dict(chunk.readings)
    if name in chunk.texts:
        days = pl.lit(chunk.texts[name])
        joined = pl.concat_str(days, pl.lit(clock), separator=" ", ignore_nulls=True)
        clock = pl.select(pl.when(days.str.contains(":")).then(days).otherwise(joined)).to_series()
    # The zone, if a header gives one, is with the time of day.
    readings[name] = replace(
        readings.get(name, readings[_CLOCK.name]),
        header=" and ".join(readings[each].header for each in (name, _CLOCK.name) if each in readings),
    )
    cells = chunk.cells.with_columns(clock.alias(cell(readings[name].position)))
    return replace(chunk, cells=cells, texts={**chunk.texts, name: clock}, readings=readings)


def _sites(chunk: Chunk) -> list[str | None]:
    """Return each row's site: its id, or else the name that an answer at its position has."""
    ids = chunk.texts[SITE_ID].to_list() if SITE_ID in chunk.texts else [None] * len(chunk)
    return [
        site_id
        or name_from_position((place[LONGITUDE.name], place[LATITUDE.name]) if len(place) == 2 else None)
        for site_id, place in zip(ids, _values(chunk, [LATITUDE, LONGITUDE]), strict=True)
    ]


def _values(chunk: Chunk, fields: Iterable[Input]) -> list[Row]:
    """Return the numbers and labels that each row gives for these fields."""
    rows: list[Row] = [{} for _ in range(len(chunk))]
    for field in (field for field in fields if field.name in chunk.columns):
        for row, value in zip(rows, chunk.columns[field.name].tolist(), strict=True):
            if np.isfinite(value):
                row[field.name] = (
                    field.labels[int(value)] if isinstance(field, Choice) else rounded(value, _DIGITS)
                )
    return rows


def _predictions(task: Task) -> dict[str, str]:
    """Map the name under which each relevant output is shown to the output's own."""
    outputs = [
        name
        for target in measured_targets(task)
        for name in (served_output(task, target), *predicting_outputs(task, target))
    ]
    columns = (column for output in task.outputs if output.name in outputs for column in output.columns)
    return {f"predicted_{column}": column for column in columns}


def column_names(task: Task) -> list[str]:
    """Return the columns of `flat_rows`, in order."""
    return [
        *("id", SITE_ID, OBSERVED_AT.name, *(target.name for target in measured_targets(task))),
        *("paired", *_predictions(task), "level", "in_range", "model", "model_version"),
        *("answer_id", "answer_row", "answered_at", "valid_at", "hindcast", "request_id", ROW),
        *(field.name for field in task.inputs),
        "warnings",
    ]


def flat_rows(task: Task, observations: Sequence[Observation]) -> Iterator[Row]:
    """Yield a row for each observation: what it reported, and what its answer had predicted."""
    names, predictions = column_names(task), _predictions(task)
    needs = {t.name: served_output(task, t) or t.name for t in measured_targets(task)}
    answers = [each.answer or {} for each in observations]
    differing = differing_inputs(task, [each.reported for each in observations], answers)
    blank, answered_at = dict.fromkeys(names), cache(timestamp)
    shown = {name: name for name in ("level", "in_range", "model", "model_version", "valid_at")} | predictions
    for place, (each, answer) in enumerate(zip(observations, answers, strict=True)):
        row = blank | each.reported
        row |= {"id": each.id, SITE_ID: each.site_id, "request_id": each.request_id, ROW: each.row_number}
        row |= {OBSERVED_AT.name: each.observed_at.isoformat().replace("+00:00", "Z"), "paired": bool(answer)}
        if not each.answer_id:
            yield row | {"warnings": _NO_ANSWER if each.site_id else _NO_SITE}
            continue
        row.update(zip(shown, map(answer.get, shown.values()), strict=True))
        row |= {"answer_id": each.answer_id, "answer_row": answer["row"] or None}
        row |= {"answered_at": answered_at(each.answer_id), "hindcast": each.is_hindcast}
        warnings = [
            f"Its answer has no {output}, so {name} is not scored."
            for name, output in needs.items()
            if name in each.reported and output not in answer
        ]
        if other := [name for name, differs in differing.items() if differs[place]]:
            warnings.append(
                f"Its answer was for another {', '.join(other[:5])}. That answer is scored as given."
            )
        yield row | {"warnings": " ".join(warnings) or None}
