"""What a model can learn for a task: its features, its targets, and events that one feature triggers."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from runout.core.fields import Array, Columns

# Forests give exact zeros and ones, whose log odds are infinite.
_LEAST_PROBABILITY = 1e-9
# How far past its end steps a curve is drawn, in logarithms: beyond any real value.
_REACH = 30.0
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True)
class Feature:
    """An input or a derived number as a model reads it: its logarithm, unless `log` is false."""

    name: str
    log: bool = True


def feature_matrix(columns: Columns, features: tuple[Feature, ...]) -> Array:
    """Return the matrix that a model reads, with a row for each case and a column for each feature."""
    return np.array([np.log(columns[f.name]) if f.log else columns[f.name] for f in features]).T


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


@dataclass(frozen=True)
class Target:
    """One relation to learn: a measured column from some features, for the rows that it suits.

    A row suits it when it made the choices in `when` and has every feature. A task may declare several
    for one column; the first that suits a row answers it.

    Attributes:
        name: The measured column, named as the output is.
        per: An input or derived number that divides the measurement, such as a depth or a physical trend.
        log: Whether errors are factors, so that the logarithm is learned.
        classes: The labels, if the column is a class and not an amount.
        also_checked: Numbers that the model does not read, but whose span in the data limits it.
        joint_range: Whether a row must also resemble the data in all its features at once.
        trigger: Set if the second of two classes is an event to warn of.
    """

    name: str
    features: tuple[Feature, ...]
    _: KW_ONLY
    when: dict[str, str] = field(default_factory=dict)
    per: str | None = None
    log: bool = True
    classes: tuple[str, ...] = ()
    also_checked: tuple[Feature, ...] = ()
    joint_range: bool = False
    trigger: Trigger | None = None

    @property
    def width(self) -> int:
        """How many numbers a model gives for it: one, or a probability a class."""
        return len(self.classes) or 1

    def column_of(self, name: str) -> int:
        """Return a feature's position in the matrix that a model reads."""
        return [feature.name for feature in self.features].index(name)

    def to_learned(self, measured: Array, columns: Columns) -> Array:
        """Convert measurements to the scale on which they are learned."""
        if self.classes:
            return measured
        relative = measured / columns[self.per] if self.per else measured
        return np.log(relative) if self.log else relative

    def from_learned(self, learned: Array, columns: Columns) -> Array:
        """Convert values on the learned scale back to the measurement's own unit."""
        if self.classes:
            return learned
        relative = np.exp(learned) if self.log else np.maximum(learned, 0.0)
        return relative * columns[self.per] if self.per else relative


class Response:
    """An event's response to its trigger, such as a debris flow's to rain, for each row.

    It is a piecewise linear curve of log odds against the trigger's logarithm. It never falls, whatever the
    method, since a dip at one step is raised to the step before. A logistic model's own line is unchanged.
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
        """Return the event's probability at each row's own value of the trigger."""
        place = np.interp(self._given, self._knots, np.arange(len(self._knots)))
        step = np.fmin(place, len(self._knots) - 2).astype(np.intp)
        low, high = self._odds[step, self._rows], self._odds[step + 1, self._rows]
        return np.asarray(np.exp(-np.logaddexp(0.0, -low - (place - step) * (high - low))))

    def threshold(self, cut: Array) -> Array:
        """Return the least value of the trigger at which the probability reaches `cut`, or NaN."""
        wanted = _log_odds(cut)
        short = (self._odds < wanted).sum(axis=0)
        step = (short - 1).clip(0, len(self._knots) - 2)
        low, high = self._odds[step, self._rows], self._odds[step + 1, self._rows]
        way = np.divide(wanted - low, high - low, out=np.zeros_like(low), where=high > low)
        value = np.exp(np.interp(step + way, np.arange(len(self._knots)), self._knots))
        return np.where(wanted <= self._odds[-1], value * (short > 0), np.nan)


def _log_odds(probability: Array) -> Array:
    held = probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log(held / (1 - held)))
