"""The chute and grains of doi:10.21203/rs.3.rs-4643461/v1, section 2, and how finely they are simulated."""

import math
from dataclasses import dataclass
from typing import NamedTuple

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
    """What is traded for time.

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
        """Shorter for stiffer and for finer grains."""
        wave_speed = (0.1631 * POISSON_RATIO + 0.8766) * math.sqrt(self.shear_modulus_pa / DENSITY_KG_M3)
        return self.rayleigh_share * math.pi * min(self.mass_shares) / wave_speed

    def steps(self, seconds: float) -> int:
        """How many time steps last so long."""
        return math.ceil(seconds / self.time_step_s)


RESOLUTIONS = {
    "coarse": Resolution(30, 5e6, 0.2),
    "standard": Resolution(20, 5e6, 0.35),
    "paper": Resolution(10, 1e8, 0.2),
}
