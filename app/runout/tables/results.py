"""Answers as frames, and as the Parquet parts that the record keeps.

A frame's columns are a stored format, so their names never change:

    row                            the row's number in the upload
    cell:N, number:N               the user's column N (see `Chunk`); `Layout.headers` names it
    site_id, latitude, longitude   whatever the user's headers were; WGS84; null where not given
    the task's outputs             floats, or labels
    in_range, warnings, model, model_version, error      `error` is null where the row was scored
"""

import io
from collections.abc import Iterator, Sequence

import polars as pl

from runout.core.errors import Notice
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Category
from runout.core.model import Model
from runout.core.scoring import Scored
from runout.tables.chunk import Chunk, in_words
from runout.tables.temporary import spool

STATUS_COLUMNS = ("in_range", "warnings", "model", "model_version", "error")


def result_frame(
    scored: Scored, model: Model, notes: Sequence[Notice] = (), chunk: Chunk | None = None
) -> pl.DataFrame:
    """With no `chunk` it has no user's cells, id or position: add those that are known."""
    findings, size = scored.findings, len(scored.findings.refused)
    outputs = {name: pl.Series(values, nan_to_null=True) for name, values in scored.outputs.items()}
    for output in scored.task.outputs:
        if isinstance(output, Category):
            outputs[output.name] = pl.Series(output.labels).gather(outputs[output.name].cast(pl.UInt32))
    answered = pl.lit(pl.Series(~findings.refused))
    warnings = pl.lit(in_words(findings.warnings, size))
    if notes:
        remarks = " ".join(note.message for note in notes)
        warnings = pl.when(answered).then(pl.concat_str(warnings, pl.lit(f" {remarks}")).fill_null(remarks))
    given = chunk.columns if chunk else {}
    position = {
        name: pl.Series(given[name], nan_to_null=True) if name in given else pl.lit(None, pl.Float64)
        for name in (LATITUDE.name, LONGITUDE.name)
    }
    frame = pl.DataFrame(outputs).with_columns(
        **{SITE_ID: (chunk.texts if chunk else {}).get(SITE_ID, pl.lit(None, pl.String))},
        **position,
        in_range=pl.when(answered).then(pl.Series(findings.in_range)),
        warnings=warnings,
        model=pl.lit(model.name),
        model_version=pl.lit(model.version),
        error=chunk.errors() if chunk else in_words(findings.errors, size, with_fields=True),
    )
    return chunk.cells.hstack(frame) if chunk else frame


def part_of(frame: pl.DataFrame) -> bytes:
    """A frame as the record keeps it."""
    part = io.BytesIO()
    frame.write_parquet(part, compression="lz4", statistics=False)
    return part.getvalue()


def has_sites(frame: pl.DataFrame) -> bool:
    """Whether any row names or places a site."""
    return any(frame[name].count() for name in (SITE_ID, LATITUDE.name) if name in frame)


class Parts:
    """Frames as Parquet files, spooled. Iterating gives their bytes."""

    def __init__(self) -> None:
        self._file = spool()
        self._spans: list[tuple[int, int]] = []

    def keep(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add a frame, and hand it on."""
        self.add(part_of(frame))
        return frame

    def add(self, part: bytes) -> None:
        """Add a part as it was stored."""
        self._spans.append((self._file.seek(0, io.SEEK_END), self._file.write(part)))

    def __iter__(self) -> Iterator[bytes]:
        for start, length in self._spans:
            self._file.seek(start)
            yield self._file.read(length)

    def frames(self) -> Iterator[pl.DataFrame]:
        """One in memory at a time."""
        return map(pl.read_parquet, self)

    def __del__(self) -> None:
        self._file.close()
