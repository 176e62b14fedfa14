"""Which runs to make."""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

from runout.hazards.velocity.chute import BOX
from runout.hazards.velocity.simulation.rig import Design

# The distinct rows of the paper's Table 4.
PRINTED_RUNS = Path(__file__).with_name("simulated_printed.csv")
# Runout's own: independent designs, and the printed runs again, some at several resolutions.
BOX_TABLE = Path(__file__).with_name("simulated_box.csv")
REPEATED_RUNS = Path(__file__).with_name("simulated_repeats.csv")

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
    """The start of a Sobol sequence: any prefix fills the box, and a larger count only adds to it."""
    unit = qmc.Sobol(len(LOWEST), rng=0).random_base2((count - 1).bit_length())[:count]
    unit = (unit * (1 + 2 * _OVERREACH) - _OVERREACH).clip(0, 1)
    return [Design(*row) for row in qmc.scale(unit, LOWEST, HIGHEST).round(4).tolist()]


def printed() -> dict[Design, float]:
    """The paper's distinct printed runs, each with its velocity."""
    rows = np.loadtxt(PRINTED_RUNS, delimiter=",", skiprows=1).tolist()
    return {Design(*inputs): velocity for *inputs, velocity in rows}
