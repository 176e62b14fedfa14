"""What a row of headers says: the column and the unit of each field, or why it has none."""

import re
from collections import defaultdict
from collections.abc import Sequence

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import DIMENSIONLESS, LATITUDE, LONGITUDE, Number
from runout.tables.hints import mapping
from runout.tables.layout import Reading
from runout.tables.names import LAST_RESORT, Match, Vocabulary, as_option
from runout.tables.options import Text, how_to_set, quoted, refusal
from runout.tables.units import factor_for, hemisphere_in, hemispheres, parse_unit


def read_headers(
    headers: Sequence[str], units: Sequence[str], vocabulary: Vocabulary
) -> tuple[dict[str, Reading], list[Notice]]:
    """Each field's column, and the faults of those that cannot be read. `units` is the row below, if any."""
    candidates: dict[str, list[tuple[int, Match]]] = defaultdict(list)
    for position, header in enumerate(headers):
        if match := vocabulary.match(header):
            candidates[match.field.name].append((position, match))
    readings = {}
    message = "The table has no column of the name that it was mapped to."
    faults = [Notice("missing_column", name, message) for name in vocabulary.unmet(headers)]
    unitless = {}
    for name, found in candidates.items():
        try:
            position, match = _only(found, headers)
            readings[name] = _reading(
                position, headers[position], match, "".join(units[position : position + 1])
            )
        except InvalidInputError as error:
            faults += error.notices
            if faults[-1].code == "no_unit":
                unitless[name] = headers[position]
    if unitless:
        # The option is given once, so its one value must mend every column.
        option = mapping({**vocabulary.columns, **unitless})
        message = f"Or keep the headers, and use {option}, with each name ending in its column's unit."
        faults.append(Notice("no_unit", None, message))
    return readings, faults


def _only(found: list[tuple[int, Match]], headers: Sequence[str]) -> tuple[int, Match]:
    """A field's own name wins over an alias, and a known unit over a remark in brackets."""
    field = found[0][1].field
    ranks = [
        (
            match.rank if isinstance(field, Text) or match.rank >= LAST_RESORT else min(match.rank, 1),
            not all(map(parse_unit, match.units)),
        )
        for _, match in found
    ]
    least = min(ranks)
    best = [pair for pair, rank in zip(found, ranks, strict=True) if rank == least]
    if len(best) > 1:
        listed = " and ".join(f'{position + 1} ("{headers[position]}")' for position, _ in best[:5])
        raise refusal("repeated", field.name, f"It is given more than once, in columns {listed}. Keep one.")
    return best[0]


def _reading(position: int, header: str, match: Match, below: str) -> Reading:
    field = match.field
    if not isinstance(field, Number):
        return Reading(position, header)
    stated = [unit for unit in (*match.units, below) if unit.strip()]
    if not stated:
        if match.is_exact or field.unit == DIMENSIONLESS or field in (LATITUDE, LONGITUDE):
            return Reading(position, header, field.unit)
        remedy = f'Add the one that it is in, as in "{header} ({field.unit})".'
        raise refusal("no_unit", field.name, f'The column "{header}" names no unit. {remedy}')
    if hemispheres(field):
        # Beside a hemisphere, a plain "degrees" does not mean north.
        stated = [unit for unit in stated if hemisphere_in(unit) != ""] or stated
    factors = set()
    for unit in stated:
        if (factor := factor_for(unit, field)) is None:
            fault = "is not a known unit" if parse_unit(unit) is None else "measures something else"
            wanted = "It takes a plain number" if field.unit == DIMENSIONLESS else f"Give it in {field.unit}"
            message = f'In the column "{header}", {quoted(unit)} {fault}. {wanted}.'
            if not parse_unit(unit):
                option = how_to_set("columns", f"{field.name}(UNIT)={as_option(header)}")
                message += f" Or state its unit, with any scale: {option}."
            raise refusal("unknown_unit", field.name, message)
        factors.add(factor)
    if len(factors) > 1:
        raise refusal("unknown_unit", field.name, f'The column "{header}" is in both {" and ".join(stated)}.')
    return Reading(position, header, re.sub(r"^10(?=[2-9])", "10^", stated[0]), factors.pop())
