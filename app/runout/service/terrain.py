"""Answers a task from terrain files. All of it is heavy work, and it needs the `terrain` extra.

Terrain only derives inputs: a basin's measures go to `score`, and a slide's path to `service.slides`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import shapely

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Array, Choice, Columns, Input
from runout.core.findings import Finding, Findings
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.task import Task
from runout.service.batch import SAME_SITE, repeated_headers
from runout.service.slides import PATH_COLUMNS, columns_along, slide_frame
from runout.service.terrain_request import MAX_BASIN_ROWS, Submission, TerrainRequest
from runout.tables.grid import ROW
from runout.tables.map_files import WGS84, Geometries
from runout.tables.options import LINE, OUTLINE, Layout
from runout.tables.results import STATUS_COLUMNS, result_frame
from runout.tables.rows import Chunk
from runout.tables.vectors import Features
from runout.terrain.basins import Basins, basins_at_outlets, basins_of_network, position_id
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage, Progress, silent
from runout.terrain.elevations import is_striped
from runout.terrain.options import DEM, OUTLETS, STRIPED, TerrainOptions
from runout.terrain.paths import trace_paths
from runout.terrain.rasters import read_dem

_ROWS_PER_FRAME = 16_384
# A basin's area is found to within this share, so a smaller difference from a survey says nothing.
_DISAGREEMENT = 0.15
_POSITION = (LATITUDE.name, LONGITUDE.name)


class TerrainAnalysis:
    """One terrain being scored. Making it does the work, after checking all that is quick to check.

    Attributes:
        dem: The terrain model, on the grid that was worked on.
        layout: The answer's columns, and its notes.
    """

    def __init__(self, task: Task, model: Model, submission: Submission, progress: Progress = silent) -> None:
        self._task, self._model, self._submission, self._progress = task, model, submission, progress
        self._request = TerrainRequest(task, submission)
        options, terrain = submission.options, task.terrain
        self._notes = self._request.notes
        self._row_notes = [note for note in self._notes if note.code != "converted"]

        progress("Reading the terrain")
        self.dem = read_dem(
            submission.files[DEM],
            crs=self._request.crs,
            elevation_unit=options.elevation_unit,
            max_cell_m=terrain.max_cell_m if terrain else math.inf,
        )
        frames, found = self._score_basins(terrain.max_cell_m) if terrain else self._score_slides()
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

    def _find_basins(self) -> Basins:
        files, options = self._submission.files, self._submission.options
        burn = read_burn(
            self.dem,
            dnbr=files.get("dnbr"),
            severity=files.get("severity"),
            soil_kf=files.get("soil_kf"),
            perimeter=files.get("perimeter"),
            crs=self._request.crs,
            dnbr_scale=options.dnbr_scale,
            dnbr_breaks=options.dnbr_breaks,
        )
        drainage, chunk = Drainage(self.dem, self._progress), self._request.scenarios[0].chunk
        if not (self._request.places and chunk):
            return basins_of_network(drainage, burn, options)
        longitude, latitude = shapely.bounds(self._request.places.shapes(chunk))[:, :2].T
        snapping = {"snap_m": options.snap_m, "min_area_km2": options.min_area_km2}
        return basins_at_outlets(
            drainage, longitude, latitude, burn, name=self._request.places.file.name, **snapping
        )

    def _score_basins(self, max_cell_m: float) -> tuple[list[pl.DataFrame], list[str]]:
        """Return a frame for each scenario, and the names of the columns that terrain adds."""
        basins = self._find_basins()
        self._request.check_count(len(basins) * len(self._request.scenarios), "rows", MAX_BASIN_ROWS)
        self._notes += [Notice("not_scored", None, note) for note in basins.notes]
        self._notes += _notes_on_measures(self._request.measured, self._submission.options)
        extras = {name: _shown(values).round(1) for name, values in basins.extras.items()}
        if "terminal" in extras:
            extras["terminal"] = extras["terminal"].cast(pl.Boolean)
        shapes = {OUTLINE: _wkb(basins.outlines()), LINE: _wkb(basins.lines())}
        position = {LATITUDE.name: basins.latitude.round(7), LONGITUDE.name: basins.longitude.round(7)}
        # The answer shows these very numbers, so that sending it to a batch gives the same results.
        measured = {
            name: _shown(basins.inputs[name]).round_sig_figs(6).to_numpy() for name in self._request.measured
        }
        striped = np.full(len(basins), max_cell_m < math.inf and is_striped(self.dem.elevation))
        self._progress("Scoring")
        frames = []
        for values, chunk in self._request.scenarios:
            findings = chunk.findings if chunk else Findings(len(basins))
            _add_findings(findings, basins)
            findings.flag_out_of_range(striped, STRIPED.field, STRIPED.message)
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
        is_an_answer = self._request.table is not None and self._request.table.is_an_answer
        for name in (name for name in measured if name in given and (name in fixed or not is_an_answer)):
            merged[name] = np.where(np.isnan(given[name]), measured[name], given[name])
            differs = np.abs(given[name] - measured[name]) > _DISAGREEMENT * np.abs(measured[name])
            message = f"{name} is as you gave it. The terrain gives {{}}."
            findings.warn(differs, "differs_from_terrain", name, message, measured[name])
        return merged

    def _score_slides(self) -> tuple[list[pl.DataFrame], list[str]]:
        """Return a frame for each scenario, and the names of the columns that terrain adds."""
        profile, places, first = self._task.profile, self._request.places, self._request.scenarios[0].chunk
        assert profile and places and first
        shapes = places.shapes(first)
        releases = Features(places.file, pl.DataFrame(), shapes, WGS84)
        paths = trace_paths(Drainage(self.dem, self._progress), releases)
        ids = [None if shape is None else position_id(*shape.centroid.coords[0]) for shape in shapes]
        polygons = shapely.orient_polygons(shapes)
        polygons[shapely.get_dimensions(shapes) < 2] = None
        self._progress("Scoring")
        frames = []
        for values, chunk in self._request.scenarios:
            assert chunk
            placed = {SITE_ID: _site_ids(chunk, ids, chunk.findings), OUTLINE: _wkb(polygons)}
            frame = slide_frame(profile, self._model, self._submission.level, chunk, paths, self._row_notes)
            frames.append(frame.with_columns(**self._inputs_shown(chunk.columns, values), **placed))
        return frames, list(PATH_COLUMNS)

    def _inputs_shown(self, inputs: Columns, given: Iterable[str]) -> dict[str, pl.Series]:
        names = (*_POSITION, *given, *self._request.measured)
        return {name: _shown(inputs[name], self._request.asked.fields[name]) for name in names}

    def _layout(self, found: Sequence[str]) -> Layout:
        along = (
            columns_along(self._task.profile)
            if self._task.profile and self._request.asked is not self._task
            else ()
        )
        submission, table = self._submission, self._request.table
        readings = table.readings if table else {}
        named = () if SITE_ID in readings else (SITE_ID,)
        shown = (
            *named,
            *_POSITION,
            *submission.given,
            *found,
            *self._request.asked.output_columns,
            *STATUS_COLUMNS,
        )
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
