"""Reads what a fire did, and the soil that it bared, onto the grid of a terrain model."""

from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import rasterize

from runout.core.fields import Mask
from runout.tables.map_files import File, Geometries
from runout.tables.vectors import Features, read_features
from runout.terrain.options import DNBR_BREAKS
from runout.terrain.rasters import MAX_CELLS, Dem, Raster, is_raster, read_layer

UNBURNED, LOW, MODERATE, HIGH = 1, 2, 3, 4
_DNBR_LIMIT = 2000
_KF_COLUMNS = ("soil_kf", "kf", "kffact", "kf_factor")


@dataclass(frozen=True)
class Burn:
    """Layers on the terrain's grid, NaN where unknown, and None where no file gave them."""

    dnbr: Raster | None = None
    severity: Raster | None = None
    soil_kf: Raster | None = None
    perimeter: Mask | None = None

    def maybe_burned(self) -> Mask | None:
        """The cells that are not known to be unburned, or None if nothing is known of a fire."""
        return self.perimeter if self.severity is None else self.severity != UNBURNED


def read_burn(
    dem: Dem,
    *,
    dnbr: File | None = None,
    severity: File | None = None,
    soil_kf: File | None = None,
    perimeter: File | None = None,
    crs: CRS | None = None,
    dnbr_scale: float | None = None,
    dnbr_breaks: tuple[float, float, float] = DNBR_BREAKS,
    max_cells: int = MAX_CELLS,
) -> Burn:
    """Read the layers that are given. Severity comes from dNBR if it has no file of its own.

    Ground outside a perimeter is unburned, whatever the rasters hold or lack there.

    Args:
        soil_kf: A raster, or polygons with a column of KF factors.
        crs: The coordinate system of any file that states none.
        dnbr_scale: What to multiply dNBR by, to bring it to its scale of about 0 to 1000.
    """

    def layer(file: File) -> Raster:
        return read_layer(file, dem, crs=crs, max_cells=max_cells)

    ratio = _dnbr(dnbr, layer(dnbr), dnbr_scale) if dnbr else None
    classes = _severity(severity, layer(severity)) if severity else None
    if classes is None and ratio is not None:
        classes = np.where(np.isnan(ratio), ratio, UNBURNED)
        for threshold in dnbr_breaks:
            classes += ratio >= threshold
    inside = None
    if perimeter:
        inside = dem.grid.covered_by(_polygons(read_features(perimeter, crs=crs), dem))
        if np.isnan(dem.elevation[inside]).all():
            raise dem.no_overlap(perimeter.name)
        if classes is not None:
            if np.isnan(classes[inside]).all():
                raise (severity or dnbr or perimeter).fault(f'has no values inside "{perimeter.name}".')
            classes[~inside] = UNBURNED
        if ratio is not None:
            ratio[~inside & np.isnan(ratio)] = 0
    soil = None
    if soil_kf:
        soil = layer(soil_kf) if is_raster(soil_kf) else _soil_map(read_features(soil_kf, crs=crs), dem)
        # The US soil surveys mark water and bare rock with -0.1.
        soil[soil < 0] = np.nan
        if (soil > 1).any():
            raise soil_kf.fault(f"has values up to {np.nanmax(soil):g}. A KF factor lies from 0 to 1.")
    return Burn(ratio, classes, soil, inside)


def _dnbr(file: File, values: Raster, scale: float | None) -> Raster:
    values *= scale or 1
    found = np.abs(values[np.abs(values) > 0])
    advice = "Runout needs dNBR times 1000, which runs from about 0 to 1000."
    if np.count_nonzero(found > _DNBR_LIMIT) > 0.02 * found.size:
        raise file.fault(
            f"has many values beyond {_DNBR_LIMIT}. {advice} If it is times 10,000, set dnbr_scale to 0.1."
        )
    if found.size and scale is None:
        whole = np.nanmin(values) >= 0 and (found == np.round(found)).all()
        if whole and 2 <= found.max() <= 6:
            raise file.fault(f"holds classes up to {found.max():.0f}, not dNBR. Give it as severity.")
        if np.count_nonzero(found > 2) < 0.01 * found.size:
            raise file.fault(f"holds dNBR on the scale of -1 to 1. {advice} Set dnbr_scale to 1000.")
        if whole and found.max() <= 255 and found.min() < found.max():
            raise file.fault(
                f"holds only whole numbers from 0 to 255, as BARC256 does. {advice} Give the dNBR itself, or "
                "its classes as severity. If this is the dNBR of a light burn, set dnbr_scale to 1."
            )
    return values.clip(-_DNBR_LIMIT, _DNBR_LIMIT)


def _severity(file: File, values: Raster) -> Raster:
    codes = "Severity is coded 1 unburned, 2 low, 3 moderate and 4 high."
    other = values[~np.isin(values, (0, UNBURNED, LOW, MODERATE, HIGH)) & ~np.isnan(values)]
    if other.size:
        raise file.fault(f"holds the value {other[0]:g}. {codes} Declare any other code as nodata.")
    if (values == 0).any() and not (values == HIGH).any():
        raise file.fault(f"holds 0 and no 4, as if it counted from 0. {codes} If 0 is no data, declare that.")
    values[values == 0] = np.nan
    return values


def _polygons(features: Features, dem: Dem) -> Geometries:
    if not (shapely.area(features.geometries) > 0).any():
        raise features.file.fault("holds no polygons.")
    polygons = dem.grid.place(features.geometries, features.crs)
    return np.asarray(polygons[shapely.area(features.geometries) > 0])


def _soil_map(features: Features, dem: Dem) -> Raster:
    names = [name for name in features.attributes.columns if name.lower() in _KF_COLUMNS]
    if len(names) != 1:
        raise features.file.fault(f"must have one column of KF factors, named {' or '.join(_KF_COLUMNS)}.")
    factors = features.attributes[names[0]].cast(float, strict=False).to_numpy()
    shapes = zip(_polygons(features, dem), factors[shapely.area(features.geometries) > 0], strict=True)
    soil = rasterize(shapes, dem.grid.shape, fill=np.nan, transform=Affine.identity(), dtype="float32")
    if np.isnan(soil + dem.elevation).all():
        raise dem.no_overlap(features.file.name)
    return np.asarray(soil)
