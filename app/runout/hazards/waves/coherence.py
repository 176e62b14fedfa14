"""The rules that turn a learned model's separate estimates into one wave.

The amplitude is at most the height, the height at a distance at most the maximum, and the run-up comes from
the same wave. What a model has not learned follows from what it has, in the manual's proportions. Each rule
takes and gives stacks of a best estimate and its bounds, as `shore` describes them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from runout.core.fields import Array, Mask, some
from runout.core.findings import Findings
from runout.core.learned.applicability import NO_HEAD
from runout.core.learned.intervals import Estimate, Extrapolation
from runout.core.learned.model import Estimates, LearnedModel
from runout.core.model import DEFAULT_LEVEL, Outputs, Query
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DEPTH,
    DISTANT_HEIGHT,
    HEIGHT,
    PERIOD,
    SLIDE_TYPE,
    WATER_BODY,
)
from runout.hazards.waves.impact import LATERAL_LOSS, REACH, derive_impact
from runout.hazards.waves.lake import answer_with_lakes
from runout.hazards.waves.manual import CREST_SHARE, Wave
from runout.hazards.waves.shore import (
    BEST,
    HIGHS,
    LOWS,
    Stack,
    Waves,
    is_default,
    manual_crest,
    refuse_beyond_any_trend,
    wave_outputs,
)
from runout.hazards.waves.vaw import by_manual, manual_waves

# Outside the tests, a learned correction shrinks by this share of what the manual's trend moves the wave. At
# a quicker pace it would outrun that trend, and a larger slide could get a smaller wave.
_FADING_PACE = 0.6
# The share of the source zone's extent over which the source's height fades out as a floor.
_JOIN = 0.25
# Nine in ten of the heights measured in a basin lie within this factor of the manual's.
_MOST_OVER_MANUAL = 2.7
_LENGTHS = (HEIGHT.name, AMPLITUDE.name, DISTANT_HEIGHT.name)


def source_height(height: Stack, highest: Wave, traced: Mask) -> Stack:
    """Raise to the manual's height any source height that was `traced` back from gauges further out."""
    return height * np.where(traced, np.fmax(highest.height / height[BEST], 1.0), 1.0)


def source_amplitude(learned: Stack, height: Stack, highest: Wave, block: Mask) -> Stack:
    """Return the highest crest, at most the height. If none was learned, it is the manual's share of that.

    In the basin tests a block's crest reached 78% of the height, about twice the manual's share. So a block
    gets 4/5.
    """
    if some(unlearned := np.isnan(learned[BEST])):
        share = np.where(block, CREST_SHARE, highest.amplitude / highest.height)
        learned = np.where(unlearned, share * height, learned)
    return np.minimum(learned, height)


def height_at_distance(learned: Stack, height: Stack, reach: Array, manual_decay: Array) -> Stack:
    """Return the height at a distance: at most the source's, and equal to it inside the source zone.

    No wave drops at once where that zone ends, so just beyond it the source's height fades out as a floor.
    If no decay was learned, the manual's applies.
    """
    floor = height[BEST] * (1 - (reach - 1) / _JOIN)
    beyond = learned * np.fmax(floor / learned[BEST], 1.0)
    if some(unlearned := np.isnan(learned[BEST])):
        beyond = np.where(unlearned, manual_decay * height, beyond)
    return np.where(reach > 1, np.minimum(beyond, height), height)


def crest_at_distance(there: Stack, height: Stack, amplitude: Stack, distant: Wave, basin: Mask) -> Stack:
    """Return the crest at a distance, where the wave's height is `there`.

    No test followed a travelling crest, so it keeps its share of the height, up to the source's crest. It is
    never put below the manual's: in a channel 4/5 of the height, and in a basin the manual's larger crest,
    since the second crest outlasts the first wave.
    """
    least_share = np.where(basin, distant.amplitude / there[BEST], CREST_SHARE)
    return np.asarray(np.minimum(there * np.maximum(amplitude[BEST] / height[BEST], least_share), amplitude))


def faded_to_manual(learned: Stack, by_manual: Array, movement: Array) -> Stack:
    """Move an estimate and its bounds towards the manual's value, which it reaches far from the tests.

    `movement` is how far the manual's trends have raised and lowered the wave since the edge of the fitted
    range, as logarithms. In range both are 0, and nothing changes. No bound moves against those trends.
    """
    up, down = np.exp(_FADING_PACE * movement)
    factor = np.fmin(np.fmax(by_manual / learned[BEST], 1 / (up * down)), up * down)
    faded: Stack = learned * factor
    faded[LOWS] = np.minimum(learned[LOWS] * np.maximum(factor, 1 / down), faded[BEST])
    faded[HIGHS] = np.maximum(learned[HIGHS] * np.minimum(factor, up), faded[BEST])
    return faded


def limited_by_manual(crest: Stack, manual_crest_m: Array, depth_m: Array) -> Stack:
    """Lower a crest whose run-up would pass 2.7 times the manual's. Its upper bound stays where it is.

    A block's learned height, its share of the crest and the run-up's exponential multiply each other, and
    no test measured their product.
    """
    # Half as much again on the crest cannot reach the limit, which spares most cases the inversion.
    [rows] = (crest[BEST] > 1.5 * manual_crest_m).nonzero()
    if not len(rows):
        return crest
    # The slope scales both run-ups alike, so any will do.
    wall, depth = np.array(90.0), depth_m[rows]
    most_runup = _MOST_OVER_MANUAL * manual.runup(manual_crest_m[rows] / depth, wall)
    most_crest = np.full(len(depth_m), np.inf)
    most_crest[rows] = depth * manual.amplitude_for_runup(most_runup, wall)
    lowered: Stack = crest * np.minimum(most_crest / crest[BEST], 1.0)
    lowered[HIGHS] = crest[HIGHS]
    return lowered


def conclude_wave(query: Query, model: LearnedModel) -> Outputs:
    """Return the outputs of `wave-height` from a learned model."""
    return answer_with_lakes(query, partial(_by_model, model), by_manual, model.domains, derive_impact)


def _by_model(model: LearnedModel, query: Query) -> Outputs:
    """Apply the rules in order, to cases in a channel or a basin."""
    columns = query.columns
    depth, reach = columns[DEPTH.name], columns[REACH.name]
    basin, block = WATER_BODY.rows(columns, "basin"), SLIDE_TYPE.rows(columns, "block")
    beyond = reach > 1
    highest, distant = manual_waves(columns)
    refuse_beyond_any_trend(columns, query.findings, highest)

    estimates = model.estimate(query)
    if any_traced := some(traced := estimates.unanswered(HEIGHT.name)):
        lengths = _traced_to_source(query, model, estimates, traced, beyond)
    else:
        lengths = estimates.together(*_LENGTHS)
    periods = estimates[PERIOD.name]
    height, amplitude, there = _stack(lengths).swapaxes(0, 1)
    period = _stack(periods)
    if periods.outside:
        period = faded_to_manual(period, highest.period, periods.outside.movement)
    np.copyto(period[BEST], highest.period, where=np.isnan(period[BEST]))

    if any_traced:
        height = source_height(height, highest, traced)
    amplitude = source_amplitude(amplitude, height, highest, block)
    there = height_at_distance(there, height, reach, distant.height / highest.height)
    crest = np.where(beyond, crest_at_distance(there, height, amplitude, distant, basin), amplitude)

    distant_period = np.where(beyond, distant.period, period[BEST])
    waves = Waves(height, amplitude, period, there, crest, distant_period, estimates.fewest_groups(lengths))
    if lengths.outside:
        waves = _faded(waves, highest, distant, _movements(lengths.outside, traced, beyond), basin)

    manual_crest_m = manual_crest(highest, distant)
    amplitude = limited_by_manual(waves.amplitude, highest.amplitude, depth)
    crest = np.minimum(limited_by_manual(waves.crest, manual_crest_m, depth), amplitude)
    return wave_outputs(query, waves._replace(amplitude=amplitude, crest=crest), manual_crest_m)


def _movements(outside: Extrapolation, traced: Mask, beyond: Mask) -> tuple[Array, Array]:
    """Return how far the manual's trends carry the wave beyond the tests, at the source and at the place."""
    at_source, _, further = outside.movement.swapaxes(0, 1)
    # Tracing a height back from the gauges does not make the slide any less like the tested ones.
    at_source = np.where(traced, np.minimum(at_source, further), at_source)
    return at_source, np.where(beyond, np.maximum(at_source, further), at_source)


def _faded(waves: Waves, highest: Wave, distant: Wave, movements: tuple[Array, Array], basin: Mask) -> Waves:
    """Fade every length to the manual's, and keep them the lengths of one wave."""
    at_source, at_place = movements
    height = faded_to_manual(waves.height, highest.height, at_source)
    amplitude = np.minimum(faded_to_manual(waves.amplitude, highest.amplitude, at_source), height)
    there = np.minimum(faded_to_manual(waves.distant_height, distant.height, at_place), height)
    crest = faded_to_manual(waves.crest, manual_crest(highest, distant), at_place)
    crest = np.where(basin, crest, np.minimum(crest, there))
    return waves._replace(height=height, amplitude=amplitude, distant_height=there, crest=crest)


def _stack(estimate: Estimate) -> Stack:
    if is_default(estimate.query.level):
        return estimate.bounded()
    at_default = replace(estimate, query=replace(estimate.query, level=DEFAULT_LEVEL))
    return np.concatenate([estimate.bounded(), at_default.bounded()[1:]])


def refuse_without_height(query: Query, model: LearnedModel, rows: Mask) -> None:
    """Refuse rows for which the model learned no wave height, but at most an amplitude or a period."""
    message = f"The model {model.name} was trained on no {HEIGHT.name} for this case."
    query.findings.refuse(rows & ~query.findings.refused, "not_covered", None, message)


def _traced_to_source(
    query: Query, model: LearnedModel, estimates: Estimates, unmeasured: Mask, beyond: Mask
) -> Estimate:
    """Return the lengths, with a greatest height that no head gives traced back from the gauges.

    That height is the model's height at a distance, asked for at the edge of the source zone.
    """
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
    source = _LENGTHS.index(HEIGHT.name)
    lengths.take_over(source, rows, traced[DISTANT_HEIGHT.name])
    if some(untraced := lengths.heads[source] == NO_HEAD):
        refuse_without_height(query, model, untraced)
    return lengths
