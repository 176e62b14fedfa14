"""Turns a learned model's separate estimates into one wave.

The amplitude is at most the height, the height at a distance at most the maximum, and the run-up comes from
the same wave. What a model has not learned follows from what it has, in the manual's proportions.
"""

import numpy as np

from runout.core.arrays import Array, Band, Mask, some
from runout.core.calibration import DEFAULT_LEVEL
from runout.core.estimate import Estimate
from runout.core.findings import Findings
from runout.core.inference import Estimates
from runout.core.learned import LearnedModel
from runout.core.model import Outputs, Query
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DISTANCE,
    DISTANT_AMPLITUDE,
    DISTANT_HEIGHT,
    DISTANT_PERIOD,
    HEIGHT,
    PERIOD,
    SLIDE_TYPE,
    WATER_BODY,
)
from runout.hazards.waves.impact import LATERAL_LOSS, REACH
from runout.hazards.waves.manual import CREST_SHARE
from runout.hazards.waves.shore import travel_outputs
from runout.hazards.waves.vaw import manual_waves

# No wave drops at once where the source zone ends. Over this share of the zone's extent, the source's height
# fades out as a floor under the learned one.
_JOIN = 0.25
_LENGTHS = (HEIGHT.name, AMPLITUDE.name, DISTANT_HEIGHT.name)


class _Least:
    """Lengths that are each the least of some multiples of the estimates.

    A length is a matrix of those multiples, with a row an estimate and infinity where one plays no part.
    So a cap is a minimum, and a length's bounds and exceedance come from the same errors.
    """

    def __init__(self, estimates: Estimate) -> None:
        self._estimates, self._bands = estimates, estimates.bounded()
        self.values = self._bands[0].copy()
        self._absent = np.isnan(self.values)
        np.copyto(self._bands, np.inf, where=self._absent)

    def alone(self, index: int, multiple: Array | float = 1.0) -> Array:
        multiples = np.full(self.values.shape, np.inf)
        multiples[index] = multiple
        return multiples

    def band(self, multiples: Array) -> Band:
        value, low, high = np.minimum.reduce(self._bands * multiples, axis=1)
        return Band(value, low, high)

    def exceedance(self, multiples: Array, limit: Array) -> Array:
        probabilities = self._estimates.exceedance(limit / multiples)
        np.copyto(probabilities, 1.0, where=self._absent | np.isinf(multiples))
        return np.asarray(np.minimum.reduce(probabilities))


def conclude_wave(query: Query, model: LearnedModel) -> Outputs:
    """The outputs of `wave-height`."""
    columns = query.columns
    estimates = model.estimate(query)
    highest, distant = manual_waves(columns)
    basin, beyond = WATER_BODY.rows(columns, "basin"), columns[REACH.name] > 1
    if some(unmeasured := estimates.unanswered(HEIGHT.name)):
        least = _Least(_traced_to_source(query, model, estimates, unmeasured, beyond))
    else:
        least = _Least(estimates.together(*_LENGTHS))
    learned_height, learned_amplitude, learned_distant = least.values

    # A source that is known only from gauges is never put below the manual's.
    height = least.alone(0, np.where(unmeasured, np.fmax(highest.height / learned_height, 1.0), 1.0))
    height_band = least.band(height)
    # In the basin tests a block's crest reached 78% of the height, twice the manual's share.
    share = np.where(SLIDE_TYPE.rows(columns, "block"), CREST_SHARE, highest.amplitude / highest.height)
    amplitude = np.minimum(
        least.alone(1), height * np.where(np.isnan(learned_amplitude), np.fmin(share, 1), 1)
    )
    amplitude_band = least.band(amplitude)
    period = estimates[PERIOD.name].band()
    period.value = np.where(np.isnan(period.value), highest.period, period.value)
    outputs: dict[str, Array | Band] = {
        HEIGHT.name: height_band,
        AMPLITUDE.name: amplitude_band,
        PERIOD.name: period,
    }

    crest, crest_band = amplitude, amplitude_band
    if some(placed := ~np.isnan(columns[DISTANCE.name])):
        fading = 1 - (columns[REACH.name] - 1) / _JOIN
        own = np.where(beyond, np.fmax(height_band.value * fading / learned_distant, 1.0), np.inf)
        kept = np.where(np.isnan(learned_distant), np.fmin(distant.height / highest.height, 1.0), 1.0)
        there = np.minimum(least.alone(2, own), height * kept)
        there_band = least.band(there)
        # No test followed a crest as it travelled, so its share is never put below the manual's. In a basin
        # that is a whole amplitude: the second crest, which outlasts the first wave.
        floor = np.where(basin, distant.amplitude / there_band.value, CREST_SHARE)
        share = np.maximum(amplitude_band.value / height_band.value, floor)
        crest = np.minimum(amplitude, there * np.where(beyond, share, np.inf))
        crest_band = least.band(crest)
        given = np.where(placed, 1.0, np.nan)
        outputs[DISTANT_HEIGHT.name] = there_band.through(lambda values: values * given)
        outputs[DISTANT_AMPLITUDE.name] = crest_band.through(lambda values: values * given)
        outputs[DISTANT_PERIOD.name] = np.where(beyond, distant.period, period.value * given)
    shore = travel_outputs(
        query, amplitude_band.value, crest_band, lambda limit: least.exceedance(crest, limit)
    )
    return outputs | dict(shore)


def refuse_without_height(query: Query, model: LearnedModel, rows: Mask) -> None:
    """A model that learned only an amplitude or a period for these rows cannot answer them."""
    message = f"The model {model.name} was trained on no {HEIGHT.name} for this case."
    query.findings.refuse(rows & ~query.findings.refused, "not_covered", None, message)


def _traced_to_source(
    query: Query, model: LearnedModel, estimates: Estimates, unmeasured: Mask, beyond: Mask
) -> Estimate:
    """Where no head gives the greatest height, it is the height at a distance, asked for at the source."""
    query.findings.warn(
        unmeasured & ~beyond,
        "source_not_measured",
        HEIGHT.name,
        "No test measured the wave at its source: its bounds are borrowed from gauges further out.",
    )
    [rows] = unmeasured.nonzero()
    at_source = {name: query.columns[name][rows] for name in model.reads}
    at_source[REACH.name], at_source[LATERAL_LOSS.name] = np.ones(len(rows)), np.zeros(len(rows))
    traced = model.estimate(Query(at_source, DEFAULT_LEVEL, Findings(len(rows))))
    estimates.run_with(traced)
    lengths = estimates.together(*_LENGTHS)
    lengths.take_over(0, rows, traced[DISTANT_HEIGHT.name])
    untraced = np.zeros_like(unmeasured)
    untraced[rows] = traced.unanswered(DISTANT_HEIGHT.name)
    refuse_without_height(query, model, untraced)
    return lengths
