"""The motion of a slide: Voellmy's block, on a straight slope or over uneven ground.

Scheidegger's law of runout and the velocity classes of Cruden and Varnes are here too. Units are SI. `drag`
is the turbulence coefficient times the flow depth (xi h, in m2/s2), since the block depends only on their
product. `drive` is sin p - mu cos p, the share of gravity that friction leaves on a slope p. Along a track,
arrays have a row for each scenario and a column for each node.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runout.core.fields import GRAVITY, Array
from runout.core.rounding import class_limits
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
_CLASS_LIMITS_M_S = class_limits(
    [0.016 / _YEAR_S, 1.6 / _YEAR_S, 13 / (_YEAR_S / 12), 1.8 / 3600, 3 / 60, 5], "higher"
)

SCHEIDEGGER_EXPONENT = 0.15666

# Times are summed step by step, so a coarse survey gains nodes. No step exceeds 1% of the distance covered.
_EXTRA_NODES = np.geomspace(1e-6, 1, 1400)
# The steps in a run: about the square root of their number.
_RUN = 40


def velocity_class(speed: Array) -> Array:
    """Return the code of each speed's class (Cruden and Varnes 1996)."""
    return np.searchsorted(_CLASS_LIMITS_M_S, speed, side="right").astype(np.float64)


def scheidegger_friction(volume: Array) -> Array:
    """Return H/L, the drop over the runout, for a volume in m3 (Scheidegger 1973)."""
    return 10 ** (0.62419 - SCHEIDEGGER_EXPONENT * np.log10(volume))


def own_length(volume: Array) -> Array:
    """Return the size of a slide in m: the side of a cube of its volume."""
    return np.cbrt(volume)


def usual_flow_depth(volume: Array) -> Array:
    """Return the flow depth in m by a rule of thumb: a twentieth of the slide's own length."""
    return 0.05 * own_length(volume)


def drag_decay(drag: Array, length: Array) -> Array:
    """Return the number of e-foldings by which drag shrinks a block's squared speed over `length`."""
    return 2 * GRAVITY * length / drag


def squared_speed_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """Return v^2 after `length` of straight slope: the exact integral of dv/dt = g (drive - v^2 / drag).

    It is negative where friction wins. A block that enters at v0 adds v0^2 exp(-drag_decay).
    """
    return -drag * drive * np.expm1(-drag_decay(drag, length))


def time_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """Return the time that a block from rest takes over `length`. The form holds at terminal speed too."""
    decay = drag_decay(drag, length)
    stretch = decay / 2 + np.log1p(np.sqrt(-np.expm1(-decay)))
    return np.sqrt(drag / drive) / GRAVITY * stretch


@dataclass(frozen=True)
class Track:
    """The ground beyond a release: each node's horizontal distance from it, and its fall below it."""

    distance: Array
    fall: Array

    @classmethod
    def below(cls, release: float, ground: Ground) -> "Track":
        """Build the track from the distance `release` onwards, with a node at every surveyed point."""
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
        """Return sin p - mu cos p on each step."""
        return (np.diff(self.fall) - friction * np.diff(self.distance)) / self.steps

    def steepest_descent(self, least_distance: float) -> int:
        """Return the node with the greatest mean gradient from the release, beyond `least_distance`."""
        first = min(int(np.searchsorted(self.distance, least_distance)), len(self.distance) - 1)
        return first + int(np.argmax(self.fall[first:] / self.distance[first:]))


class Motion(NamedTuple):
    """The speed at each node, and the distance at which the slide stops: infinite if beyond the track."""

    speed: Array
    stop: Array

    @classmethod
    def ending(cls, track: Track, squared_speed: Array, stop: Array) -> "Motion":
        """Build a motion that stays at rest beyond `stop`, even if the ground steepens again."""
        return cls(np.sqrt(np.where(track.distance >= stop[:, None], 0.0, squared_speed)), stop)

    def times(self, track: Track) -> Array:
        """Return the time at which the slide reaches each node, which is infinite if it never does."""
        durations = 2 * track.steps / (self.speed[:, :-1] + self.speed[:, 1:])
        times = np.pad(np.cumsum(durations, axis=1), ((0, 0), (1, 0)))
        return np.where(track.distance > self.stop[:, None], np.inf, times)


def slide_as_block(track: Track, friction: Array, drag: Array) -> Motion:
    """Move a Voellmy block along the track until it first comes to rest. It must be able to start."""
    drive = np.broadcast_to(track.drive(friction), (len(drag), len(track.steps)))
    squared = _squared_speeds(track, drive, drag)
    at_rest = squared[:, 1:] <= 0
    scenario, step = np.arange(len(drag)), at_rest.argmax(axis=1)
    braking = -drive[scenario, step] * drag[:, 0]
    slid = drag[:, 0] / (2 * GRAVITY) * np.log1p(squared[scenario, step] / braking)
    stop = track.distance[step] + np.diff(track.distance)[step] * np.fmin(slid / track.steps[step], 1.0)
    return Motion.ending(track, squared, np.where(at_rest.any(axis=1), stop, np.inf))


def slide_to_travel_line(track: Track, friction: Array, drag: Array, foot: int) -> Motion:
    """Move a slide to where the line of gradient `friction` from its release meets the ground.

    It speeds up as a Voellmy block. Where that block would slow down, the slide keeps its greatest squared
    speed in proportion to the line's height above the ground, and so comes to rest at the line's end.
    It is assumed to reach the node `foot`, no slower than down a straight slope to there. On a straight
    slope above a plain, this is the motion of `slope.descend`.
    """
    distance = track.distance
    run, fall = distance[foot], track.fall[foot]
    length, straight = np.hypot(run, fall), np.s_[:, : foot + 1]
    share = distance[: foot + 1] / run

    energy_head = track.fall - friction * distance
    energy_head[straight] = np.maximum(energy_head[straight], energy_head[:, [foot]] * share)
    squared = _squared_speeds(track, track.drive(friction), drag)
    on_straight = squared_speed_from_rest(energy_head[:, [foot]] / length, drag, length * share)
    squared[straight] = np.maximum(squared[straight], on_straight)

    kept = np.maximum.accumulate(squared, axis=1) * energy_head / np.maximum.accumulate(energy_head, axis=1)
    squared = np.minimum(np.fmax(squared, kept), 2 * GRAVITY * np.maximum(energy_head, 0.0))

    scenario, step = np.arange(len(drag)), (energy_head[:, 1:] <= 0).argmax(axis=1)
    before, after = energy_head[scenario, step], energy_head[scenario, step + 1]
    stop = distance[step] + np.diff(distance)[step] * before / (before - after)
    # Tested so that a scenario of unknown friction, from a model without bounds, keeps an unknown stop.
    runs_on = (energy_head[:, 1:] > 0).all(axis=1)
    return Motion.ending(track, squared, np.where(runs_on, np.inf, stop))


def _squared_speeds(track: Track, drive: Array, drag: Array) -> Array:
    """Return the block's exact squared speed at each node, as if it started afresh wherever it stops.

    A step turns v^2 into max(kept v^2 + gained, 0), and a run of steps does so with `from_rest` for 0.
    So all the runs are stepped through at once, and then joined, which takes far fewer array calls.
    """
    steps, scenarios = len(track.steps), len(drag)

    def in_runs(values: Array) -> Array:
        padded = np.pad(values, ((0, 0), (0, -steps % _RUN)))
        return np.ascontiguousarray(padded.reshape(scenarios, -1, _RUN).T)

    kept = in_runs(np.exp(-drag_decay(drag, track.steps)))
    gained = in_runs(squared_speed_from_rest(drive, drag, track.steps))
    from_rest = np.maximum(gained, 0.0)
    for step in range(1, _RUN):
        from_rest[step] = np.maximum(from_rest[step - 1] * kept[step] + gained[step], 0.0)
        gained[step] += gained[step - 1] * kept[step]
        kept[step] *= kept[step - 1]
    entering = np.zeros(kept.shape[1:])
    for run in range(len(entering) - 1):
        entering[run + 1] = np.maximum(entering[run] * kept[-1, run] + gained[-1, run], from_rest[-1, run])
    squared = np.maximum(entering * kept + gained, from_rest).T.reshape(scenarios, -1)
    return np.pad(squared[:, :steps], ((0, 0), (1, 0)))
