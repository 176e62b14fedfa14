"""A weighted index of the ten indicators, after Liu Xilin's single-gully hazard index.

`Index` scores and grades a gully. `SurveyError` gives the probability of each grade if the gully were
surveyed again. `ranks` scales the indicators for trained models. Matrices have a row for each indicator and a
column for each gully.
"""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from runout.core.fields import Array, Columns
from runout.core.rounding import class_limits
from runout.hazards.risk.fields import INDICATORS, NAMES

TOP_CLASS = 5
# A value on a limit takes the higher class, even if a change of unit left it a rounding error short.
_ON_LIMIT = 1 - 1e-9

# The standard logistic distribution holds 90% of its mass within this of zero.
_LOGISTIC_90 = np.log(19)
_CLASSES = np.arange(TOP_CLASS + 1.0)
# Turns the chances of reaching each limit into those of each class, once 1 is added to the first.
_LIMITS_TO_CLASSES = np.eye(TOP_CLASS + 1, TOP_CLASS, -1) - np.eye(TOP_CLASS + 1, TOP_CLASS)
# Keeps the working arrays inside the processor's cache.
_GULLIES_PER_BLOCK = 2048


def _rising(limits: tuple[float, ...]) -> tuple[float, ...]:
    if any(later <= earlier for earlier, later in pairwise((0.0, *limits))):
        raise ValueError("each limit must be above the one before it, and the first above 0")
    return limits


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Scale(_Table):
    """How one indicator counts. Nine surveys in ten are taken to lie within a factor `survey_error`."""

    weight: float = Field(ge=0, le=1e6)
    limits: Annotated[tuple[float, ...], Field(min_length=5, max_length=5), AfterValidator(_rising)]
    survey_error: float = Field(ge=1.001, le=100)


class Index(_Table):
    """A table of weights and limits. Its matrices have a row an indicator and a column a gully."""

    indicators: dict[str, Scale]
    grade_limits: Annotated[
        tuple[Annotated[float, Field(lt=1)], ...], Field(min_length=4, max_length=4), AfterValidator(_rising)
    ]
    largest_basin_km2: float = Field(gt=0)

    @field_validator("indicators", mode="before")
    @classmethod
    def _names_each_indicator(cls, indicators: object) -> object:
        if isinstance(indicators, dict) and (mismatched := indicators.keys() ^ set(NAMES)):
            raise ValueError(f"check {', '.join(sorted(mismatched))}; the names are {', '.join(NAMES)}")
        return indicators

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for field in INDICATORS:
            if (top := self.indicators[field.name].limits[-1]) > field.maximum:
                raise ValueError(f"the limit {top:.12g} can never be reached: {field.name} is {field.limits}")
        if not any(scale.weight for scale in self.indicators.values()):
            raise ValueError("at least one weight must be above 0")
        return self

    @cached_property
    def class_values(self) -> Array:
        """The amount that one class of each indicator adds to the score."""
        weights = np.array([self.indicators[name].weight for name in NAMES])
        return np.asarray(weights / (TOP_CLASS * weights.sum()))

    @cached_property
    def limits(self) -> Array:
        """The least value of each class above the first, with a row for each indicator."""
        return np.asarray(np.multiply([self.indicators[name].limits for name in NAMES], _ON_LIMIT))

    @cached_property
    def _breaks(self) -> Array:
        return class_limits(self.grade_limits, "higher")

    def classes(self, values: Array) -> Array:
        """Return how many of its limits each value has reached, from 0 to 5."""
        return np.asarray((values[:, None] >= self.limits[:, :, None]).sum(axis=1, dtype=np.int8), np.float64)

    def score(self, classes: Array) -> Array:
        """Return the weighted mean of the class scores, from 0 to 1."""
        return tidy(self.class_values @ classes)

    def grade(self, score: Array) -> Array:
        """Return the code of each score's grade."""
        return self._breaks.searchsorted(score, side="right").astype(np.float64)

    def leading_factor(self, classes: Array) -> Array:
        """Return the code of the indicator that adds most: the first if they tie, and NaN if none adds."""
        added = tidy(classes * self.class_values[:, None])
        return np.where(added.any(axis=0), added.argmax(axis=0), np.nan)


def tidy(total: Array) -> Array:
    """Remove the rounding error from a sum, so that 0.6 is not 0.5999999999999999."""
    return total.round(12)


def indicator_matrix(columns: Columns) -> Array:
    """Stack the indicators' columns into a matrix with a row for each indicator."""
    return np.array([columns[name] for name in NAMES])


BUNDLED_INDEX = Index(
    indicators={
        "max_outflow_m3": Scale(weight=16, limits=(1e4, 5e4, 1e5, 5e5, 1e6), survey_error=2),
        "events_per_century": Scale(weight=16, limits=(5, 10, 20, 50, 100), survey_error=2),
        "basin_area_km2": Scale(weight=8, limits=(0.5, 2, 5, 10, 30), survey_error=1.1),
        "channel_length_km": Scale(weight=6, limits=(0.5, 1, 2, 5, 10), survey_error=1.15),
        "basin_relief_km": Scale(weight=5, limits=(0.2, 0.5, 0.7, 1, 1.5), survey_error=1.1),
        "drainage_density_km_km2": Scale(weight=7, limits=(2, 5, 10, 15, 20), survey_error=1.4),
        "channel_sinuosity": Scale(weight=1, limits=(1.1, 1.2, 1.3, 1.4, 1.5), survey_error=1.05),
        "sediment_supply_ratio": Scale(weight=4, limits=(0.1, 0.2, 0.3, 0.4, 0.6), survey_error=1.4),
        "max_daily_rain_mm": Scale(weight=3, limits=(50, 75, 100, 125, 150), survey_error=1.25),
        "population_per_km2": Scale(weight=2, limits=(20, 50, 100, 150, 200), survey_error=1.4),
    },
    grade_limits=(0.2, 0.4, 0.6, 0.8),
    largest_basin_km2=50,
)


RANKS = tuple(f"rank_of_{name}" for name in NAMES)
# What progress through a whole class adds to a rank. A network reads it as part of the class, so a value on a
# limit looks milder than its class by half of this. Stored models were fitted with it: it must never change.
_WITHIN_CLASS = 0.02

# The first and the last class are open-ended; each is taken to be as wide as its neighbour.
_EDGES = np.pad(np.log(BUNDLED_INDEX.limits), ((0, 0), (1, 1)), mode="reflect", reflect_type="odd")
_STARTS, _WIDTHS = _EDGES[:, :-1].ravel(), np.diff(_EDGES).ravel()
_FIRST_CLASS = np.arange(len(NAMES))[:, None] * (TOP_CLASS + 1)


def ranks(values: Array) -> Array:
    """Scale a matrix of indicators to the ranks from 0 to 1 that a trained model reads.

    Min-max scaling would press most gullies against zero, since outflows span five orders of magnitude. A
    rank is the indicator's class in the bundled index, plus a little for its progress towards the next limit.
    That keeps the order of values inside a class, so a forest can still learn limits that lie elsewhere.
    """
    classes = BUNDLED_INDEX.classes(values)
    places = _FIRST_CLASS + classes.astype(np.intp)
    progress = ((np.log(values) - _STARTS[places]) / _WIDTHS[places]).clip(0.0, 1.0)
    return np.asarray((classes + _WITHIN_CLASS * progress) / (TOP_CLASS + _WITHIN_CLASS))


class SurveyError:
    """Independent log-logistic errors on the indicators, carried to the grade without sampling.

    The two heaviest indicators make the score jump, so every pair of their classes is counted. The sum of
    the other eight is taken as normal, with its exact mean and variance.
    """

    def __init__(self, index: Index) -> None:
        factors = np.array([index.indicators[name].survey_error for name in NAMES])
        self._sharpness = (_LOGISTIC_90 / np.log(factors))[:, None, None]
        self._log_limits = np.log(index.limits)[:, :, None]
        self._heavy = heavy = np.argsort(-index.class_values, kind="stable")[:2]
        self._light = np.where(np.isin(np.arange(len(NAMES)), heavy), 0.0, index.class_values)
        pairs = tidy(np.add.outer(*(value * _CLASSES for value in index.class_values[heavy]))).ravel()
        sums = np.unique(pairs)
        self._pairs_to_sums = (sums[:, None] == pairs).astype(np.float64)
        self._needed = (_between_scores(index)[:, None] - sums)[:, :, None]

    def probabilities(self, values: Array) -> Array:
        """Return the probabilities of the grades, with a row for each grade and a column for each gully."""
        reached = np.zeros((len(self._needed) + 2, values.shape[1]))
        reached[0] = 1.0
        for start in range(0, values.shape[1], _GULLIES_PER_BLOCK):
            block = slice(start, start + _GULLIES_PER_BLOCK)
            reached[1:-1, block] = self._reached(values[:, block])
        return np.asarray((reached[:-1] - reached[1:]).clip(0.0, 1.0))

    def _reached(self, values: Array) -> Array:
        """Return the probability of reaching each grade above the first."""
        from scipy.special import ndtr

        passed = 1 / (1 + np.exp(self._sharpness * (self._log_limits - np.log(values)[:, None])))
        chances = _LIMITS_TO_CLASSES @ passed
        chances[:, 0] += 1
        mean = _CLASSES @ chances
        spread = np.sqrt(self._light**2 @ np.abs(_CLASSES**2 @ chances - mean**2) + 1e-24)
        first, second = chances[self._heavy]
        sums = self._pairs_to_sums @ (first[:, None] * second).reshape(-1, values.shape[1])
        return np.asarray((sums * ndtr((self._light @ mean - self._needed) / spread)).sum(axis=1))


def _between_scores(index: Index) -> Array:
    """Move each grade's limit to midway between the possible scores around it (a continuity correction)."""
    scores = np.zeros(1)
    for value in index.class_values:
        # Rounding bounds the count, whatever the weights.
        scores = tidy(np.add.outer(scores, value * _CLASSES)).ravel()
        scores = scores[np.unique(scores.round(5), return_index=True)[1]]
    first = index.grade(scores).searchsorted(np.arange(len(index.grade_limits)) + 1)
    return np.asarray((scores[first - 1] + scores[first]) / 2)
