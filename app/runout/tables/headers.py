"""What a row of headers says: the column and the unit of each field, or why it has none."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import DIMENSIONLESS, LATITUDE, LONGITUDE, Choice, Number
from runout.tables.layout import Reading
from runout.tables.names import Match, Vocabulary, as_option, nearest
from runout.tables.options import Field, Text, how_to_set, refusal
from runout.tables.units import factor_for, parse_unit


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
        mapping = _mapping({**vocabulary.columns, **unitless})
        message = f"Or keep the headers, and use {mapping}, with each name ending in its column's unit."
        faults.append(Notice("no_unit", None, message))
    return readings, faults


def _only(found: list[tuple[int, Match]], headers: Sequence[str]) -> tuple[int, Match]:
    """A field's own name wins over an alias, and a known unit over a remark in brackets."""
    field = found[0][1].field
    ranks = [
        (match.rank if isinstance(field, Text) else min(match.rank, 1), not all(map(parse_unit, match.units)))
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
    factors = set()
    for unit in stated:
        if (factor := factor_for(unit, field)) is None:
            fault = "is not a known unit" if parse_unit(unit) is None else "measures something else"
            wanted = "It takes a plain number" if field.unit == DIMENSIONLESS else f"Give it in {field.unit}"
            message = f'In the column "{header}", "{unit}" {fault}. {wanted}.'
            raise refusal("unknown_unit", field.name, message)
        factors.add(factor)
    if len(factors) > 1:
        raise refusal("unknown_unit", field.name, f'The column "{header}" is in both {" and ".join(stated)}.')
    return Reading(position, header, re.sub(r"^10(?=[2-9])", "10^", stated[0]), factors.pop())


def absence(field: Field, spare: Collection[str]) -> Notice | None:
    """The fault of a required field that has no column, or the doubt about an optional one."""
    header = nearest(field, list(spare))
    unit = f", in {field.unit}" if isinstance(field, Number) and field.unit != DIMENSIONLESS else ""
    question = f'Is it "{header}"{unit}? Then use {_mapping({field.name: header})}.' if header else ""
    if not field.required:
        return (
            Notice("column_not_used", field.name, f"No column gives {field.name}. {question}")
            if header
            else None
        )
    if isinstance(field, Choice):
        example = f"{field.name}={field.labels[0]}"
        remedy = (
            f"Add it, or give every row {field.limits}: ?{example} (--set on the command line). {question}"
        )
    else:
        remedy = question or f"Add it, or name its header: {_mapping({field.name: 'HEADER'})}."
    return Notice("missing_column", field.name, f"The table has no such column. {remedy.strip()}")


def _mapping(headers: Mapping[str, str]) -> str:
    return how_to_set("columns", ",".join(f"{name}={as_option(header)}" for name, header in headers.items()))
