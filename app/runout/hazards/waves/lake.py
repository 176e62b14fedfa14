"""A lake: water whose shape lies between a channel and a basin.

No test was made in one, so a case is answered as both, and the two answers are joined.
"""

from collections.abc import Callable, Sequence
from itertools import permutations, product

import numpy as np

from runout.core.fields import Array, Band, Columns, Indices, Mask, some
from runout.core.findings import Findings
from runout.core.model import Domain, Level, Outputs, Query
from runout.hazards.waves.fields import (
    ARRIVAL,
    CELERITY,
    DIRECTION,
    FREEBOARD,
    MANUAL_RUNUP,
    OVERTOPPING,
    RUNUP,
    SLIDE_TYPE,
    SOURCE_EXTENT,
    TESTED_BODIES,
    WATER_BODY,
)
from runout.hazards.waves.shore import logistic_exceedance, logistic_width, verdict

Answerer = Callable[[Query], Outputs]
Derive = Callable[[Columns, Findings], Columns]

# The half-width of the 50% interval, as a multiple of that at 90%.
_QUARTILE = logistic_width(0.5)
# These take the more dangerous of their two values. The manual itself says to try both shapes.
_WORSE: dict[str, Callable[[Array, Array], Array]] = {
    MANUAL_RUNUP.name: np.maximum,
    CELERITY.name: np.maximum,
    SOURCE_EXTENT.name: np.maximum,
    ARRIVAL.name: np.minimum,
}


def _geometric_mean(one: Array, other: Array) -> Array:
    return np.sqrt(one * other)


def between(channel: Band, basin: Band, level: Level) -> Band:
    """Return the geometric mean of two bands, from the lower of their lows to the higher of their highs.

    Below a level of 50% the bounds close in on the mean, so that sampled errors also fall between the shapes.
    """
    value = _geometric_mean(channel.value, basin.value)
    low, high = np.minimum(channel.low, basin.low), np.maximum(channel.high, basin.high)
    if some(np.less(level, 0.5)):
        low, high = value * (np.array([low, high]) / value) ** np.minimum(
            logistic_width(level) / _QUARTILE, 1.0
        )
    return Band(value, low, high)


def overtopping_between(
    runup_m: Array, shapes: Band, chances: Array, freeboard_m: Array, level: Level
) -> Array:
    """Return the probability of overtopping that agrees with the bounds of `between`, at every level.

    `shapes` and `chances` are the run-up and its probability, with a row for the channel and for the basin.
    Outside the 50% interval it is that of the shape which sets the bound on the freeboard's side. Inside,
    a shape's bound lies (offset + width x) x / _QUARTILE from the mean at x half-widths: solve for x.
    """
    margin = np.log(freeboard_m / runup_m)
    above = margin >= 0
    side = np.where(above, 1.0, -1.0)
    offset = side * np.log(shapes.value / runup_m)
    width = side * np.log(np.where(above, shapes.high, shapes.low) / shapes.value) / logistic_width(level)
    roots = (np.sqrt(offset**2 + 4 * _QUARTILE * np.abs(margin) * width) - offset) / (2 * width)
    nearest = np.minimum(roots[0], roots[1])
    outside = np.where(above, np.maximum(chances[0], chances[1]), np.minimum(chances[0], chances[1]))
    return np.where(nearest < _QUARTILE, logistic_exceedance(side * nearest), outside)


def answer_with_lakes(
    query: Query, by_model: Answerer, by_manual: Answerer, domains: Sequence[Domain], derive: Derive
) -> Outputs:
    """Answer cases in any water with a model that knows only channels and basins.

    One pass answers them all: each lake is a channel in its own row, and a basin in a row added at the end.
    If the model's `domains` hold only one of the two, the manual stands in for the other side of a lake.
    """
    [lakes] = WATER_BODY.rows(query.columns, "lake").nonzero()
    if not len(lakes):
        return by_model(query)
    size = len(query.findings.refused)
    cases, added = np.arange(size), np.arange(size, size + len(lakes))
    shaped = query.take(np.concatenate([cases, lakes]))
    _shape_lakes(shaped.columns, lakes, size, derive)
    pairs = np.array([lakes, added])
    outputs = _either(shaped, _left_to_manual(shaped, pairs, domains), by_manual, by_model)
    query.findings.merge(shaped.findings, cases)
    query.findings.settle()
    query.findings.merge(shaped.findings, lakes, start=size)
    query.findings.settle()
    return _joined(query, outputs, pairs)


def _shape_lakes(columns: Columns, lakes: Indices, first_added: int, derive: Derive) -> None:
    """Make channels of the lakes' own rows and basins of the added rows, in place."""
    # A lake's derived numbers are already a channel's, in which no direction counts.
    columns[WATER_BODY.name][lakes], columns[DIRECTION.name][lakes] = WATER_BODY.code("channel"), np.nan
    basins = {name: values[first_added:] for name, values in columns.items()}
    basins[WATER_BODY.name].fill(WATER_BODY.code("basin"))
    for name, values in derive(basins, Findings(len(lakes))).items():
        basins[name][:] = values


def _left_to_manual(shaped: Query, pairs: Indices, domains: Sequence[Domain]) -> Mask:
    """Mark, and warn of, the sides of lakes whose kind of slide the model knows only on the other side."""
    known = {(domain.when[WATER_BODY.name], domain.when.get(SLIDE_TYPE.name)) for domain in domains}
    left = np.zeros(len(shaped.findings.refused), dtype=np.bool_)
    for (body, other), kind in product(permutations(TESTED_BODIES), SLIDE_TYPE.labels):
        if known.isdisjoint([(body, kind), (body, None)]) and known & {(other, kind), (other, None)}:
            side, rows = pairs[TESTED_BODIES.index(body)], np.zeros_like(left)
            rows[side] = SLIDE_TYPE.rows(shaped.columns, kind)[side]
            message = (
                f"The model was trained in no {body}, so the manual gives that side of the lake's answer."
            )
            shaped.findings.warn(rows, "manual_stands_in", WATER_BODY.name, message)
            left |= rows
    return left


def _joined(query: Query, outputs: Outputs, pairs: Indices) -> Outputs:
    """Return the query's outputs. `pairs` has the rows of the lakes as channels, and then as basins."""
    size, lakes = len(query.findings.refused), pairs[0]
    level = query.level_of(lakes)
    bands = {name: output for name, output in outputs.items() if isinstance(output, Band)}
    # By measure, then value and bounds, then row.
    stack = np.array([(band.value, band.low, band.high) for band in bands.values()])
    channel, basin = (Band.of(part.swapaxes(0, 1)) for part in (stack.take(lakes, axis=2), stack[..., size:]))
    lake = between(channel, basin, level)
    stack[:, 0, lakes], stack[:, 1, lakes], stack[:, 2, lakes] = lake.value, lake.low, lake.high
    joined = {name: Band.of(stack[place, :, :size]) for place, name in enumerate(bands)}

    plain: Columns = {}
    for name, values in outputs.items():
        if not isinstance(values, Band):
            plain[name] = values[:size].copy()
            plain[name][lakes] = _WORSE.get(name, _geometric_mean)(values[lakes], values[size:])
    if runup := joined.get(RUNUP.name):
        own, probability = bands[RUNUP.name], plain[OVERTOPPING.name]
        shapes = Band(own.value[pairs], own.low[pairs], own.high[pairs])
        chances, freeboard = (
            np.asarray(outputs[OVERTOPPING.name])[pairs],
            query.columns[FREEBOARD.name][lakes],
        )
        probability[lakes] = overtopping_between(runup.value[lakes], shapes, chances, freeboard, level)
        plain |= verdict(query, runup, plain[MANUAL_RUNUP.name], probability)
    return {**joined, **plain}


def _either(query: Query, rows: Mask, for_rows: Answerer, for_others: Answerer) -> Outputs:
    """Answer some rows in one way and the rest in another."""
    if not some(rows):
        return for_others(query)
    stacks: Columns = {}
    for chosen, answer in ((rows, for_rows), (~rows, for_others)):
        part = query.take(places := np.flatnonzero(chosen))
        for name, output in answer(part).items():
            values = [output.value, output.low, output.high] if isinstance(output, Band) else [output]
            if name not in stacks:
                stacks[name] = np.full((len(values), len(rows)), np.nan)
            stacks[name][:, places] = values
        query.findings.merge(part.findings, places)
    return {name: Band(*stack) if len(stack) > 1 else stack[0] for name, stack in stacks.items()}
