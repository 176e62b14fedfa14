"""The distributions that a user may give for an input that is not known exactly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from runout.core.errors import InvalidInputError, refusal
from runout.core.fields import Array, Choice, Number

_NEEDS = {
    "uniform": ("min", "max"),
    "loguniform": ("min", "max"),
    "triangular": ("min", "mode", "max"),
    "normal": ("mean", "sd"),
    "lognormal": ("median", "sd_ln"),
}
_CURVE_POINTS = 21
# A curve over an open-ended distribution stops at this share from that end.
_CURVE_TAIL = 0.01
# Below this, rounding has taken over a cut-off normal's shape.
_LEAST_KEPT = 1e-6


class Distribution(BaseModel):
    """uniform and loguniform take min and max, and triangular a mode too. normal takes mean and sd, and
    lognormal median and sd_ln; both are cut off at min and max, if given, and at the input's limits.
    """

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)

    distribution: Literal["uniform", "loguniform", "triangular", "normal", "lognormal"] = "uniform"
    min: float | None = None
    max: float | None = None
    mode: float | None = None
    mean: float | None = None
    sd: float | None = Field(None, gt=0)
    median: float | None = Field(None, gt=0)
    sd_ln: float | None = Field(None, gt=0, description="The standard deviation of the natural logarithm.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        needs = _NEEDS[self.distribution]
        given = self.model_dump(exclude={"distribution"}, exclude_none=True)
        if not set(needs) <= set(given) <= {*needs, "min", "max"}:
            has = ", ".join(given) or "nothing"
            raise ValueError(
                f'With "distribution": "{self.distribution}", give {", ".join(needs)}; it has {has}'
            )
        low, high = given.get("min", -np.inf), given.get("max", np.inf)
        if low >= high:
            raise ValueError(f"Its min, {low:.12g}, must be below its max, {high:.12g}")
        if not low <= given.get("mode", low) <= high:
            raise ValueError("Its mode must lie between its min and its max")
        if self.distribution == "loguniform" and low <= 0:
            raise ValueError("A loguniform's min must be above 0")
        return self


class Varied(Protocol):
    """An input that varies."""

    def at(self, shares: Array) -> Array:
        """Return the quantiles: the values below which these shares of the samples lie."""

    @property
    def centre(self) -> float:
        """The value at which it is held while another input varies."""

    @property
    def steps(self) -> Array:
        """The values at which its one-at-a-time curve is evaluated."""


class VariedNumber:
    """A distribution within an input's physical limits. `kept` is the share of it that they leave."""

    def __init__(self, field: Number, distribution: Distribution) -> None:
        self._kind = distribution.distribution
        self._given: dict[str, Any] = distribution.model_dump(exclude={"distribution"}, exclude_none=True)
        least, greatest = field.bounds
        for name in ("min", "max", "mean", "median"):
            # A range may start at a limit that is itself not allowed, such as 0.
            if not field.minimum <= (value := self._given.get(name, least)) <= greatest:
                raise _impossible(
                    f"{field.name}.{name}", f"{value:.12g} is not possible: it must be {field.limits}."
                )
        self._low, self._high = max(self._given.get("min", least), least), self._given.get("max", greatest)
        self.kept = 1.0
        if self._kind in ("normal", "lognormal"):
            self._cut = self._shares_below(self._low, self._high)
            if not np.ptp(self._cut) > _LEAST_KEPT:
                raise _impossible(field.name, f"Almost none of this {self._kind} lies between its limits.")
            wanted = self._shares_below(self._given.get("min", -np.inf), self._given.get("max", np.inf))
            self.kept = float(np.ptp(self._cut) / np.ptp(wanted))

    def at(self, shares: Array) -> Array:
        from scipy import special, stats

        low, high, given = self._low, self._high, self._given
        if self._kind == "uniform":
            values = low + shares * (high - low)
        elif self._kind == "loguniform":
            values = np.exp(np.log(low) + shares * (np.log(high) - np.log(low)))
        elif self._kind == "triangular":
            values = stats.triang.ppf(shares, max(given["mode"] - low, 0) / (high - low), low, high - low)
        else:
            deviates = special.ndtri(self._cut[0] + shares * np.ptp(self._cut))
            normal = self._kind == "normal"
            values = (
                given["mean"] + given["sd"] * deviates
                if normal
                else given["median"] * np.exp(given["sd_ln"] * deviates)
            )
        return np.asarray(np.clip(values, low, high))

    @property
    def centre(self) -> float:
        return float(self.at(np.array([0.5]))[0])

    @property
    def steps(self) -> Array:
        first, last = (0.0 if end in self._given else _CURVE_TAIL for end in ("min", "max"))
        return self.at(np.linspace(first, 1 - last, _CURVE_POINTS))

    def _shares_below(self, *values: float) -> Array:
        from scipy.special import ndtr

        with np.errstate(all="ignore"):
            if self._kind == "normal":
                return np.asarray(ndtr((np.array(values) - self._given["mean"]) / self._given["sd"]))
            return np.asarray(
                ndtr(np.log(np.maximum(values, 0.0) / self._given["median"]) / self._given["sd_ln"])
            )


@dataclass(frozen=True)
class VariedChoice:
    """The codes of a choice's labels, and how likely each is."""

    steps: Array
    probabilities: Array

    @classmethod
    def of(cls, field: Choice, weights: Mapping[str, float]) -> "VariedChoice":
        """Make one from weights by label, which need not sum to 1."""
        labels = [label for label in field.labels if weights.get(label, 0) > 0]
        if not labels:
            raise _impossible(field.name, f"Give a weight above 0 to {field.limits}.")
        scaled = np.array([weights[label] for label in labels]) / max(weights.values())
        return cls(np.array([field.code(label) for label in labels]), scaled / scaled.sum())

    def at(self, shares: Array) -> Array:
        return self.steps[np.searchsorted(self.probabilities.cumsum()[:-1], shares, side="right")]

    @property
    def centre(self) -> float:
        return float(self.steps[self.probabilities.argmax()])


def _impossible(field: str, message: str) -> InvalidInputError:
    return refusal("impossible", field, message)
