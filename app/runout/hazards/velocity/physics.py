"""The sliding block of Voellmy, Scheidegger's law of runout, and the classes of Cruden and Varnes.

`drag` is the turbulence coefficient times the flow depth (xi h, in m2/s2): the block knows only their
product. `drive` is sin p - mu cos p, the share of gravity that friction leaves on a slope p.

A slide's motion over uneven ground. Arrays have a row a scenario and a column a node of the track.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runout.core.fields import GRAVITY, Array
from runout.core.task import Ground

VELOCITY_CLASSES = (
    "extremely_slow",
    "very_slow",
    "slow",
    "moderate",
    "rapid",
    "very_rapid",
    "extremely_rapid",
)
_YEAR_S = 365.25 * 86400
_CLASS_LIMITS_M_S = np.array([0.016 / _YEAR_S, 1.6 / _YEAR_S, 13 / (_YEAR_S / 12), 1.8 / 3600, 3 / 60, 5])

SCHEIDEGGER_EXPONENT = 0.15666


def velocity_class(speed: Array) -> Array:
    """The class of Cruden and Varnes (1996), as a code."""
    return np.searchsorted(_CLASS_LIMITS_M_S, speed, side="right").astype(np.float64)


def scheidegger_friction(volume: Array) -> Array:
    """H/L, the drop over the runout, by Scheidegger (1973)."""
    return 10 ** (0.62419 - SCHEIDEGGER_EXPONENT * np.log10(volume))


def own_length(volume: Array) -> Array:
    """The size of a slide: the side of a cube that holds it."""
    return np.cbrt(volume)


def usual_flow_depth(volume: Array) -> Array:
    """A rule of thumb: a twentieth of the slide's own length."""
    return 0.05 * own_length(volume)


def drag_decay(drag: Array, length: Array) -> Array:
    """The e-foldings by which drag shrinks a block's squared speed along `length` of slope."""
    return 2 * GRAVITY * length / drag


def squared_speed_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """The exact integral of dv/dt = g (drive - v^2 / drag) along a straight slope.

    It is negative where friction wins. A block that enters at v0 adds v0^2 exp(-drag_decay).
    """
    return -drag * drive * np.expm1(-drag_decay(drag, length))


def time_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """How long that block takes over `length`, in a form that holds at its terminal speed too."""
    decay = drag_decay(drag, length)
    stretch = decay / 2 + np.log1p(np.sqrt(-np.expm1(-decay)))
    return np.sqrt(drag / drive) / GRAVITY * stretch


# Times are summed step by step, so a coarse survey gains nodes. No step exceeds 1% of the distance covered.
_EXTRA_NODES = np.geomspace(1e-6, 1, 1400)


@dataclass(frozen=True)
class Track:
    """The ground beyond a release: each node's horizontal distance from it, and its fall below it."""

    distance: Array
    fall: Array

    @classmethod
    def below(cls, release: float, ground: Ground) -> "Track":
        """From `release` on, with a node at every surveyed point."""
        surveyed = ground.distance - release
        distance = np.union1d(surveyed[surveyed > 0], np.append(0.0, surveyed[-1] * _EXTRA_NODES))
        # Falls are interpolated as such: the difference of two elevations would lose the shortest steps.
        fall = np.interp(release, ground.distance, ground.elevation) - ground.elevation
        beyond = surveyed > 0
        return cls(
            distance, np.interp(distance, np.append(0.0, surveyed[beyond]), np.append(0.0, fall[beyond]))
        )

    @cached_property
    def steps(self) -> Array:
        """The length of ground between each node and the next."""
        return np.hypot(np.diff(self.distance), np.diff(self.fall))

    def drive(self, friction: Array) -> Array:
        """On each step, sin p - mu cos p."""
        return (np.diff(self.fall) - friction * np.diff(self.distance)) / self.steps

    def steepest_descent(self, least_distance: float) -> int:
        """The node with the greatest mean gradient from the release, of those at least so far from it."""
        first = min(int(np.searchsorted(self.distance, least_distance)), len(self.distance) - 1)
        return first + int(np.argmax(self.fall[first:] / self.distance[first:]))


class Motion(NamedTuple):
    """The speed at each node, and the distance at which the slide stops: infinite if beyond the track."""

    speed: Array
    stop: Array

    @classmethod
    def ending(cls, track: Track, squared_speed: Array, stop: Array) -> "Motion":
        """A slide that has stopped stays so, even if the ground steepens again."""
        return cls(np.sqrt(np.where(track.distance >= stop[:, None], 0.0, squared_speed)), stop)

    def times(self, track: Track) -> Array:
        """When the slide reaches each node; infinite if it never does."""
        durations = 2 * track.steps / (self.speed[:, :-1] + self.speed[:, 1:])
        times = np.pad(np.cumsum(durations, axis=1), ((0, 0), (1, 0)))
        return np.where(track.distance > self.stop[:, None], np.inf, times)


def slide_as_block(track: Track, friction: Array, drag: Array) -> Motion:
    """A Voellmy block, to where it first comes to rest. It must be able to start."""
    drive = np.broadcast_to(track.drive(friction), (len(drag), len(track.steps)))
    squared = _squared_speeds(track, drive, drag)
    at_rest = squared[:, 1:] <= 0
    scenario, step = np.arange(len(drag)), at_rest.argmax(axis=1)
    braking = -drive[scenario, step] * drag[:, 0]
    slid = drag[:, 0] / (2 * GRAVITY) * np.log1p(squared[scenario, step] / braking)
    stop = track.distance[step] + np.diff(track.distance)[step] * np.fmin(slid / track.steps[step], 1.0)
    return Motion.ending(track, squared, np.where(at_rest.any(axis=1), stop, np.inf))


def slide_to_travel_line(track: Track, friction: Array, drag: Array, foot: int) -> Motion:
    """A slide that stops where the line of gradient `friction` from its release meets the ground.

    It speeds up as a Voellmy block. Where that block would flag, the slide keeps its greatest squared
    speed in proportion to the line's height above the ground, and so comes to rest at the line's end.
    It is assumed to reach the node `foot`, no slower than down a straight slope to there. On a straight
    slope above a plain, this is the motion of `slope.descend`.
    """
    distance = track.distance
    run, fall = distance[foot], track.fall[foot]
    length, straight = np.hypot(run, fall), np.s_[:, : foot + 1]
    share = distance[: foot + 1] / run

    head = track.fall - friction * distance
    head[straight] = np.maximum(head[straight], head[:, [foot]] * share)
    squared = _squared_speeds(track, track.drive(friction), drag)
    on_straight = squared_speed_from_rest(head[:, [foot]] / length, drag, length * share)
    squared[straight] = np.maximum(squared[straight], on_straight)

    kept = np.maximum.accumulate(squared, axis=1) * head / np.maximum.accumulate(head, axis=1)
    squared = np.minimum(np.fmax(squared, kept), 2 * GRAVITY * np.maximum(head, 0.0))

    scenario, step = np.arange(len(drag)), (head[:, 1:] <= 0).argmax(axis=1)
    before, after = head[scenario, step], head[scenario, step + 1]
    stop = distance[step] + np.diff(distance)[step] * before / (before - after)
    # Tested so that a scenario of unknown friction, from a model without bounds, keeps an unknown stop.
    runs_on = (head[:, 1:] > 0).all(axis=1)
    return Motion.ending(track, squared, np.where(runs_on, np.inf, stop))


def _squared_speeds(track: Track, drive: Array, drag: Array) -> Array:
    """The block's exact squared speed at each node, were it to start afresh wherever it stops."""
    kept = np.exp(-drag_decay(drag, track.steps)).T
    gained = squared_speed_from_rest(drive, drag, track.steps).T
    squared = np.zeros((len(track.distance), len(drag)))
    for step in range(len(track.steps)):
        squared[step + 1] = np.maximum(squared[step] * kept[step] + gained[step], 0.0)
    return squared.T
