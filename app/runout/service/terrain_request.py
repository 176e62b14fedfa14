"""Reads and checks all of a terrain request but its rasters, so that a mistake is refused at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.fields import Input, Number
from runout.core.task import FromTerrain, Task
from runout.tables.cells import fixed_value
from runout.tables.map_files import File
from runout.tables.options import SITE, Format, ReadOptions, Shape
from runout.tables.positions import Projection
from runout.tables.reader import Table
from runout.tables.rows import Chunk
from runout.terrain.options import DEM, OUTLETS, RELEASES, SOURCES, TerrainOptions, files_of
from runout.terrain.places import Places

MAX_COMBINATIONS = 100
# A server's limits. Every row carries its shapes, each outlet is outlined, and each slide is run by itself.
MAX_BASIN_ROWS, MAX_OUTLETS, MAX_SLIDE_ROWS = 500_000, 10_000, 5_000


@dataclass(frozen=True, kw_only=True)
class Submission:
    """A terrain request.

    Attributes:
        files: By their names in `terrain.options.FILES`.
        given: The inputs that hold for every row, as typed. Each combination of their values gets a row.
        reading: How to read the outlets or releases.
        geometry: The shape of a GeoJSON feature. None is an outlet's outline, and otherwise the line.
    """

    files: Mapping[str, File]
    given: Mapping[str, Sequence[str]]
    options: TerrainOptions
    reading: ReadOptions
    level: float
    format: Format
    geometry: Shape | None = None


class Scenario(NamedTuple):
    """One combination of the given inputs, and the user's rows as they read with it."""

    values: dict[str, float]
    chunk: Chunk | None


class TerrainRequest:
    """A submission, with its outlets or releases read for each combination of its inputs.

    Attributes:
        asked: The task whose inputs and outputs the rows have. For slides, that is a whole profile's.
        crs: The system of any file that states none.
        measured: The inputs that the files give.
        places, table: The outlets or releases, or None for a whole network.
    """

    def __init__(self, task: Task, submission: Submission) -> None:
        self._task, self._submission = task, submission
        _check_files(task, submission.files)
        options, terrain = submission.options, task.terrain
        self.asked = task.profile.whole if task.profile and not terrain else task
        self.crs = Projection(options.crs, of_geometry=True).crs if options.crs else None
        self.measured = _measurable(terrain, submission.files) if terrain else []
        self.table: Table | None = None
        self.places = None
        if file := submission.files.get(OUTLETS) or submission.files.get(RELEASES):
            reading = replace(submission.reading, crs=options.crs)
            self.places = Places(file, reading, self.crs, options.layer, points_only=bool(terrain))
        self.scenarios = self._read_scenarios()

    @property
    def notes(self) -> list[Notice]:
        """The table's notes, without its hints at columns for what the terrain gives."""
        notes = self.table.notes if self.table else []
        return [note for note in notes if note.code != "column_not_used" or note.field not in self.measured]

    def _read_scenarios(self) -> list[Scenario]:
        """Return each combination of the given inputs, with the outlets or releases as they read with it."""
        given = {name: _values(self.asked, name, texts) for name, texts in self._submission.given.items()}
        if (count := math.prod(map(len, given.values()))) > MAX_COMBINATIONS:
            raise TooLargeError(f"The repeated inputs may make at most {MAX_COMBINATIONS} combinations.")
        fields = list(self.asked.fields.values())
        missing = [f for f in fields if f.required and f.name not in (*given, *self.measured)]
        # The table reader names a missing column well, but knows nothing of the rasters.
        optional = {*self.measured, *SOURCES}
        fields = [
            replace(f, required=False, expected=False) if f.name in optional and isinstance(f, Number) else f
            for f in fields
        ]
        scenarios = []
        for chosen in product(*given.values()):
            values, chunk = dict(zip(given, chosen, strict=True)), None
            if self.places:
                fixed = {name: given[name][value] for name, value in values.items()}
                self.table, chunk = self.places.read([SITE, *fields], fixed)
                missing = [field for field in missing if field.name not in chunk.columns]
                self.check_count(len(chunk), "places", MAX_OUTLETS)
                self.check_count(
                    len(chunk) * count, "rows", MAX_BASIN_ROWS if self._task.terrain else MAX_SLIDE_ROWS
                )
            scenarios.append(Scenario(values, chunk))
        if missing:
            raise InvalidInputError.of(*map(_how_to_give, missing))
        return scenarios

    def check_count(self, count: int, what: str, limit: int) -> None:
        """Refuse a request that passes a limit of the server's. The command has none."""
        most = self._submission.reading.max_rows
        if most and count > min(most, limit):
            raise TooLargeError(
                f"This makes {count:,} {what}, and the limit is {min(most, limit):,}. Ask for fewer at once, "
                "or use the command runout terrain."
            )


def _check_files(task: Task, files: Mapping[str, File]) -> None:
    if not (taken := files_of(task)):
        raise InvalidInputError(f"{task.name} cannot be asked with terrain.")
    for name in files.keys() - set(taken):
        raise refusal("unknown", name, f"{task.name} takes only the files {', '.join(taken)}.")
    if RELEASES in taken and RELEASES not in files:
        raise refusal("missing", RELEASES, "Give a file of the points or polygons where slides start.")


def _measurable(terrain: FromTerrain, files: Mapping[str, File]) -> list[str]:
    """Return those of the task's inputs that these files give."""
    return [name for name in terrain.inputs if files.keys() & SOURCES.get(name, (DEM,))]


def _values(task: Task, name: str, texts: Sequence[str]) -> dict[float, str]:
    """Return an input's distinct values, each with the text that gave it."""
    known = {field.name: field for field in task.inputs}
    if name not in known:
        raise refusal("unknown", name, f"No such input. The inputs are: {', '.join(known)}.")
    if len(texts) > MAX_COMBINATIONS:
        raise TooLargeError(f"An input may be given at most {MAX_COMBINATIONS} times.")
    # 16,20 could be two storms, or one with a decimal comma.
    if any("," in text for text in texts):
        raise refusal("ambiguous", name, "Repeat the input for each value, and write numbers with no comma.")
    return {fixed_value(known[name], text): text for text in texts}


def _how_to_give(field: Input) -> Notice:
    files = f"the file {' or '.join(SOURCES[field.name])}, or " if field.name in SOURCES else ""
    ways = f"?{field.name}=VALUE (--set on the command line), or as a column of the outlets"
    return Notice("missing", field.name, f"Give {files}a value, {field.limits}: {ways}.")
