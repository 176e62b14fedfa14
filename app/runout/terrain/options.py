"""The files and options of a terrain request. This loads no GIS library, so start-up can describe them."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from runout.core.errors import Notice
from runout.core.task import Task

DEM, OUTLETS, RELEASES = "dem", "outlets", "releases"
FILES = {
    DEM: "The terrain model, as GeoTIFF or Esri ASCII.",
    OUTLETS: "Points whose basins are scored, as a table or a GIS file. Their other columns are inputs. "
    "Without it, every segment of the channel network is scored.",
    RELEASES: "Where slides start, as points or polygons in a GIS file or a table. Other columns are inputs.",
    "dnbr": "A raster of dNBR, times 1000.",
    "severity": "A raster of burn severity, from 1 (unburned) to 4 (high). Without it, dNBR gives them.",
    "soil_kf": "The soil's KF factor, as a raster or as polygons with a column KFFACT.",
    "perimeter": "The fire's perimeter, as polygons. Ground outside it is unburned.",
}
# The measures that need more than a terrain model, and the files of which each needs one.
SOURCES = {
    "mean_dnbr": ("dnbr",),
    "burned_area_km2": ("dnbr", "severity"),
    "steep_burned_fraction": ("dnbr", "severity"),
    "soil_kf": ("soil_kf",),
}

# Doubts about a basin's measures. A forecast that starts from those measures repeats them.
NEAR_JUNCTION = Notice(
    "near_junction",
    None,
    "A channel with a much larger or smaller basin lies nearly as close. Check the basin's outline, and if "
    "it is the wrong one, move the outlet further from the junction.",
)
ON_RIM = Notice(
    "basin_on_rim",
    None,
    "The basin reaches the rim of the terrain, which looks like a divide there. If the ground rises "
    "beyond it, the basin is larger than measured.",
)
STRIPED = Notice(
    "out_of_range",
    DEM,
    "The terrain has the stripes of resampling from coarser cells, or by nearest neighbour. Its slopes may "
    "be too gentle, and understate the hazard. Give a fine original, in any coordinate system.",
)

ElevationUnit = Literal["m", "ft"]

MIN_AREA_KM2 = 0.025
# The first is wildcat's. A quarter of the gullies in the Wenchuan inventory are larger than that.
MAX_BURNED_BASIN_KM2, MAX_GULLY_KM2 = 8.0, 50.0
SNAP_M = 100.0
DNBR_BREAKS = (125.0, 250.0, 500.0)


def files_of(task: Task) -> tuple[str, ...]:
    """Return the files that a task can be asked with, the terrain model first, or none if it takes none."""
    if task.terrain:
        return tuple(name for name in FILES if name != RELEASES)
    return (DEM, RELEASES) if task.profile else ()


def _breaks(given: object) -> object:
    if not isinstance(given, str):
        return given
    breaks = [float(part) for part in given.split(",")]
    if len(breaks) != len(DNBR_BREAKS) or breaks != sorted(breaks):
        raise ValueError("Give three rising numbers, as in 125,250,500")
    return breaks


class Network(BaseModel):
    """Which channels are scored. After a fire, the defaults are those of the USGS's wildcat."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min_area_km2: float = Field(MIN_AREA_KM2, ge=0.001, description="The basin at which a channel starts.")
    max_area_km2: float | None = Field(
        None,
        gt=0,
        description="A segment with a larger basin floods, and is left out. "
        f"By default {MAX_BURNED_BASIN_KM2:g} if a burn is given, and otherwise {MAX_GULLY_KM2:g}.",
    )
    max_length_m: float = Field(500.0, ge=50, description="The longest segment.")
    min_burned_area_km2: float = Field(
        0.01, ge=0, description="The burned ground that a segment needs above it, if a burn is given."
    )
    min_burned_fraction: float = Field(
        0.25,
        ge=0,
        le=1,
        description="The burned share of its basin that a segment outside the perimeter needs.",
    )
    min_gradient: float = Field(
        0.12, ge=0, description="The gradient that a segment outside the perimeter needs."
    )
    max_confinement_deg: float = Field(
        174.0, ge=0, description="The widest angle between the banks of a segment outside the perimeter."
    )


class TerrainOptions(Network):
    """How to read a terrain request's files, and which basins to find in them."""

    crs: str | None = Field(
        None,
        description="The system of any file that states none, and of the columns easting and northing, "
        "as in EPSG:32611.",
    )
    elevation_unit: ElevationUnit | None = Field(None, description="The unit of the terrain's elevations.")
    layer: str | None = Field(None, description="The layer of outlets or releases, in a file of several.")
    snap_m: float = Field(SNAP_M, ge=0, le=1000, description="How far an outlet may move to its channel.")
    dnbr_scale: float | None = Field(
        None, gt=0, description="What to multiply dNBR by: 1000 if it runs from -1 to 1."
    )
    dnbr_breaks: Annotated[
        tuple[float, float, float], BeforeValidator(_breaks), WithJsonSchema({"type": "string"})
    ] = Field(
        default_factory=lambda: DNBR_BREAKS,
        description="The dNBR at which low, moderate and high severity start. By default 125,250,500.",
    )
