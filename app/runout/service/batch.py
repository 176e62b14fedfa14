"""Scores a table a chunk at a time. All of it is heavy work, to be kept off the event loop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Mask
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.task import Task
from runout.tables.options import GIVEN, SITE, Format, Layout, ReadOptions, is_expected
from runout.tables.reader import Table
from runout.tables.results import STATUS_COLUMNS, map_ahead, result_frame
from runout.tables.rows import Chunk

SAME_SITE = "Another row of this table has the same site_id. They count as one site."


class Scoring:
    """Chunks of rows being scored, with their table's `notes`. Its counts grow as `frames` is consumed."""

    def __init__(
        self, task: Task, model: Model, level: float, chunks: Iterable[Chunk], notes: Iterable[Notice]
    ) -> None:
        self._task, self._model, self._level, self._chunks = task, model, level, chunks
        # A conversion needs nothing from the user, so it stays a note on the request.
        self._row_notes = [note for note in notes if note.code != "converted"]
        self.rows = self.failed_rows = 0
        self.first_errors: list[Notice] = []

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the answers a chunk at a time. Raise `InvalidInputError` at the end if every row failed."""
        for chunk, frame in map_ahead(self._answer, self._chunks):
            self.rows += len(chunk)
            self.failed_rows += int(chunk.findings.refused.sum())
            self.first_errors = self.first_errors or chunk.first_errors()
            yield frame
        if self.failed_rows == self.rows:
            reasons = " ".join(notice.message for notice in self.first_errors[:3])
            raise InvalidInputError(f"No row can be scored. {reasons}", self.first_errors)

    def _answer(self, chunk: Chunk) -> tuple[Chunk, pl.DataFrame]:
        scored = score(self._task, self._model, chunk.columns, self._level, chunk.findings)
        return chunk, result_frame(scored, self._model, self._row_notes, chunk)


class Batch(Scoring):
    """One table being scored. Making it reads the header."""

    def __init__(
        self, task: Task, model: Model, level: float, file: IO[bytes], options: ReadOptions, format: Format
    ) -> None:
        table = Table(file, [SITE, *task.fields.values()], options, keep_types=format == "parquet")
        expected = {field.name: replace(field, required=True) for field in filter(is_expected, task.inputs)}
        if expected and expected.keys().isdisjoint([*table.readings, *options.fixed]):
            # Such a table is not incomplete: its headers were not understood. This refuses it, with hints.
            Table(file, [SITE, *(task.fields | expected).values()], options)
        super().__init__(task, model, level, _with_repeats_marked(table), table.notes)
        position = (LATITUDE.name, LONGITUDE.name) if table.works_out_positions else ()
        results = (*position, *task.output_columns, *STATUS_COLUMNS)
        self.layout = Layout(
            headers=repeated_headers(table, results),
            results=results,
            format=format,
            dialect=table.dialect,
            sheet=table.sheet,
            readings=table.readings,
            fixed=dict(options.fixed),
            notes=tuple(table.notes),
            evidence=model.evidence,
            level=level,
        )


def _with_repeats_marked(table: Table) -> Iterator[Chunk]:
    seen = _SeenIds()
    for chunk in table:
        if SITE_ID in chunk.readings:
            chunk.findings.warn(seen.repeats(chunk.texts[SITE_ID]), "repeated", SITE_ID, SAME_SITE)
        yield chunk


class _SeenIds:
    """The ids of a table so far, as sorted runs of 64-bit hashes, which take 8 bytes a row."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint64]] = []

    def repeats(self, ids: pl.Series) -> Mask:
        """Add these ids, and return a mask of those that occur twice among them or were seen before."""
        hashes = ids.hash()
        run = np.sort(hashes.filter(ids.is_not_null()).to_numpy())
        repeated = [run[1:][run[1:] == run[:-1]]]
        repeated += (run[seen.take(seen.searchsorted(run), mode="clip") == run] for seen in self._runs)
        # Merging runs of like size keeps them few, however long the table.
        while self._runs and len(self._runs[-1]) < 2 * len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        if len(run):
            self._runs.append(run)
        return hashes.is_in(pl.Series(np.concatenate(repeated)).implode()).to_numpy()


def repeated_headers(table: Table, results: Sequence[str]) -> dict[int, str]:
    """Return the headers, by position, of the input columns that the answer repeats.

    An earlier answer's columns are dropped. A user's own column that has the name of a result is renamed.
    """
    names = [header.strip().casefold() for header in table.headers]
    was_scored = table.is_an_answer
    read = {reading.position for reading in table.readings.values()}
    headers = {}
    for position, (header, name) in enumerate(zip(table.headers, names, strict=True)):
        if name not in results:
            headers[position] = header
        elif position in read or not was_scored:
            headers[position] = header + GIVEN
    return headers
