"""A lake: water whose shape lies between a channel and a basin.

No test was made in one, so a case is answered as both, and the two answers are joined.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from runout.core.fields import Array, Band, Columns, Mask, some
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
_WORSE = {
    MANUAL_RUNUP.name: np.maximum,
    CELERITY.name: np.maximum,
    SOURCE_EXTENT.name: np.maximum,
    ARRIVAL.name: np.minimum,
}


def between(channel: Band, basin: Band, level: Level) -> Band:
    """Return the geometric mean of two bands, from the lower of their lows to the higher of their highs.

    Below a level of 50% the bounds close in on the mean, so that sampled errors also fall between the shapes.
    """
    value = np.sqrt(channel.value * basin.value)
    bounds = np.array([np.minimum(channel.low, basin.low), np.maximum(channel.high, basin.high)])
    if some(np.less(level, 0.5)):
        bounds = value * (bounds / value) ** np.minimum(logistic_width(level) / _QUARTILE, 1.0)
    return Band(value, bounds[0], bounds[1])


def overtopping_between(query: Query, runup_m: Array, shapes: Sequence[Band], chances: Array) -> Array:
    """Return the probability of overtopping that agrees with the bounds of `between`, at every level.

    Outside the 50% interval it is that of the shape which sets the bound on the freeboard's side. Inside,
    a shape's bound lies (offset + width x) x / _QUARTILE from the mean at x half-widths: solve for x.
    """
    margin = np.log(query.columns[FREEBOARD.name] / runup_m)
    above = margin >= 0
    side = np.where(above, 1.0, -1.0)
    values = np.array([shape.value for shape in shapes])
    bounds = np.array([np.where(above, shape.high, shape.low) for shape in shapes])
    offset = side * np.log(values / runup_m)
    width = side * np.log(bounds / values) / logistic_width(query.level)
    roots = (np.sqrt(offset**2 + 4 * width * np.abs(margin) * _QUARTILE) - offset) / (2 * width)
    nearest = np.minimum(*roots)
    outside = np.where(above, np.maximum(*chances), np.minimum(*chances))
    return np.where(nearest < _QUARTILE, logistic_exceedance(side * nearest), outside)


def answer_with_lakes(
    query: Query, by_model: Answerer, by_manual: Answerer, domains: Sequence[Domain], derive: Derive
) -> Outputs:
    """Answer cases in any water with a model that knows only channels and basins.

    If the model's `domains` hold only one of the two, the manual stands in for the other side of a lake.
    """
    lake = WATER_BODY.rows(query.columns, "lake")
    return _either(query, lake, partial(_in_lake, by_model, by_manual, domains, derive), by_model)


def _in_lake(
    by_model: Answerer, by_manual: Answerer, domains: Sequence[Domain], derive: Derive, query: Query
) -> Outputs:
    columns, findings = query.columns, query.findings
    trained = [_trained_in(body, domains, columns) for body in TESTED_BODIES]
    answers = []
    for body, own, other in zip(TESTED_BODIES, trained, reversed(trained), strict=True):
        shaped = columns | {WATER_BODY.name: np.full(len(own), WATER_BODY.code(body))}
        if body == "basin":
            shaped |= derive(shaped, findings)
        else:
            # A lake's derived numbers are already a channel's, in which no direction counts.
            shaped[DIRECTION.name] = np.full(len(own), np.nan)
        message = f"The model was trained in no {body}, so the manual gives that side of the lake's answer."
        findings.warn(other & ~own, "manual_stands_in", WATER_BODY.name, message)
        answers.append(_either(replace(query, columns=shaped), other & ~own, by_manual, by_model))
        findings.settle()
    return _joined(query, *answers)


def _trained_in(body: str, domains: Sequence[Domain], columns: Columns) -> Mask:
    """Mark the cases whose kind of slide the model knows in this kind of water."""
    kinds = {domain.when.get(SLIDE_TYPE.name) for domain in domains if domain.when[WATER_BODY.name] == body}
    known = np.array([not kinds.isdisjoint((None, kind)) for kind in SLIDE_TYPE.labels])
    return known[columns[SLIDE_TYPE.name].astype(np.intp)]


def _joined(query: Query, channel: Outputs, basin: Outputs) -> Outputs:
    bands: dict[str, Band] = {}
    plain: Columns = {}
    for name in channel.keys() & basin.keys():
        one, other = channel[name], basin[name]
        if isinstance(one, Band) and isinstance(other, Band):
            bands[name] = between(one, other, query.level)
        else:
            one, other = np.asarray(one), np.asarray(other)
            plain[name] = _WORSE[name](one, other) if name in _WORSE else np.sqrt(one * other)
    if runup := bands.get(RUNUP.name):
        shapes = [band for answer in (channel, basin) if isinstance(band := answer[RUNUP.name], Band)]
        chances = np.array([channel[OVERTOPPING.name], basin[OVERTOPPING.name]])
        probability = overtopping_between(query, runup.value, shapes, chances)
        plain |= verdict(query, runup, plain[MANUAL_RUNUP.name], probability)
    return {**bands, **plain}


def _either(query: Query, rows: Mask, for_rows: Answerer, for_others: Answerer) -> Outputs:
    """Answer some rows in one way and the rest in another."""
    if (count := some(rows)) in (0, len(rows)):
        return for_rows(query) if count else for_others(query)
    stacks: Columns = {}
    for part, answer in ((rows, for_rows), (~rows, for_others)):
        for name, output in _answer_part(query, part, answer).items():
            values = [output.value, output.low, output.high] if isinstance(output, Band) else [output]
            if name not in stacks:
                stacks[name] = np.full((len(values), len(rows)), np.nan)
            stacks[name][:, part] = values
    return {name: Band(*stack) if len(stack) > 1 else stack[0] for name, stack in stacks.items()}


def _answer_part(query: Query, part: Mask, answer: Answerer) -> Outputs:
    """Answer some rows alone, and note what is found about them in the whole query's findings."""
    whole, [places] = query.findings, part.nonzero()
    own = Findings(len(places))
    own.refused, own.in_range = whole.refused[places], whole.in_range[places]
    level = query.level[places] if isinstance(query.level, np.ndarray) else query.level
    columns = {name: values[places] for name, values in query.columns.items()}
    outputs = answer(Query(columns, level, own, query.catalog))
    whole.in_range[places] = own.in_range
    for found, note in ((own.errors, whole.refuse), (own.warnings, whole.warn)):
        for finding in found:
            rows, values = np.zeros_like(part), np.zeros(len(part))
            rows[places[finding.rows]] = True
            if finding.values is not None:
                values[rows] = finding.values
            note(
                rows, finding.code, finding.field, finding.message, None if finding.values is None else values
            )
    return outputs
