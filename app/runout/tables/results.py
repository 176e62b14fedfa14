"""Builds answers as frames, and keeps them as the Parquet parts that the record stores.

A frame's columns are a stored format, so their names never change:

    row                            the row's number in the upload
    cell:N, number:N               the user's column N (see `Chunk`); `Layout.headers` names it
    site_id, latitude, longitude   whatever the user's headers were; WGS84; null where not given
    the task's outputs             floats, or labels
    in_range, warnings, model, model_version, error      `error` is null where the row was scored
    outline, line                  only from terrain: WKB in WGS84, or null
"""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from runout.core.errors import Notice
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Category, Indices
from runout.core.model import Model
from runout.core.scoring import Scored
from runout.tables.grid import repeated
from runout.tables.rows import Chunk, in_words
from runout.tables.temporary import spool

Item = TypeVar("Item")
Result = TypeVar("Result")

STATUS_COLUMNS = ("in_range", "warnings", "model", "model_version", "error")
_BYTES_PER_SLICE = 16 * 2**20
_ITEMS_AHEAD = 2
# Each thread has a heap of its own, so new ones for each table would fault all of their memory in afresh.
_THREADS = ThreadPoolExecutor(os.cpu_count(), "table")


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield the results in order, while threads work on the next few. numpy and polars release the GIL."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        # A small table does not queue behind a large one.
        yield from map(work, first)
        return
    results = (_THREADS.submit(work, item) for item in chain(first, rest))
    pending = deque(islice(results, _ITEMS_AHEAD))
    while pending:
        pending.extend(islice(results, 1))
        yield pending.popleft().result()


def result_frame(
    scored: Scored, model: Model, notes: Sequence[Notice] = (), chunk: Chunk | None = None
) -> pl.DataFrame:
    """Return the answer for some scored rows, with the `notes` among each answered row's warnings.

    Without a `chunk` the frame has none of the user's cells, and its ids and positions are null.
    """
    findings, size = scored.findings, len(scored.findings.refused)
    outputs = {name: pl.Series(values, nan_to_null=True) for name, values in scored.outputs.items()}
    for output in scored.task.outputs:
        if isinstance(output, Category):
            outputs[output.name] = pl.Series(output.labels)[outputs[output.name].cast(pl.UInt32)]
    refused, warnings = pl.Series(findings.refused), in_words(findings.warnings, size)
    if notes:
        remarks = " ".join(note.message for note in notes)
        warnings = (warnings + f" {remarks}").fill_null(remarks).set(refused, None)
    given = chunk.columns if chunk else {}
    position = {
        name: pl.Series(given[name], nan_to_null=True) if name in given else repeated(None, size, pl.Float64)
        for name in (LATITUDE.name, LONGITUDE.name)
    }
    columns = {
        **outputs,
        SITE_ID: (chunk.texts if chunk else {}).get(SITE_ID, repeated(None, size)),
        **position,
        "in_range": pl.Series(findings.in_range).set(refused, None),
        "warnings": warnings,
        "model": repeated(model.name, size),
        "model_version": repeated(model.version, size),
        "error": chunk.errors() if chunk else in_words(findings.errors, size, with_fields=True),
    }
    return pl.DataFrame(
        [*(chunk.cells if chunk else ()), *(cells.alias(name) for name, cells in columns.items())]
    )


def text_bytes(frame: pl.DataFrame, names: Iterable[str]) -> Indices:
    """Return the size in bytes of each row's text in these columns."""
    sizes = np.zeros(frame.height, np.intp)
    for name in names:
        sizes += frame[name].str.len_bytes().fill_null(0).to_numpy()
    return sizes


def slices(frame: pl.DataFrame, markup_bytes: int) -> Iterator[pl.DataFrame]:
    """Split a frame into slices small enough to write at once, if each row adds `markup_bytes`."""
    texts = (name for name, kind in frame.schema.items() if kind == pl.String)
    # An escape, such as \u0001, makes a character up to seven times as long.
    ends = np.cumsum(7 * text_bytes(frame, texts) + markup_bytes)
    starts = np.flatnonzero(np.diff(ends // _BYTES_PER_SLICE, prepend=-1)).tolist()
    return (frame[start:end] for start, end in pairwise([*starts, frame.height]))


def has_sites(frame: pl.DataFrame) -> bool:
    """Return whether any row has a site's id or a position."""
    return any(frame[name].count() for name in (SITE_ID, LATITUDE.name) if name in frame)


class Parts:
    """Frames that are kept as Parquet in one temporary file. Iterating gives each part's bytes."""

    def __init__(self) -> None:
        self._file = spool()
        self._spans: list[tuple[int, int]] = []

    def keep(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add a frame as a part, and return the frame."""
        frame.write_parquet(part := io.BytesIO(), compression="snappy", statistics=False)
        self.add(part.getvalue())
        return frame

    def add(self, part: bytes) -> None:
        """Add a part that is already Parquet."""
        self._spans.append((self._file.seek(0, io.SEEK_END), self._file.write(part)))

    def __iter__(self) -> Iterator[bytes]:
        for start, length in self._spans:
            self._file.seek(start)
            yield self._file.read(length)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the parts as frames, with one in memory at a time."""
        return map(pl.read_parquet, self)

    def __del__(self) -> None:
        self._file.close()
