"""What a model can learn for a task."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from runout.core.arrays import Array, Columns
from runout.core.trigger import Trigger


@dataclass(frozen=True)
class Feature:
    """An input or a derived number as a model reads it: its logarithm, unless `log` is false."""

    name: str
    log: bool = True


def feature_matrix(columns: Columns, features: tuple[Feature, ...]) -> Array:
    """A row a case and a column a feature."""
    return np.array([np.log(columns[f.name]) if f.log else columns[f.name] for f in features]).T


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
        """A feature's place in the matrix that a model reads."""
        return [feature.name for feature in self.features].index(name)

    def to_learned(self, measured: Array, columns: Columns) -> Array:
        """Measurements on the scale where they are learned."""
        if self.classes:
            return measured
        relative = measured / columns[self.per] if self.per else measured
        return np.log(relative) if self.log else relative

    def from_learned(self, learned: Array, columns: Columns) -> Array:
        """The inverse of `to_learned`."""
        if self.classes:
            return learned
        relative = np.exp(learned) if self.log else np.maximum(learned, 0.0)
        return relative * columns[self.per] if self.per else relative
