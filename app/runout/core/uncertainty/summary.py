"""Summary statistics of sampled cases: quantiles, probabilities and warnings."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel, Field

from runout.core.errors import Notice
from runout.core.fields import Category, Mask, Quantity
from runout.core.findings import Finding
from runout.core.uncertainty.sampling import Draws

PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)
# Sampling a model's error reaches such levels by design.
_EXPECTED_WARNING = "level_beyond_calibration"


class Spread(BaseModel):
    """An output over all the cases."""

    mean: float = Field(description="Of the cases that have a finite value.")
    median: float
    low: float = Field(description="With `high`, holds `level` of the cases.")
    high: float | None = Field(description="Null if it lies among cases that are too large for the model.")
    quantiles: dict[str, float | None] = Field(
        description="By percentile: p1, p5, p10, p25, p50 and so on to p99. Null as for `high`."
    )
    share_of_cases: float = Field(
        description="The answered cases that have this output: for an arrival time, those that arrive."
    )
    includes_model_error: bool = Field(
        description="If false, this spread leaves out some or all of the model's error, and is too narrow."
    )


def spread_of(draws: Draws, output: Quantity, level: float) -> Spread | None:
    """Return an output's mean and quantiles over the cases, or None if no case gives it."""
    values = draws.values[output.name]
    if not (given := ~np.isnan(values)).any():
        return None
    shares = [(1 - level) / 2, 0.5, (1 + level) / 2, *(percentile / 100 for percentile in PERCENTILES)]
    finite, answered = values[np.isfinite(values)], given & ~draws.at_worst
    # An infinite case keeps its rank, but a quantile that falls among such cases is unknown.
    found = np.quantile(np.minimum(values[given], finite.max()), shares).tolist()
    low, median = found[:2]
    known = len(finite) / given.sum()
    high, *quantiles = (
        value if share <= known else None for share, value in zip(shares[2:], found[2:], strict=True)
    )
    bounds = [draws.scored.outputs[name][answered] for name in output.columns[1:]]
    return Spread(
        mean=finite.mean(),
        median=median,
        low=low,
        high=high,
        quantiles={f"p{percentile}": value for percentile, value in zip(PERCENTILES, quantiles, strict=True)},
        share_of_cases=answered.sum() / (~draws.scored.findings.refused).sum(),
        includes_model_error=output.interval and not np.isnan(bounds).all(axis=0).any(),
    )


def class_probabilities(draws: Draws, output: Category) -> dict[str, float] | None:
    """Return the probability of each label, or None if no case gives this output.

    It is the mean of the class's own `probabilities`, if the model gives them, or else a count of the cases.
    """
    codes, probabilities = draws.values[output.name], np.array([np.nan])
    if not (given := ~np.isnan(codes)).any():
        return None
    if output.probabilities:
        probabilities = np.array([draws.values[name][given].mean() for name in output.probabilities])
    if np.isnan(probabilities).any():
        if output.classify:
            codes = output.classify(draws.scored.columns | draws.values)
        codes, given = np.where(draws.at_worst, len(output.labels) - 1, codes), given | draws.at_worst
        probabilities = np.bincount(codes[given].astype(np.intp), minlength=len(output.labels)) / given.sum()
    return dict(zip(output.labels, probabilities.tolist(), strict=True))


def exceedance(draws: Draws, output: str, threshold: float) -> float:
    """Return the share of the cases in which an output lies above a threshold.

    An answered case in which it is null counts as above. Such an output has no finite value: the slide never
    arrives, no rain is enough for a warning, or the impact is beyond what the model can measure. A refused
    case counts only if it was given the output's worst value.
    """
    values = draws.values[output]
    counted = ~draws.scored.findings.refused | ~np.isnan(values)
    return float(np.mean(~(values[counted] <= threshold)))


def reach_probability(draws: Draws) -> float | None:
    """Return the share of answered cases that reach the place asked about, or None if none was given."""
    scored = draws.scored
    for output in scored.task.outputs:
        if isinstance(output, Quantity) and output.time_to:
            asked = ~np.isnan(scored.columns[output.time_to]) & ~scored.findings.refused
            if asked.any():
                return float(np.mean(~np.isnan(draws.values[output.name][asked])))
    return None


def remarks(findings: list[Finding], size: int, opening: str) -> Iterator[Notice]:
    """Yield one notice for each kind of finding, with its share of the cases and one case as an example."""
    kinds: dict[tuple[str, str | None], tuple[Mask, Notice]] = {}
    for finding in findings:
        if len(finding.rows) and finding.code != _EXPECTED_WARNING:
            key = finding.code, finding.field
            if key not in kinds:
                kinds[key] = np.zeros(size, dtype=np.bool_), next(finding.notices())
            kinds[key][0][finding.rows] = True
    for rows, example in kinds.values():
        share = f"{100 * rows.mean():.3g}%"
        yield Notice(
            example.code, example.field, f"{opening} {share} of the samples, such as: {example.message}"
        )
