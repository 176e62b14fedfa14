"""The simulated chute: its grains, its resolutions, the runs to make, and how the front is measured.

The chute and grains are those of doi:10.21203/rs.3.rs-4643461/v1, section 2.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from runout.core.fields import Array
from runout.hazards.velocity.chute import BOX

CHUTE_WIDTH_M = 1.0
# The paper varies the volume by the source's height and gives no length. At this one, its smallest volume
# is just deep enough for its largest grain.
SOURCE_LENGTH_M = 0.4
SOURCE_AREA_M2 = SOURCE_LENGTH_M * CHUTE_WIDTH_M
# Table 2, read as percent of the mass by diameter in millimetres.
GRADING = {10: 5, 20: 13, 30: 12, 40: 20, 50: 40, 60: 10}
# The paper's conclusion gives this. Table 3's 2650 is only that of its calibration.
DENSITY_KG_M3 = 2500.0
POISSON_RATIO = 0.25

# A single leading grain bounces far ahead, and its speed depends on the size of the finest grains.
FRONT_SHARE = 0.1

# The distinct rows of the paper's Table 4.
PRINTED_RUNS = Path(__file__).with_name("simulated_printed.csv")
# Runout's own: independent designs, and the printed runs again, some at several resolutions.
BOX_TABLE = Path(__file__).with_name("simulated_box.csv")
REPEATED_RUNS = Path(__file__).with_name("simulated_repeats.csv")


class Design(NamedTuple):
    """One run's inputs, named as the task names them."""

    slope_angle_deg: float
    slope_length_m: float
    slide_volume_m3: float
    restitution: float
    rolling_friction: float
    static_friction: float

    @property
    def label(self) -> str:
        """The six values, as a folder's name."""
        return "_".join(f"{value:g}" for value in self)

    @property
    def source_height_m(self) -> float:
        """The depth of the grains at rest, voids included."""
        return self.slide_volume_m3 / SOURCE_AREA_M2


@dataclass(frozen=True)
class Resolution:
    """The settings that trade a simulation's accuracy for its running time.

    Attributes:
        finest_grain_mm: Finer grains are replaced by the same mass of these.
        rayleigh_share: The time step, over the time in which a Rayleigh wave crosses the finest grain.
        seed: Places the grains that are poured into the source.
    """

    finest_grain_mm: int
    shear_modulus_pa: float
    rayleigh_share: float
    seed: int = 0

    @property
    def mass_shares(self) -> dict[float, float]:
        """Each radius in metres, with its share of the mass."""
        shares: dict[float, float] = {}
        for diameter, percent in GRADING.items():
            radius = max(diameter, self.finest_grain_mm) / 2000
            shares[radius] = shares.get(radius, 0) + percent / 100
        return shares

    @property
    def time_step_s(self) -> float:
        """The time step, which is shorter for stiffer and for finer grains."""
        wave_speed = (0.1631 * POISSON_RATIO + 0.8766) * math.sqrt(self.shear_modulus_pa / DENSITY_KG_M3)
        return self.rayleigh_share * math.pi * min(self.mass_shares) / wave_speed

    def steps(self, seconds: float) -> int:
        """Return the number of time steps in `seconds`."""
        return math.ceil(seconds / self.time_step_s)


RESOLUTIONS = {
    "coarse": Resolution(30, 5e6, 0.2),
    "standard": Resolution(20, 5e6, 0.35),
    "paper": Resolution(10, 1e8, 0.2),
}


class Speeds(NamedTuple):
    """The front's greatest speed on its way to the foot, and its speed there: 0 if it stops short."""

    front_velocity_m_s: float
    foot_velocity_m_s: float


def front_of(frame: Array) -> Array:
    """Return the mean position and speed of the leading share of the mass, from grains' x, vx and mass."""
    ordered = frame[np.argsort(-frame[:, 0])]
    mass = ordered[:, 2]
    counted = np.diff(np.minimum(mass.cumsum(), FRONT_SHARE * mass.sum()), prepend=0)
    return np.asarray(np.average(ordered[:, :2], axis=0, weights=counted))


def speeds(frames: Iterable[Array], foot_m: float) -> Speeds:
    """Return the speeds of a run, interpolated between the two frames around the front's arrival."""
    position, speed = np.array([front_of(frame) for frame in frames]).T
    before = position < foot_m
    at_foot = 0.0 if before[-1] else float(np.interp(foot_m, position, speed))
    return Speeds(round(max(float(speed[before].max()), at_foot), 3), round(at_foot, 3))


LOWEST, HIGHEST = (Design(*corner) for corner in zip(*BOX.values(), strict=True))
BOX_RUNS = 160
# The sequence reaches this far beyond each face and is pressed back onto it, so that the faces are run too.
_OVERREACH = 0.05

# Five of the printed runs, one for each angle, on which resolutions are compared.
CHECKS = (
    Design(48, 1.4, 0.025, 0.3, 0.1, 0.15),
    Design(28, 2.2, 0.075, 0.46, 0.26, 0.31),
    Design(18, 1.8, 0.05, 0.38, 0.18, 0.23),
    Design(38, 2.6, 0.1, 0.54, 0.34, 0.39),
    Design(8, 2.2, 0.075, 0.46, 0.26, 0.31),
)


def space_filling(count: int) -> list[Design]:
    """Return the first designs of a Sobol sequence. Any prefix fills the box, and more only add to it."""
    unit = qmc.Sobol(len(LOWEST), rng=0).random_base2((count - 1).bit_length())[:count]
    unit = (unit * (1 + 2 * _OVERREACH) - _OVERREACH).clip(0, 1)
    return [Design(*row) for row in qmc.scale(unit, LOWEST, HIGHEST).round(4).tolist()]


def printed() -> dict[Design, float]:
    """Read the paper's distinct printed runs, each with its velocity."""
    rows = np.loadtxt(PRINTED_RUNS, delimiter=",", skiprows=1).tolist()
    return {Design(*inputs): velocity for *inputs, velocity in rows}
