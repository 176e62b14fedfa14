"""Reads a table of launches, and lines up its times with the impacts that were picked.

The table has a row for each impact that was seen, with its block, time, mass and speed. As in the paper, its
times become a train of spikes, which is cross-correlated with the seismogram. Here the seismogram is reduced
to its picks, so that small impacts count as much as large ones.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.core.errors import InvalidInputError
from runout.core.fields import Array, Columns, Indices, Number
from runout.core.model import Evidence
from runout.seismic.options import seconds_since_1970
from runout.tables.options import ReadOptions, Text
from runout.tables.reader import read_table
from runout.tables.rows import Chunk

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

MOST_LAG_S = 30.0
# Travel times to the nearest stations differ by about this from impact to impact.
TOLERANCE_S = 0.2
# Of the rows or the picks, whichever are fewer. Within a launch, a third would meet by chance.
LEAST_MATCHED = 0.6
_STEP_S = 0.01
# A block is given a lag of its own, as for another camera's clock, only if that adds this many matches.
_CLEARLY_BETTER = 2.5
_TIED = 0.98


@dataclass(frozen=True)
class Launches:
    """The columns of a launch table.

    `times_s` count from 1970 if `dated`, and otherwise from the start of the seismogram or of each row's
    file.
    """

    blocks: np.ndarray
    times_s: Array
    dated: bool
    files: np.ndarray | None
    measured: Columns
    simulated: bool


def read_launches(path: Path, options: ReadOptions) -> Launches:
    """Read a launch table.

    Any faulty row refuses the whole table, since leaving rows out can bias a model.
    """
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


@dataclass(frozen=True)
class Alignment:
    """For each row, the seconds to add to its time, and the position of its pick (-1 if it has none)."""

    lag_s: Array
    pick: Indices


def align(times_s: Array, blocks: NDArray[Any], picks_s: Array, most_lag_s: float = MOST_LAG_S) -> Alignment:
    """Match rows with picks, which are in order of time and on the same nominal clock."""
    reach = round(most_lag_s / _STEP_S)
    lags_s = np.arange(-reach, reach + 1) * _STEP_S
    by_block = {block: _correlation(times_s[blocks == block], picks_s, reach) for block in np.unique(blocks)}
    joint = np.sum(list(by_block.values()), axis=0)
    common = int(joint.argmax())
    lag_s = np.full(len(times_s), lags_s[common])
    for block, own in by_block.items():
        if own.max() >= own[common] + _CLEARLY_BETTER:
            lag_s[blocks == block] = lags_s[own.argmax()]

    pick = nearest_picks(times_s + lag_s, picks_s)
    if (matched := int((pick >= 0).sum())) < LEAST_MATCHED * max(1, min(len(times_s), len(picks_s))):
        raise InvalidInputError(
            f"Only {matched} of the table's {len(times_s)} times meet one of the {len(picks_s)} impacts in "
            f"the records, at any lag up to {most_lag_s:g} s. A time with no zone is read as UTC. "
            "If the clocks differ by more, raise --max-lag."
        )
    rivals = np.where(np.abs(lags_s - lags_s[common]) > 2 * TOLERANCE_S, joint, 0)
    if rivals.max() > _TIED * joint[common] and np.mean(lag_s == lags_s[common]) > 0.5:
        raise InvalidInputError(
            f"The table's times fit the records equally well at lags of {lags_s[common]:.2f} and "
            f"{lags_s[rivals.argmax()]:.2f} s. Set its clock closer, and lower --max-lag to leave only one."
        )
    return Alignment(lag_s, pick)


def _correlation(times_s: Array, picks_s: Array, reach: int) -> Array:
    """Count roughly how many of the times meet a pick, at each lag from -reach to reach steps."""
    counts = np.zeros(2 * reach + 1)
    for time_s in times_s:
        near = picks_s[slice(*np.searchsorted(picks_s, time_s + np.array([-reach, reach]) * _STEP_S))]
        counts[np.rint((near - time_s) / _STEP_S).astype(np.intp) + reach] += 1
    half = round(TOLERANCE_S / _STEP_S)
    return np.convolve(counts, 1 - np.linspace(-1, 1, 2 * half + 1) ** 2)[half:-half]


def nearest_picks(times_s: Array, picks_s: Array) -> Indices:
    """Return the index of each time's pick, or -1. A pick that two times share is given to neither."""
    if not len(picks_s):
        return np.full(len(times_s), -1)
    nearest = np.searchsorted((picks_s[1:] + picks_s[:-1]) / 2, times_s)
    close = np.abs(picks_s[nearest] - times_s) <= TOLERANCE_S
    claims = np.bincount(nearest[close], minlength=len(picks_s))
    return np.where(close & (claims[nearest] == 1), nearest, -1)
