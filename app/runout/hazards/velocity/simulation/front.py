"""What counts as the front, and its speed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from runout.core.arrays import Array

# A single leading grain bounces far ahead, and its speed depends on the size of the finest grains.
FRONT_SHARE = 0.1


class Speeds(NamedTuple):
    """The front's greatest speed on its way to the foot, and its speed there: 0 if it stops short."""

    front_velocity_m_s: float
    foot_velocity_m_s: float


def front_of(frame: Array) -> Array:
    """The mean position and speed of the leading share of the mass, from each grain's x, vx and mass."""
    ordered = frame[np.argsort(-frame[:, 0])]
    mass = ordered[:, 2]
    counted = np.diff(np.minimum(mass.cumsum(), FRONT_SHARE * mass.sum()), prepend=0)
    return np.asarray(np.average(ordered[:, :2], axis=0, weights=counted))


def speeds(frames: Iterable[Array], foot_m: float) -> Speeds:
    """The speeds of a run, interpolated between the two frames around the front's arrival."""
    position, speed = np.array([front_of(frame) for frame in frames]).T
    before = position < foot_m
    at_foot = 0.0 if before[-1] else float(np.interp(foot_m, position, speed))
    return Speeds(round(max(float(speed[before].max()), at_foot), 3), round(at_foot, 3))
