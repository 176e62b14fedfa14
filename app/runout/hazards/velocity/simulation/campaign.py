"""Runs designs into a table, from which an interrupted campaign goes on."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from pathlib import Path

from runout.core.errors import InvalidInputError
from runout.core.model import Evidence
from runout.hazards.velocity.simulation.engine import Pack
from runout.hazards.velocity.simulation.front import Speeds
from runout.hazards.velocity.simulation.rig import Design, Resolution

HEADER = (*Design._fields, *Speeds._fields, *(field.name for field in fields(Resolution)), "evidence")
# Where those parts of a row begin.
_SPEEDS, _RESOLUTION = len(Design._fields), len(Design._fields) + len(Speeds._fields)


def finished(table: Path, resolution: Resolution) -> dict[Design, Speeds]:
    """The table's runs at this resolution. It may hold others too."""
    if not table.exists() or not table.stat().st_size:
        return {}
    try:
        with table.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = filter(None, csv.reader(file))
        if tuple(header) != HEADER or any(len(row) != len(HEADER) for row in rows):
            raise ValueError(f"each row needs the columns {', '.join(HEADER)}")
        runs = [tuple(map(float, row[:-1])) for row in rows]
    except (ValueError, csv.Error) as error:
        raise InvalidInputError(
            f"{table} is not a table of these simulations ({error}). Mend it, or name a new file."
        ) from error
    return {
        Design(*run[:_SPEEDS]): Speeds(*run[_SPEEDS:_RESOLUTION])
        for run in runs
        if run[_RESOLUTION:] == astuple(resolution)
    }


def simulate(
    designs: Sequence[Design], resolution: Resolution, table: Path, work: Path
) -> Iterator[tuple[Design, Speeds]]:
    """Run each design in a folder of its own under `work`. Its row is saved before it is yielded."""
    if not designs:
        return
    pack = Pack.poured(resolution, work / "pour")
    earlier = table.read_bytes() if table.exists() else b""
    with table.open("a", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if not earlier.endswith(b"\n"):
            # A new table needs its header, and one that an editor saved may need its last line ended.
            writer.writerow(() if earlier else HEADER)
        for design in designs:
            speeds = pack.release(design, work / design.label)
            numbers = (*design, *speeds, *astuple(resolution))
            writer.writerow([*(f"{number:.12g}" for number in numbers), Evidence.SIMULATED])
            yield design, speeds
