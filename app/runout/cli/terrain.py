"""`runout terrain`: scores the basins or slides of a terrain model, with no server."""

from collections import defaultdict
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from runout.cli import common
from runout.core.errors import InvalidInputError, needing_extra, refusal
from runout.core.model import DEFAULT_LEVEL
from runout.tables.options import HELP, Format, Shape
from runout.terrain.options import DEM, FILES, ElevationUnit, TerrainOptions


def _file(name: str) -> Any:
    return typer.Option(help=FILES[name], rich_help_panel="Files")


def _option(name: str) -> Any:
    """Describe one of the terrain's options in the API's words."""
    field = TerrainOptions.model_fields[name]
    shown = f"{field.default:g}" if isinstance(field.default, float) else False
    return typer.Option(help=field.description, show_default=shown, rich_help_panel="Terrain")


def terrain(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="A volume task, a risk task, or front-velocity.")],
    dem: Annotated[Path, typer.Argument(help=FILES[DEM])],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .gpkg, .geojson, .csv, .xlsx or .json. Else standard output."),
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="INPUT=VALUE", help="A value for every row. Repeat an input for a row each."
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Leave it out for the task's default.")] = None,
    level: Annotated[float, typer.Option(help="The probability of the interval.")] = DEFAULT_LEVEL,
    format: Annotated[Format | None, typer.Option(help="By default the output's extension, or csv.")] = None,
    geometry: Annotated[Shape | None, typer.Option(help=HELP["geometry"])] = None,
    outlets: Annotated[Path | None, _file("outlets")] = None,
    releases: Annotated[Path | None, _file("releases")] = None,
    dnbr: Annotated[Path | None, _file("dnbr")] = None,
    severity: Annotated[Path | None, _file("severity")] = None,
    soil_kf: Annotated[Path | None, _file("soil_kf")] = None,
    perimeter: Annotated[Path | None, _file("perimeter")] = None,
    crs: Annotated[str | None, _option("crs")] = None,
    elevation_unit: Annotated[ElevationUnit | None, _option("elevation_unit")] = None,
    layer: Annotated[str | None, _option("layer")] = None,
    snap_m: Annotated[float | None, _option("snap_m")] = None,
    dnbr_scale: Annotated[float | None, _option("dnbr_scale")] = None,
    dnbr_breaks: Annotated[str | None, _option("dnbr_breaks")] = None,
    min_area_km2: Annotated[float | None, _option("min_area_km2")] = None,
    max_area_km2: Annotated[float | None, _option("max_area_km2")] = None,
    max_length_m: Annotated[float | None, _option("max_length_m")] = None,
    min_burned_area_km2: Annotated[float | None, _option("min_burned_area_km2")] = None,
    min_burned_fraction: Annotated[float | None, _option("min_burned_fraction")] = None,
    min_gradient: Annotated[float | None, _option("min_gradient")] = None,
    max_confinement_deg: Annotated[float | None, _option("max_confinement_deg")] = None,
    encoding: common.Encoding = None,
    sheet: common.Sheet = None,
    columns: common.Columns = None,
    decimal: common.DecimalMark = None,
) -> None:
    """Score a terrain's basins or slides, with no server. Exits with 3 if some rows fail, and 1 if all do."""
    started = monotonic()
    from runout.service.models import open_catalog
    from runout.settings import load_settings
    from runout.tables.writers import write

    with needing_extra("terrain", "This command"):
        from runout.service.terrain import TerrainAnalysis
        from runout.service.terrain_request import Submission
        from runout.tables.map_files import File

    def progress(stage: str) -> None:
        typer.echo(f"{monotonic() - started:5.1f} s  {stage}", err=True)

    # The files and the terrain's options are the parameters of the same names.
    passed = {name: value for name, value in context.params.items() if value is not None}
    paths = {name: Path(passed[name]) for name in FILES if name in passed}
    common.check_request(level, output, paths.values())
    submission = Submission(
        files={name: File.of(path) for name, path in paths.items()},
        given=_given(set_ or []),
        options=_options({name: passed[name] for name in TerrainOptions.model_fields if name in passed}),
        reading=common.read_options(None, encoding, sheet, columns, decimal),
        level=level,
        format=format or common.format_of(output),
        geometry=geometry,
    )
    catalog = open_catalog(load_settings())
    declared = catalog.task(task)
    with common.written(output) as destination:
        analysis = TerrainAnalysis(declared, catalog.model(declared, model), submission, progress)
        write(submission.format, analysis.layout, analysis.frames(), destination)
    notes = (note.message for note in analysis.layout.notes)
    for message in (*notes, *analysis.errors.unique(maintain_order=True)[:10]):
        typer.echo(message, err=True)
    typer.echo(f"Scored {analysis.rows - len(analysis.errors):,} of {analysis.rows:,} rows.", err=True)
    if len(analysis.errors):
        raise typer.Exit(common.SOME_ROWS_FAILED)


def _given(pairs: list[str]) -> dict[str, list[str]]:
    given = defaultdict(list)
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise InvalidInputError("Give each value with its input, as in --set setting=rainfall.")
        given[name.strip()].append(value)
    return given


def _options(values: dict[str, object]) -> TerrainOptions:
    try:
        return TerrainOptions.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{fault['loc'][0]}".replace("_", "-")
        raise refusal("invalid", option, f"{fault['msg'].removeprefix('Value error, ')}.") from None
