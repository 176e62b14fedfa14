"""What follows from a debris flow's volume: its size class, peak discharge and the area that it covers."""

import numpy as np

from runout.core.arrays import Array, Band
from runout.core.fields import Category, Quantity
from runout.core.model import Outputs

SIZE_BREAKS_M3 = (1e4, 1e5, 1e6)

VOLUME = Quantity(
    "volume_m3", "m3", "Volume of solid material that one debris flow carries out of the basin."
)
FLOW_OUTPUTS = (
    VOLUME,
    Category(
        "size_class",
        ("small", "medium", "large", "giant"),
        "Class of the volume: small below 10^4 m3, medium below 10^5, large below 10^6, then giant.",
        classify=lambda outputs: size_class(outputs[VOLUME.name]),
    ),
    Quantity(
        "peak_discharge_m3_s",
        "m3/s",
        "Peak discharge of a granular flow of that volume (Rickenmann 1999); muddy flows run several times "
        "lower. An order of magnitude only: the relation's scatter is not known, so its bounds are null.",
        compute=lambda outputs: peak_discharge(outputs[VOLUME.name]),
    ),
    Quantity(
        "inundated_area_m2",
        "m2",
        "Area that a flow of that volume covers (Griswold and Iverson 2008). "
        "An order of magnitude only: the relation's scatter is not known, so its bounds are null.",
        compute=lambda outputs: inundated_area(outputs[VOLUME.name]),
    ),
)


def peak_discharge(volume_m3: Array) -> Array:
    """Rickenmann 1999, in m3/s."""
    return 0.1 * volume_m3 ** (5 / 6)


def inundated_area(volume_m3: Array) -> Array:
    """Griswold and Iverson 2008, in m2."""
    return 20 * volume_m3 ** (2 / 3)


def size_class(volume_m3: Array) -> Array:
    """A volume on a break takes the higher class."""
    return np.searchsorted(SIZE_BREAKS_M3, volume_m3, side="right").astype(np.float64)


def flow_outputs(volume: Band) -> Outputs:
    """Every output of a volume task.

    Discharge and area get no bounds: the volume's alone would leave out the scatter of their own relations.
    """
    return {
        "volume_m3": volume,
        "size_class": size_class(volume.value),
        "peak_discharge_m3_s": peak_discharge(volume.value),
        "inundated_area_m2": inundated_area(volume.value),
    }
