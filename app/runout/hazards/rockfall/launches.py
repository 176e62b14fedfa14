"""A table of launches: a row for each impact that was seen, with its block, time, mass and speed."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from runout.core.arrays import Array, Columns
from runout.core.errors import InvalidInputError
from runout.core.fields import Number
from runout.core.model import Evidence
from runout.seismic.places import seconds_since_1970
from runout.tables.chunk import Chunk
from runout.tables.options import ReadOptions, Text
from runout.tables.reader import read_table

_MEASURED = (
    Number("mass_kg", "kg", "Mass of the block.", example=None, maximum=1e9, aliases=("weight",)),
    Number(
        "velocity_m_s", "m/s", "Its speed.", example=None, maximum=200, required=False, aliases=("speed",)
    ),
)
_FIELDS = (
    Text("block", aliases=("block id", "launch")),
    Text("time", aliases=("time s", "time utc", "impact time", "impact time s", "timestamp")),
    Text("file", required=False, aliases=("record",)),
    Text("evidence", required=False),
    *_MEASURED,
)
_SECONDS = re.compile(r"-?\d*[.,]?\d+")


@dataclass(frozen=True)
class Launches:
    """`times_s` count from 1970 where `dated`, and otherwise from the start of the record or of `files`."""

    blocks: np.ndarray
    times_s: Array
    dated: bool
    files: np.ndarray | None
    measured: Columns
    simulated: bool


def read_launches(path: Path, options: ReadOptions) -> Launches:
    """Any faulty row stops the reading: what is left out can bias a model."""
    try:
        table = read_table(path, _FIELDS, options)
        times_s, dated = _times(table)
        table.raise_errors()
    except InvalidInputError as error:
        raise InvalidInputError(f"{path.name}: {error}") from None
    texts = {name: cells.fill_null("").str.strip_chars() for name, cells in table.texts.items()}
    unknown = np.full(len(table), np.nan)
    return Launches(
        texts["block"].str.to_lowercase().to_numpy().astype(str),
        times_s,
        dated,
        texts["file"].to_numpy().astype(str) if "file" in texts else None,
        {field.name: table.columns.get(field.name, unknown) for field in _MEASURED},
        Evidence.SIMULATED in texts.get("evidence", pl.Series([""])).str.to_lowercase().to_list(),
    )


def _times(table: Chunk) -> tuple[Array, bool]:
    texts = [text.strip() for text in table.texts["time"].fill_null("")]
    dated = not _SECONDS.fullmatch(texts[0])
    times_s = np.array([_time(text, dated) for text in texts])
    form = "like 2026-06-01T10:00:02.350Z" if dated else "in seconds, as in the first row"
    table.findings.settle()
    table.findings.refuse(np.isnan(times_s), "unreadable", "time", f"{{}} is not a time {form}.")
    return times_s, dated


def _time(text: str, dated: bool) -> float:
    if not dated:
        return float(text.replace(",", ".")) if _SECONDS.fullmatch(text) else np.nan
    try:
        return seconds_since_1970(text)
    except ValueError:
        return np.nan
