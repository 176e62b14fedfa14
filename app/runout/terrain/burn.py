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
from runout.terrain.elevations import Raster
from runout.terrain.options import DNBR_BREAKS
from runout.terrain.rasters import MAX_CELLS, Dem, is_raster, read_layer

UNBURNED, LOW, MODERATE, HIGH = 1, 2, 3, 4
_DNBR_LIMIT = 2000
# Regrowth seldom takes dNBR below the first. BARC256 stays under the second, even once it is resampled.
_REGROWTH, _LIGHT_BURN = -500, 300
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
    if dnbr and ratio is not None:
        _refuse_reversed(dnbr, ratio if inside is None else ratio[inside])
    soil = None
    if soil_kf:
        soil = layer(soil_kf) if is_raster(soil_kf) else _soil_map(read_features(soil_kf, crs=crs), dem)
        # The US soil surveys mark water and bare rock with -0.1, and clipping tools leave zeros.
        soil[soil <= 0] = np.nan
        if (soil > 1).any():
            raise soil_kf.fault(f"has values up to {np.nanmax(soil):g}. A KF factor lies from 0 to 1.")
    return Burn(ratio, classes, soil, inside)


def _dnbr(file: File, values: Raster, scale: float | None) -> Raster:
    """Return dNBR times 1000. Most other scales would pass for a light burn, so they are refused."""
    values *= scale or 1
    # So low a value is an undeclared mark of missing data, such as -999, or else a stray cell.
    if (lowest := np.nanmin(values)) < _REGROWTH and lowest < np.nanmax(values):
        values[values == lowest] = np.nan
    found = np.abs(values[np.abs(values) > 0])
    advice = "Runout needs dNBR times 1000, which runs from about 0 to 1000."
    if np.count_nonzero(found > _DNBR_LIMIT) > 0.02 * found.size:
        raise file.fault(
            f"has many values beyond {_DNBR_LIMIT}. {advice} If it is times 10,000, set dnbr_scale to 0.1."
        )
    highest, whole = found.max(initial=0), found == np.round(found)
    if scale is None and whole.all() and np.nanmin(values) >= 0 and 2 <= highest <= 6:
        raise file.fault(f"holds classes up to {highest:.0f}, not dNBR. Give it as severity.")
    # The largest value may mark missing data, and then says nothing of the scale.
    measured = found if whole.all() else found[~whole | (found < highest)]
    if np.count_nonzero(measured > 2) < 0.01 * measured.size:
        raise file.fault(
            f"holds dNBR on the scale of -1 to 1{f' once multiplied by {scale:g}' if scale else ''}. "
            f"{advice} Set dnbr_scale to {1000 * (scale or 1):g}."
        )
    if scale is None and not found.size:
        raise file.fault("is 0 all over the terrain. If none of that ground burned, set dnbr_scale to 1.")
    if scale is None and found.min() < highest <= _LIGHT_BURN:
        raise file.fault(
            f"holds no value above {highest:.0f}, like BARC256 or dNBR times 100. {advice} In place of "
            "BARC256 give the dNBR itself, or its classes as severity. Set dnbr_scale to 10 if it is times "
            "100, or to 1 if this is a light burn."
        )
    return values.clip(-_DNBR_LIMIT, _DNBR_LIMIT)


def _refuse_reversed(file: File, dnbr: Raster) -> None:
    """Subtracted the wrong way round, dNBR shows a severe burn as no burn at all."""
    burned, greened = (np.count_nonzero(sign * dnbr > _LIGHT_BURN) for sign in (1, -1))
    if greened > max(2 * burned, 0.01 * np.count_nonzero(np.abs(dnbr) > 0)):
        raise file.fault(
            f"is below -{_LIGHT_BURN} far more often than above {_LIGHT_BURN}, as if its sign were reversed. "
            "dNBR is the NBR before the fire minus the NBR after it. If those cells are cloud, snow or "
            "regrowth, declare them as nodata or give a perimeter that leaves them out."
        )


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
