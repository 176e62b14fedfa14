"""Scores stored sites again, with only the inputs that change.

Each row is completed from its site's latest real answer, and is then scored as a batch's row is. The inputs
that were filled in become columns after the caller's own, so the answer and the record hold every input.
All of it is heavy work, to be kept off the event loop.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import IO

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError, Notice, refusal
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Array, Choice, Columns, Input, Number
from runout.core.findings import Findings
from runout.core.model import Model
from runout.core.task import Task
from runout.service.batch import Scoring, repeated_headers
from runout.sites.index import NOW_LASTS, VALID_UNTIL
from runout.sites.inputs import TERRAIN_WARNINGS
from runout.tables.cells import fixed_value, mask
from runout.tables.grid import ROW, cell, number, numbered
from runout.tables.hints import mapping
from runout.tables.names import is_unit_of, own_units
from runout.tables.options import (
    SITE,
    Dialect,
    Format,
    Layout,
    Reading,
    ReadOptions,
    how_to_set,
    is_expected,
    quoted,
)
from runout.tables.reader import ROWS_PER_CHUNK, Table, fixed_values
from runout.tables.results import STATUS_COLUMNS
from runout.tables.rows import Chunk
from runout.tables.times import Times, is_time, read_times_together, time_field
from runout.terrain.options import NEAR_JUNCTION, ON_RIM, STRIPED

VALID_AT = time_field(
    "valid_at",
    required=False,
    aliases=("valid time", "valid", "forecast time", "date time", "timestamp", "time", "date"),
)
_POSITION = (LATITUDE.name, LONGITUDE.name)

# Returns the stored inputs of these sites, or of every site of the task if given None.
StoredInputs = Callable[[pl.Series | None], pl.DataFrame]


class Forecast(Scoring):
    """One forecast being scored. Making it reads the whole table and its sites' stored inputs.

    With no `file`, it has a row for each stored site. `options.fixed` may give `site_id` and `valid_at`,
    and has "" for an input that was named with no value.
    """

    def __init__(
        self,
        task: Task,
        model: Model,
        level: float,
        file: IO[bytes] | None,
        options: ReadOptions,
        format: Format,
        stored_inputs: StoredInputs,
        *,
        timezone: str | None = None,
        date_order: str | None = None,
    ) -> None:
        fields = [replace(SITE, required=True), VALID_AT, *(replace(f, required=False) for f in task.inputs)]
        faults = _faults_of_fixed_inputs(task, options)
        blank = [name for name, given in options.fixed.items() if given == ""]
        sound = replace(
            options, fixed={k: v for k, v in options.fixed.items() if v != "" and k not in faults}
        )
        fixed = fixed_values(fields, sound)
        table = Table(file, fields, sound) if file else None
        notes: tuple[Notice, ...] = ()
        if table:
            _check_columns(task, table, options)
            chunks = list(table)
            notes = (*table.notes, *_unread_times(table, chunks[0]))
            ids = pl.concat([chunk.texts[SITE_ID] for chunk in chunks]).alias(SITE_ID)
            stored = stored_inputs(ids.drop_nulls().unique()).with_columns(is_stored=True)
            stored = ids.to_frame().join(stored, SITE_ID, "left", maintain_order="left")
        else:
            stored = _every_site(task, stored_inputs, fixed).with_columns(is_stored=True)
            chunks = list(_chunks_of(stored[SITE_ID], fixed))
        times = _with_ends(read_times_together(VALID_AT.name, chunks, timezone, date_order))
        instants = pl.concat([each.instants for each in times])
        repeats = stored.select(SITE_ID, instants).is_duplicated() & stored["is_stored"]

        own = table.readings if table else {}
        wanted = [SITE_ID, *([VALID_AT.name] if VALID_AT.name in fixed else []), *task.fields]
        added = [name for name in wanted if name not in own and name not in _POSITION]
        width = len(table.headers) if table else 0
        units = {field.name: field.unit for field in task.inputs if isinstance(field, Number)}
        readings = own | {name: Reading(at, name, units.get(name)) for at, name in enumerate(added, width)}
        dialect = table.dialect if table else Dialect()
        results = (*_POSITION, *task.output_columns, *STATUS_COLUMNS)
        self.layout = Layout(
            headers=(repeated_headers(table, [*added, *results]) if table else {})
            | dict(enumerate(added, width)),
            results=results,
            format=format,
            dialect=dialect,
            sheet=table.sheet if table else None,
            # The time is no input: it has a stored column of its own.
            readings={name: reading for name, reading in readings.items() if name != VALID_AT.name},
            notes=notes,
            evidence=model.evidence,
            level=level,
        )

        def completed() -> Iterator[Chunk]:
            start = 0
            for chunk, valid_at in zip(chunks, times, strict=True):
                sites, repeated = (rows.slice(start, len(chunk)) for rows in (stored, repeats))
                start += len(chunk)
                for name, fault in faults.items():
                    chunk.findings.refuse(np.ones(len(chunk), np.bool_), "impossible", name, fault)
                message = "Another row of this table has the same site_id and time. The map shows the worst."
                chunk.findings.warn(mask(pl.Series(repeated)), "repeated", SITE_ID, message)
                yield _complete(task, chunk, pl.DataFrame(sites), valid_at, blank, readings, dialect)

        super().__init__(task, model, level, completed(), notes)


def _faults_of_fixed_inputs(task: Task, options: ReadOptions) -> dict[str, str]:
    """Return a message for each input whose value for every row is impossible.

    It is what a failed gauge gives. Each row is refused for it, so that no site keeps an old all-clear.
    """
    faults = {}
    for field in task.inputs:
        if (given := options.fixed.get(field.name, "")) != "":
            try:
                fixed_value(field, given)
            except InvalidInputError:
                faults[field.name] = f"Its value for every row is not possible: it must be {field.limits}."
    return faults


def _with_ends(times: list[Times]) -> list[Times]:
    """Give the rows that have no time an end, so that their sites go stale if no forecast follows."""
    if not any(each.instants.has_nulls() for each in times):
        return times
    end = datetime.now(UTC) + NOW_LASTS
    return [t._replace(ends=(t.instants if t.ends is None else t.ends).fill_null(end)) for t in times]


def _unread_times(table: Table, first: Chunk) -> tuple[Notice, ...]:
    """Point out a column of times that was not recognised, since its rows would all be taken for now."""
    if VALID_AT.name in first.texts:
        return ()
    read = {reading.position for reading in table.readings.values()}
    for at, header in enumerate(table.headers):
        if at not in read and any(map(is_time, first.cells[cell(at)].drop_nulls().head(1).cast(pl.String))):
            message = (
                f"{quoted(header)} was not read, so the rows are for now. "
                f"If it is their time, use {mapping({VALID_AT.name: header})}."
            )
            return (Notice("column_not_used", VALID_AT.name, message),)
    return ()


def _check_columns(task: Task, table: Table, options: ReadOptions) -> None:
    """Refuse a table whose changes could be passed over, since the stored values could answer "calm"."""
    inputs = [field.name for field in task.inputs]

    def keep_stored(name: str) -> str:
        return f"To keep each site's stored value, use {how_to_set('columns', f'{name}=')}."

    for note in table.notes:
        if note.code == "column_not_used" and note.field in inputs:
            raise refusal("missing_column", note.field, f"{note.message} {keep_stored(note.field)}")
    read = {reading.position for reading in table.readings.values()}
    unread = [header for at, header in enumerate(table.headers) if at not in read and header.strip()]
    settled = {*table.readings, *options.fixed, *options.columns}
    if unread and settled.isdisjoint(inputs):
        message = (
            f"No column is an input of {task.name}, so {', '.join(map(quoted, unread[:5]))} would change "
            f"nothing. Rename it, or use {how_to_set('columns', 'INPUT=HEADER')}. "
            f"The inputs are: {', '.join(inputs)}."
        )
        raise refusal("missing_column", None, message)
    stored = [f for f in task.inputs if (f.required or is_expected(f)) and f.name not in settled]
    for header in unread:
        if like := [f.name for f in stored if any(is_unit_of(unit, f) for unit in own_units(header, f))]:
            message = (
                f"{quoted(header)} has the unit of {' or '.join(like)}, but names no input. If it is one, "
                f"map it, as in {mapping({like[0]: header})}. If not, leave the column out."
            )
            raise refusal("missing_column", like[0], message)


def _every_site(task: Task, stored_inputs: StoredInputs, fixed: dict[str, float | str]) -> pl.DataFrame:
    """Return the stored inputs of all the task's sites in order of id, or those of the one that is named."""
    named = pl.Series([fixed[SITE_ID]]) if SITE_ID in fixed else None
    if (stored := stored_inputs(named)).is_empty():
        which = "No site" if named is None else f"No site with the id {quoted(named[0])}"
        raise InvalidInputError(
            f"{which} has stored inputs for {task.name}. Score it first, as with /v1/batch/{task.name}."
        )
    return stored.sort(SITE_ID)


def _chunks_of(ids: pl.Series, fixed: dict[str, float | str]) -> Iterator[Chunk]:
    """Yield the chunks of a table that names these sites, and has only the values given for every row."""
    for start in range(0, len(ids), ROWS_PER_CHUNK):
        some = ids.slice(start, ROWS_PER_CHUNK)
        size = len(some)
        columns = {name: np.full(size, value) for name, value in fixed.items() if not isinstance(value, str)}
        texts = {
            name: pl.repeat(text, size, eager=True) for name, text in fixed.items() if name not in columns
        }
        cells = numbered(some.to_frame(), start + 1).select(ROW)
        yield Chunk(cells, columns, texts | {SITE_ID: some}, Findings(size), {}, {})


def _complete(
    task: Task,
    chunk: Chunk,
    sites: pl.DataFrame,
    times: Times,
    blank: Sequence[str],
    readings: dict[str, Reading],
    dialect: Dialect,
) -> Chunk:
    """Return the chunk with every input, in its columns and its cells. `sites` has a row for each row."""
    ids = chunk.texts[SITE_ID]
    message = f"{{}} has no stored inputs for {task.name}. Score it first, as with /v1/batch/{task.name}."
    chunk.findings.refuse(
        mask(sites["is_stored"].is_null() & ids.is_not_null()), "unknown_site", SITE_ID, message
    )
    columns = {name: _codes(field, sites[name]) for name, field in task.fields.items()}
    _refuse_gaps(task, chunk, columns, blank)
    if TERRAIN_WARNINGS in sites:
        _repeat_doubts(sites[TERRAIN_WARNINGS], chunk.findings)
    cells = [times.instants, *([] if times.ends is None else [times.ends.alias(VALID_UNTIL)])]
    if SITE_ID not in chunk.readings:
        cells.append(ids.alias(cell(readings[SITE_ID].position)))
    if VALID_AT.name in readings.keys() - chunk.readings.keys():
        text = chunk.texts[VALID_AT.name] if times.are_days else times.instants.dt.strftime("%FT%T%.fZ")
        cells.append(text.alias(cell(readings[VALID_AT.name].position)))
    for field in task.inputs:
        columns[field.name] = chunk.columns.get(field.name, columns[field.name])
        if field.name not in chunk.readings:
            cells += _cells(field, readings[field.name], columns[field.name], dialect)
    return replace(chunk, cells=chunk.cells.with_columns(cells), columns=columns, readings=readings)


def _refuse_gaps(task: Task, chunk: Chunk, stored: Columns, blank: Sequence[str]) -> None:
    """Refuse the rows in which a gauge or a formula seems to have failed.

    Those have no value for an input that the forecast names, in a column or among the `blank` of its query,
    and that the site has stored. The stored value would hide the failure, and could show a storm as calm.
    """
    findings, is_open = chunk.findings, ~chunk.findings.refused
    for field in task.inputs:
        name, has_stored = field.name, is_open & ~np.isnan(stored[field.name])
        if name not in chunk.readings:
            if name in blank:
                message = "Its value for every row is empty. Give one, or leave it out."
                findings.refuse(has_stored, "impossible", name, message)
        elif (gaps := has_stored & np.isnan(chunk.columns[name])).any():
            is_filled = mask(chunk.cells[cell(chunk.readings[name].position)].str.strip_chars() != "")
            wanted = field.limits if isinstance(field, Choice) else "a number"
            findings.refuse(gaps & is_filled, "unreadable", name, f"{{}} is not {wanted}.")
            message = "Give a value: only an input with no column keeps its stored one."
            findings.refuse(gaps & ~is_filled, "missing", name, message)
    if given := [field.name for field in task.inputs if field.name in chunk.readings]:
        unchanged = np.isnan([chunk.columns[name] for name in given]).all(axis=0)
        message = "The row changes no input. Give a value, or leave the row out."
        findings.refuse(unchanged & ~findings.refused, "missing", given[0], message)


def _repeat_doubts(warnings: pl.Series, findings: Findings) -> None:
    """Repeat what the terrain's answer said against the measures that the rows start from."""
    for doubt in (NEAR_JUNCTION, ON_RIM, STRIPED):
        rows = mask(warnings.str.contains(doubt.message, literal=True))
        if doubt is STRIPED:
            findings.flag_out_of_range(rows, doubt.field, doubt.message)
        else:
            findings.warn(rows, doubt.code, doubt.field, doubt.message)


def _codes(field: Input, stored: pl.Series) -> Array:
    """Return stored values as a column to score. A label that the task no longer has counts as missing."""
    if isinstance(field, Choice):
        stored = stored.cast(pl.String).cast(pl.Enum(field.labels), strict=False).to_physical()
    return stored.cast(pl.Float64).to_numpy()


def _cells(field: Input, reading: Reading, values: Array, dialect: Dialect) -> Sequence[pl.Series]:
    """Return the cells that a table would have for these values, in its dialect."""
    column = pl.Series(values, nan_to_null=True)
    if not isinstance(field, Number):
        return [pl.Series(cell(reading.position), field.labels).gather(column.cast(pl.UInt32))]
    text = column.cast(pl.String)
    if dialect.decimal == "comma":
        text = text.str.replace(".", ",", literal=True)
    return text.alias(cell(reading.position)), column.alias(number(reading.position))
