"""Answers a task from terrain files. All of it is heavy work, and it needs the `terrain` extra.

Terrain only derives inputs: a basin's measures go to `score`, and a slide's path to `service.slides`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
import shapely

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Array, Choice, Columns, Input, Number
from runout.core.findings import Finding, Findings
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.task import FromTerrain, Task
from runout.service.batch import SAME_SITE, repeated_headers
from runout.service.slides import PATH_COLUMNS, columns_along, slide_frame
from runout.tables.cells import fixed_value
from runout.tables.grid import ROW
from runout.tables.map_files import WGS84, File, Geometries
from runout.tables.options import LINE, OUTLINE, SITE, Format, Layout, ReadOptions, Shape
from runout.tables.positions import Projection
from runout.tables.reader import Table
from runout.tables.results import STATUS_COLUMNS, result_frame
from runout.tables.rows import Chunk
from runout.tables.vectors import Features
from runout.terrain.basins import Basins, basins_at_outlets, basins_of_network, position_id
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage, Progress, silent
from runout.terrain.options import DEM, OUTLETS, RELEASES, SOURCES, TerrainOptions, files_of
from runout.terrain.paths import trace_paths
from runout.terrain.places import Places
from runout.terrain.rasters import read_dem

MAX_COMBINATIONS = 100
# A server's limits. Every row carries its shapes, each outlet is outlined, and each slide is run by itself.
MAX_BASIN_ROWS, MAX_OUTLETS, MAX_SLIDE_ROWS = 500_000, 10_000, 5_000
_ROWS_PER_FRAME = 16_384
# A basin's area is found to within this share, so a smaller difference from a survey says nothing.
_DISAGREEMENT = 0.15
_POSITION = (LATITUDE.name, LONGITUDE.name)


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


class _Scenario(NamedTuple):
    """One combination of the given inputs, and the user's rows as they read with it."""

    values: dict[str, float]
    chunk: Chunk | None


class TerrainAnalysis:
    """One terrain being scored. Making it does the work, after checking all that is quick to check.

    Attributes:
        dem: The terrain model, on the grid that was worked on.
        layout: The answer's columns, and its notes.
    """

    def __init__(self, task: Task, model: Model, submission: Submission, progress: Progress = silent) -> None:
        self._task, self._model, self._submission, self._progress = task, model, submission, progress
        _check_files(task, submission.files)
        options, terrain = submission.options, task.terrain
        self._asked = task.profile.whole if task.profile and not terrain else task
        self._crs = Projection(options.crs, of_geometry=True).crs if options.crs else None
        self._measured = _measurable(terrain, submission.files) if terrain else []
        self._table: Table | None = None
        self._places = None
        if file := submission.files.get(OUTLETS) or submission.files.get(RELEASES):
            reading = replace(submission.reading, crs=options.crs)
            self._places = Places(file, reading, self._crs, options.layer, points_only=bool(terrain))
        self._scenarios = self._read_scenarios()
        self._notes: list[Notice] = list(self._table.notes) if self._table else []
        self._row_notes = [note for note in self._notes if note.code != "converted"]

        progress("Reading the terrain")
        self.dem = read_dem(
            submission.files[DEM],
            crs=self._crs,
            elevation_unit=options.elevation_unit,
            max_cell_m=terrain.max_cell_m if terrain else math.inf,
        )
        frames, found = self._score_basins() if terrain else self._score_slides()
        self._frame = _interleaved(frames)
        self.layout = self._layout(found)
        self.rows, self.errors = self._frame.height, self._frame["error"].drop_nulls()

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the answer in parts. Raise `InvalidInputError` at the end if every row failed."""
        self._progress("Writing the answer")
        yield from self._frame.iter_slices(_ROWS_PER_FRAME)
        if len(self.errors) == self.rows:
            reasons = " ".join(
                [*self.errors.unique(maintain_order=True)[:3], *(n.message for n in self._row_notes)]
            )
            raise InvalidInputError(f'No row can be scored on "{self.dem.name}". {reasons}')

    def _read_scenarios(self) -> list[_Scenario]:
        """Return each combination of the given inputs, with the outlets or releases as they read with it."""
        given = {name: _values(self._asked, name, texts) for name, texts in self._submission.given.items()}
        if (count := math.prod(map(len, given.values()))) > MAX_COMBINATIONS:
            raise TooLargeError(f"The repeated inputs may make at most {MAX_COMBINATIONS} combinations.")
        fields = list(self._asked.fields.values())
        missing = [f for f in fields if f.required and f.name not in (*given, *self._measured)]
        # The table reader names a missing column well, but knows nothing of the rasters.
        optional = {*self._measured, *SOURCES}
        fields = [
            replace(f, required=False, expected=False) if f.name in optional and isinstance(f, Number) else f
            for f in fields
        ]
        scenarios = []
        for chosen in product(*given.values()):
            values, chunk = dict(zip(given, chosen, strict=True)), None
            if self._places:
                fixed = {name: given[name][value] for name, value in values.items()}
                self._table, chunk = self._places.read([SITE, *fields], fixed)
                missing = [field for field in missing if field.name not in chunk.columns]
                self._check_count(len(chunk), "places", MAX_OUTLETS)
                self._check_count(
                    len(chunk) * count, "rows", MAX_BASIN_ROWS if self._task.terrain else MAX_SLIDE_ROWS
                )
            scenarios.append(_Scenario(values, chunk))
        if missing:
            raise InvalidInputError.of(*map(_how_to_give, missing))
        return scenarios

    def _check_count(self, count: int, what: str, limit: int) -> None:
        """Refuse a request that passes a limit of the server's. The command has none."""
        most = self._submission.reading.max_rows
        if most and count > min(most, limit):
            raise TooLargeError(
                f"This makes {count:,} {what}, and the limit is {min(most, limit):,}. Ask for fewer at once, "
                "or use the command runout terrain."
            )

    def _find_basins(self) -> Basins:
        files, options = self._submission.files, self._submission.options
        burn = read_burn(
            self.dem,
            dnbr=files.get("dnbr"),
            severity=files.get("severity"),
            soil_kf=files.get("soil_kf"),
            perimeter=files.get("perimeter"),
            crs=self._crs,
            dnbr_scale=options.dnbr_scale,
            dnbr_breaks=options.dnbr_breaks,
        )
        drainage, chunk = Drainage(self.dem, self._progress), self._scenarios[0].chunk
        if not (self._places and chunk):
            return basins_of_network(drainage, burn, options)
        longitude, latitude = shapely.bounds(self._places.shapes(chunk))[:, :2].T
        snapping = {"snap_m": options.snap_m, "min_area_km2": options.min_area_km2}
        return basins_at_outlets(drainage, longitude, latitude, burn, name=self._places.file.name, **snapping)

    def _score_basins(self) -> tuple[list[pl.DataFrame], list[str]]:
        """Return a frame for each scenario, and the names of the columns that terrain adds."""
        basins = self._find_basins()
        self._check_count(len(basins) * len(self._scenarios), "rows", MAX_BASIN_ROWS)
        self._notes += [Notice("not_scored", None, note) for note in basins.notes]
        self._notes += _notes_on_measures(self._measured, self._submission.options)
        extras = {name: _shown(values).round(1) for name, values in basins.extras.items()}
        if "terminal" in extras:
            extras["terminal"] = extras["terminal"].cast(pl.Boolean)
        shapes = {OUTLINE: _wkb(basins.outlines()), LINE: _wkb(basins.lines())}
        position = {LATITUDE.name: basins.latitude.round(7), LONGITUDE.name: basins.longitude.round(7)}
        # The answer shows these very numbers, so that sending it to a batch gives the same results.
        measured = {name: _shown(basins.inputs[name]).round_sig_figs(6).to_numpy() for name in self._measured}
        self._progress("Scoring")
        frames = []
        for values, chunk in self._scenarios:
            findings = chunk.findings if chunk else Findings(len(basins))
            _add_findings(findings, basins)
            given = chunk.columns if chunk else {n: np.full(len(basins), v) for n, v in values.items()}
            inputs = given | self._merged(measured, given, values, findings) | position
            ids = _site_ids(chunk, basins.ids, findings)
            scored = score(self._task, self._model, inputs, self._submission.level, findings)
            shown = self._inputs_shown(inputs, values)
            frame = result_frame(scored, self._model, self._row_notes, chunk)
            frames.append(frame.with_columns(**shown, **extras, **shapes, **{SITE_ID: ids}))
        return frames, [*measured, *extras]

    def _merged(
        self, measured: Columns, given: Columns, fixed: Mapping[str, float], findings: Findings
    ) -> Columns:
        """Return the terrain's measures, except where the user gives a value, such as a surveyed length."""
        merged = dict(measured)
        # An earlier answer's measures are those of another terrain or burn, not the user's own.
        is_an_answer = self._table is not None and self._table.is_an_answer
        for name in (name for name in measured if name in given and (name in fixed or not is_an_answer)):
            merged[name] = np.where(np.isnan(given[name]), measured[name], given[name])
            differs = np.abs(given[name] - measured[name]) > _DISAGREEMENT * np.abs(measured[name])
            message = f"{name} is as you gave it. The terrain gives {{}}."
            findings.warn(differs, "differs_from_terrain", name, message, measured[name])
        return merged

    def _score_slides(self) -> tuple[list[pl.DataFrame], list[str]]:
        """Return a frame for each scenario, and the names of the columns that terrain adds."""
        profile, places, first = self._task.profile, self._places, self._scenarios[0].chunk
        assert profile and places and first
        shapes = places.shapes(first)
        releases = Features(places.file, pl.DataFrame(), shapes, WGS84)
        paths = trace_paths(Drainage(self.dem, self._progress), releases)
        ids = [None if shape is None else position_id(*shape.centroid.coords[0]) for shape in shapes]
        polygons = shapely.orient_polygons(shapes)
        polygons[shapely.get_dimensions(shapes) < 2] = None
        self._progress("Scoring")
        frames = []
        for values, chunk in self._scenarios:
            assert chunk
            placed = {SITE_ID: _site_ids(chunk, ids, chunk.findings), OUTLINE: _wkb(polygons)}
            frame = slide_frame(profile, self._model, self._submission.level, chunk, paths, self._row_notes)
            frames.append(frame.with_columns(**self._inputs_shown(chunk.columns, values), **placed))
        return frames, list(PATH_COLUMNS)

    def _inputs_shown(self, inputs: Columns, given: Iterable[str]) -> dict[str, pl.Series]:
        names = (*_POSITION, *given, *self._measured)
        return {name: _shown(inputs[name], self._asked.fields[name]) for name in names}

    def _layout(self, found: Sequence[str]) -> Layout:
        along = (
            columns_along(self._task.profile) if self._task.profile and self._asked is not self._task else ()
        )
        submission, table = self._submission, self._table
        readings = table.readings if table else {}
        named = () if SITE_ID in readings else (SITE_ID,)
        shown = (*named, *_POSITION, *submission.given, *found, *self._asked.output_columns, *STATUS_COLUMNS)
        results = tuple(dict.fromkeys(shown))
        layout = Layout(
            results=results,
            format=submission.format,
            readings={name: reading for name, reading in readings.items() if name not in results},
            notes=tuple(self._notes),
            evidence=self._model.evidence,
            level=submission.level,
            geometry=submission.geometry or ("outline" if OUTLETS in submission.files else "line"),
            varied=tuple(name for name, values in submission.given.items() if len(values) > 1),
            along=along,
        )
        if not table:
            return layout
        headers = repeated_headers(table, (*results, *along))
        if table.is_an_answer:
            headers = {at: header for at, header in headers.items() if table.headers[at] not in results}
        return replace(layout, headers=headers, dialect=table.dialect, sheet=table.sheet)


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


def _notes_on_measures(measured: Sequence[str], options: TerrainOptions) -> list[Notice]:
    notes = {
        "channel_length_km": "is the longest flow path, which is longer than a surveyed main channel.",
        "drainage_density_km_km2": f"counts channels that drain {options.min_area_km2:g} km2 or more.",
    }
    return [
        Notice("derived", name, f"{name} from terrain {notes[name]}") for name in measured if name in notes
    ]


def _add_findings(findings: Findings, basins: Basins) -> None:
    """Give the basins' errors and warnings to their rows. An unreadable row keeps its own error."""
    findings.settle()
    rows_of = defaultdict(list)
    for row, notice in basins.errors.items():
        rows_of[notice].append(row)
    for notice, rows in rows_of.items():
        findings.refuse(np.isin(np.arange(len(basins)), rows), notice.code, notice.field, notice.message)
    findings.warnings += [
        Finding(n.code, n.field, n.message, at, None, 0) for n, at in basins.warnings.items()
    ]


def _site_ids(chunk: Chunk | None, by_position: Sequence[str | None], findings: Findings) -> pl.Series:
    """Return each row's own id, or else that of its position, and warn of those that repeat."""
    ids = pl.Series(by_position, dtype=pl.String)
    if chunk and SITE_ID in chunk.texts:
        ids = chunk.texts[SITE_ID].replace("", None).fill_null(pl.lit(ids))
    findings.warn((ids.is_duplicated() & ids.is_not_null()).to_numpy(), "repeated", SITE_ID, SAME_SITE)
    return ids


def _shown(values: Array, field: Input | None = None) -> pl.Series:
    """Return a column as the answer shows it, with nulls and labels."""
    series = pl.Series(values, nan_to_null=True)
    return pl.Series(field.labels).gather(series.cast(pl.UInt32)) if isinstance(field, Choice) else series


def _wkb(shapes: Geometries) -> pl.Series:
    """Return shapes as they are stored. Seven decimals of a degree are a centimetre."""
    rounded = shapely.transform(shapes, lambda positions: positions.round(7))
    return pl.Series(shapely.to_wkb(rounded).tolist(), dtype=pl.Binary)


def _interleaved(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Join the scenarios' frames so that each place's rows stand together, and no two have one number."""
    frame = pl.concat(frames, how="diagonal_relaxed")
    if len(frames) == 1 and ROW in frame:
        return frame
    order = np.arange(frame.height).reshape(len(frames), -1).T.ravel()
    return frame[order].with_columns(pl.int_range(1, frame.height + 1).alias(ROW))
