"""Answers a profile along each path that was traced on a terrain, and places its line and its stops."""

import math
from collections.abc import Sequence

import polars as pl
import shapely

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import LATITUDE, LONGITUDE, Category, Columns
from runout.core.findings import notices_by_row
from runout.core.model import Model
from runout.core.task import DISTANCE, ELEVATION, Profile
from runout.service.profile import Survey, answer_profile
from runout.tables.grid import ROW
from runout.tables.options import LINE, STOPS
from runout.tables.rows import Chunk
from runout.terrain.paths import SlidePath

_PATH_LENGTH = "path_length_m"
PATH_COLUMNS = (*(prefix + f.name for prefix in STOPS.values() for f in (LATITUDE, LONGITUDE)), _PATH_LENGTH)
_PATH_ENDS = {
    "rim": "Its path leaves the terrain model after {:.0f} m: give a larger one.",
    "water": "Its path enters water after {:.0f} m, where it could raise a wave.",
    "length": "Its path was followed for only {:.0f} m.",
}


def columns_along(profile: Profile) -> tuple[str, ...]:
    """Return the columns that hold a list, with a value for each vertex of a row's line."""
    return DISTANCE.name, ELEVATION.name, *profile.points.output_columns


def slide_frame(
    profile: Profile,
    model: Model,
    level: float,
    releases: Chunk,
    paths: Sequence[SlidePath | Notice],
    notes: Sequence[Notice],
) -> pl.DataFrame:
    """Return the releases' cells and answers, with the `notes` among each answered row's warnings."""
    rows: list[dict[str, object]] = []
    warned = notices_by_row(releases.findings.warnings)
    for row, (number, path) in enumerate(zip(releases.cells[ROW], paths, strict=True)):
        if releases.findings.refused[row]:
            rows.append({})
        elif isinstance(path, Notice):
            rows.append({"error": f"Row {number}: {path.message}"})
        else:
            inputs = {name: values[[row]] for name, values in releases.columns.items()}
            try:
                rows.append(_slide(profile, model, level, inputs, path, [*warned.get(row, ()), *notes]))
            except InvalidInputError as error:
                rows.append({"error": f"Row {number}: {error}"})

    classes = [output.name for output in profile.whole.outputs if isinstance(output, Category)]
    schema: dict[str, pl.DataType] = {
        **dict.fromkeys((*profile.whole.output_columns, *PATH_COLUMNS), pl.Float64()),
        **dict.fromkeys((*classes, "warnings", "error"), pl.String()),
        **dict.fromkeys(columns_along(profile), pl.List(pl.Float64)),
        "in_range": pl.Boolean(),
        LINE: pl.Binary(),
    }
    answers = pl.DataFrame(rows, schema).with_columns(
        pl.col(columns_along(profile)).list.eval(pl.element().fill_nan(None).round(2)),
        pl.col(pl.Float64).fill_nan(None),
        error=pl.lit(releases.errors()).fill_null(pl.col("error")),
        model=pl.lit(model.name),
        model_version=pl.lit(model.version),
    )
    return releases.cells.hstack(answers)


def _slide(
    profile: Profile, model: Model, level: float, inputs: Columns, path: SlidePath, notes: Sequence[Notice]
) -> dict[str, object]:
    """Return one release's answer, with its line as far as the farthest stop. A stop past the path is NaN."""
    ground = {DISTANCE.name: path.distance_m, ELEVATION.name: path.elevation_m}
    answer = answer_profile(profile, model, Survey.of_columns(inputs, ground), level)
    stops = (answer.outputs[name] for name in (profile.stop, f"{profile.stop}_high"))
    likely, farthest = (stop if isinstance(stop, float) else math.nan for stop in stops)
    positions = {
        prefix + field.name: round(degrees, 7)
        for prefix, distance in zip(STOPS.values(), (likely, farthest), strict=True)
        for field, degrees in zip((LONGITUDE, LATITUDE), path.position_at(distance), strict=True)
    }
    warnings = [notice.message for notice in (*notes, *answer.warnings)]
    if math.isnan(farthest):
        warnings.append(_PATH_ENDS[path.end].format(path.distance_m[-1]))
    # The line ends at the first vertex past the stop, so that each vertex has its values. NaN sorts last.
    points = answer.points[: max(int(path.distance_m.searchsorted(farthest)), 1) + 1]
    return {
        **answer.outputs,
        **positions,
        **{name: [point[name] for point in points] for name in points[0]},
        _PATH_LENGTH: round(path.distance_m[-1], 1),
        LINE: shapely.linestrings(path.positions[: len(points)].round(7)).wkb,
        "in_range": answer.in_range,
        "warnings": " ".join(warnings) or None,
    }
