"""Scores stored sites again, with only the inputs that change.

Each row is completed from its site's latest real answer, and is then scored as a batch's row is. The inputs
that were filled in become columns after the caller's own, so the answer and the record hold every input.
All of it is heavy work, to be kept off the event loop.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError, Notice, refusal
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Array, Choice, Input, Number
from runout.core.findings import Findings
from runout.core.model import Model
from runout.core.task import Task
from runout.service.batch import Scoring, repeated_headers
from runout.sites.index import VALID_UNTIL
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

VALID_AT = time_field(
    "valid_at",
    required=False,
    aliases=("valid time", "valid", "forecast time", "date time", "timestamp", "time", "date"),
)
_MOST_NOTES = 3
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
        sound = replace(
            options, fixed={k: v for k, v in options.fixed.items() if v != "" and k not in faults}
        )
        fixed = fixed_values(fields, sound)
        table = Table(file, fields, sound) if file else None
        notes = (*table.notes, *_check_columns(task, table, options)) if table else ()
        if table:
            chunks = list(table)
            notes += _unread_times(table, chunks[0])
            # A column gives what the query left empty.
            faults = {k: v for k, v in faults.items() if options.fixed[k] != "" or k not in table.readings}
            ids = pl.concat([chunk.texts[SITE_ID] for chunk in chunks]).alias(SITE_ID)
            stored = stored_inputs(ids.drop_nulls().unique()).with_columns(is_stored=True)
            stored = ids.to_frame().join(stored, SITE_ID, "left", maintain_order="left")
        else:
            stored = _every_site(task, stored_inputs, fixed).with_columns(is_stored=True)
            chunks = list(_chunks_of(stored[SITE_ID], fixed))
        times = read_times_together(VALID_AT.name, chunks, timezone, date_order)
        instants = pl.concat([each.instants for each in times])
        repeats = stored.select(SITE_ID, instants).is_duplicated() & stored["is_stored"]

        own = table.readings if table else {}
        wanted = [SITE_ID, *([VALID_AT.name] if VALID_AT.name in fixed else []), *task.fields]
        added = [name for name in wanted if name not in own and name not in _POSITION]
        width = len(table.headers) if table else 0
        units = {field.name: field.unit for field in task.inputs if isinstance(field, Number)}
        readings = own | {name: Reading(at, name, units.get(name)) for at, name in enumerate(added, width)}
        results = (*_POSITION, *task.output_columns, *STATUS_COLUMNS)
        self.layout = Layout(
            headers=(repeated_headers(table, [*added, *results]) if table else {})
            | dict(enumerate(added, width)),
            results=results,
            format=format,
            dialect=table.dialect if table else Dialect(),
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
                yield _complete(task, chunk, pl.DataFrame(sites), valid_at, readings, self.layout.dialect)

        super().__init__(task, model, level, completed(), notes)


def _faults_of_fixed_inputs(task: Task, options: ReadOptions) -> dict[str, str]:
    """Return a message for each input whose value for every row is impossible, or is required and empty.

    It is what a failed gauge gives. Each row is refused for it, so that no site keeps an old all-clear.
    """
    faults = {}
    for field in task.inputs:
        if (given := options.fixed.get(field.name)) == "":
            if _is_needed(field):
                faults[field.name] = "Its value for every row is empty. Give one, or leave it out."
        elif given is not None:
            try:
                fixed_value(field, given)
            except InvalidInputError:
                faults[field.name] = f"Its value for every row is not possible: it must be {field.limits}."
    return faults


def _is_needed(field: Input) -> bool:
    return field.required or is_expected(field)


def _unread_times(table: Table, first: Chunk) -> tuple[Notice, ...]:
    """Point out a column of times that was not recognised, since rows with no time never go stale."""
    if VALID_AT.name in first.texts:
        return ()
    read = {reading.position for reading in table.readings.values()}
    for at, header in enumerate(table.headers):
        if at not in read and any(map(is_time, first.cells[cell(at)].drop_nulls().head(1).cast(pl.String))):
            message = (
                f"{quoted(header)} was not read, so the rows are for now and will not go stale. "
                f"If it is their time, use {mapping({VALID_AT.name: header})}."
            )
            return (Notice("column_not_used", VALID_AT.name, message),)
    return ()


def _check_columns(task: Task, table: Table, options: ReadOptions) -> list[Notice]:
    """Refuse a table whose changes would be passed over, since the stored values could answer "calm".

    Return a note for each column that only may be such a change, as it has the unit of a required input.
    """
    inputs = [field.name for field in task.inputs]
    needed = [field.name for field in task.inputs if _is_needed(field)]
    for note in table.notes:
        if note.code == "column_not_used" and note.field in needed:
            remedy = f"To keep each site's stored value, use {how_to_set('columns', f'{note.field}=')}."
            raise refusal("missing_column", note.field, f"{note.message} {remedy}")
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
    notes = []
    stored = [field for field in task.inputs if field.name in needed and field.name not in settled]
    for header in unread:
        if like := [f.name for f in stored if any(is_unit_of(unit, f) for unit in own_units(header, f))]:
            message = f"{quoted(header)} is not an input, and changed nothing. If it is {like[0]}, use "
            notes.append(Notice("column_not_used", like[0], f"{message}{mapping({like[0]: header})}."))
    return notes[:_MOST_NOTES]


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
    readings: dict[str, Reading],
    dialect: Dialect,
) -> Chunk:
    """Return the chunk with every input, in its columns and its cells. `sites` has a row for each row."""
    ids = chunk.texts[SITE_ID]
    message = f"{{}} has no stored inputs for {task.name}. Score it first, as with /v1/batch/{task.name}."
    chunk.findings.refuse(
        mask(sites["is_stored"].is_null() & ids.is_not_null()), "unknown_site", SITE_ID, message
    )
    _refuse_missing_changes(task, chunk)
    columns = {name: _codes(field, sites[name]) for name, field in task.fields.items()}
    cells = [times.instants, *([] if times.ends is None else [times.ends.alias(VALID_UNTIL)])]
    if SITE_ID not in chunk.readings:
        cells.append(ids.alias(cell(readings[SITE_ID].position)))
    if VALID_AT.name in readings.keys() - chunk.readings.keys():
        text = chunk.texts[VALID_AT.name] if times.are_days else times.instants.dt.strftime("%FT%T%.fZ")
        cells.append(text.alias(cell(readings[VALID_AT.name].position)))
    for field in task.inputs:
        name, reading = field.name, readings[field.name]
        if name in chunk.readings:
            kept = np.isnan(chunk.columns[name]) & ~np.isnan(columns[name]) & ~chunk.findings.refused
            columns[name] = np.where(kept, columns[name], chunk.columns[name])
            if kept.any():
                message = f"{name} is empty, so the site's stored value was used."
                chunk.findings.warn(kept, "stored_value", name, message)
                filled = _cells(field, reading, columns[name], dialect)
                cells += (new.zip_with(pl.Series(kept), chunk.cells[new.name]) for new in filled)
        else:
            columns[name] = chunk.columns.get(name, columns[name])
            cells += _cells(field, reading, columns[name], dialect)
    return replace(chunk, cells=chunk.cells.with_columns(cells), columns=columns, readings=readings)


def _refuse_missing_changes(task: Task, chunk: Chunk) -> None:
    """Refuse the rows in which a gauge or a formula seems to have failed.

    Those have a word such as NaN for a required input, or are empty in every input that the table changes.
    Answering them from the stored values would hide the failure, and could show a storm as calm.
    """
    given = [field for field in task.inputs if field.name in chunk.readings]
    unread = ~chunk.findings.refused
    for field in given:
        if _is_needed(field) and (missing := np.isnan(chunk.columns[field.name]) & unread).any():
            is_filled = mask(chunk.cells[cell(chunk.readings[field.name].position)].str.strip_chars() != "")
            wanted = field.limits if isinstance(field, Choice) else "a number"
            chunk.findings.refuse(missing & is_filled, "unreadable", field.name, f"{{}} is not {wanted}.")
    if given:
        unchanged = np.isnan([chunk.columns[field.name] for field in given]).all(axis=0)
        message = "The row changes no input. Give a value, or leave the row out."
        chunk.findings.refuse(unchanged & ~chunk.findings.refused, "missing", given[0].name, message)


def _codes(field: Input, stored: pl.Series) -> Array:
    """Return stored values as a column to score. A label that the task no longer has counts as missing."""
    if isinstance(field, Choice):
        stored = stored.cast(pl.String).cast(pl.Enum(field.labels), strict=False).to_physical()
    return stored.cast(pl.Float64).to_numpy()


def _cells(field: Input, reading: Reading, values: Array, dialect: Dialect) -> Sequence[pl.Series]:
    """Return the cells that a table would have for these values, in the unit and dialect of their column."""
    column = pl.Series(values, nan_to_null=True)
    if not isinstance(field, Number):
        return [pl.Series(cell(reading.position), field.labels).gather(column.cast(pl.UInt32))]
    if reading.factor != 1:
        column = (column / reading.factor).round_sig_figs(15)
    text = column.cast(pl.String)
    if dialect.decimal == "comma":
        text = text.str.replace(".", ",", literal=True)
    return text.alias(cell(reading.position)), column.alias(number(reading.position))
