"""An event that one input sets off, as rain does a debris flow: its probability, and the level to warn at."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array

# Forests give exact zeros and ones, whose log odds are infinite.
_SUREST = 1e-9
# How far past its end steps a curve is drawn, in logarithms: beyond any real value.
_REACH = 30.0
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True)
class Trigger:
    """Marks a two-class target as an event whose probability never falls as one of its features rises.

    Attributes:
        feature: That feature, read as a logarithm. No other feature may be derived from it.
        steps: Its values at which the model is asked, rising.
        by: The choice for each of whose labels a warning rule is fitted.
        catch: The share of events that a warning must catch.
    """

    feature: str
    steps: tuple[float, ...]
    by: str
    catch: float = 0.9


class Response:
    """Each row's log odds against the trigger's logarithm: a line through the steps that never falls.

    This holds for any method, since a dip at one step is levelled up to the step before. A logistic
    model's own line passes through unchanged.
    """

    def __init__(
        self, trigger: Trigger, features: Array, column: int, probability_of: Callable[[Array], Array]
    ) -> None:
        steps = np.log(trigger.steps)
        self._given = features[:, column]
        self._knots = np.concatenate([[steps[0] - _REACH], steps, [steps[-1] + _REACH]])
        self._rows = np.arange(len(features))
        self._odds = odds = np.empty((len(self._knots), len(features)))
        for start in range(0, len(features), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            asked = features[None, block].repeat(len(steps), axis=0)
            asked[:, :, column] = steps[:, None]
            answers = probability_of(asked.reshape(-1, features.shape[1]))
            odds[1:-1, block] = _log_odds(answers).reshape(len(steps), -1)
        odds[1:-1] = np.maximum.accumulate(odds[1:-1])
        onward = (odds[-2] - odds[1]) * (_REACH / (steps[-1] - steps[0]))
        odds[0], odds[-1] = odds[1] - onward, odds[-2] + onward

    def probability(self) -> Array:
        """The event's probability at each row's own value of the trigger."""
        place = np.interp(self._given, self._knots, np.arange(len(self._knots)))
        step = np.fmin(place, len(self._knots) - 2).astype(np.intp)
        low, high = self._odds[step, self._rows], self._odds[step + 1, self._rows]
        return np.asarray(np.exp(-np.logaddexp(0.0, -low - (place - step) * (high - low))))

    def threshold(self, cut: Array) -> Array:
        """The least value of the trigger at which the probability reaches `cut`: NaN if none does."""
        wanted = _log_odds(cut)
        short = (self._odds < wanted).sum(axis=0)
        step = (short - 1).clip(0, len(self._knots) - 2)
        low, high = self._odds[step, self._rows], self._odds[step + 1, self._rows]
        way = np.divide(wanted - low, high - low, out=np.zeros_like(low), where=high > low)
        value = np.exp(np.interp(step + way, np.arange(len(self._knots)), self._knots))
        return np.where(wanted <= self._odds[-1], value * (short > 0), np.nan)


def _log_odds(probability: Array) -> Array:
    held = probability.clip(_SUREST, 1 - _SUREST)
    return np.asarray(np.log(held / (1 - held)))
