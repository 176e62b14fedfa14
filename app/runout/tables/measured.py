"""Reads the measured columns of a table, which training learns from and observations report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO

from runout.core.errors import InvalidInputError
from runout.core.fields import Choice, Input, Number, Quantity
from runout.core.target import Target
from runout.core.task import Task
from runout.tables.options import GIVEN, Field, ReadOptions, how_to_set
from runout.tables.reader import Table

# Above any landslide on Earth, in any unit that a task uses.
_LARGEST_MEASUREMENT = 1e15


def measurement_fields(task: Task, targets: Iterable[Target]) -> list[Input]:
    """Return a field for each column that the targets measure. An empty cell means "not measured"."""
    units = {output.name: output.unit for output in task.outputs if isinstance(output, Quantity)}
    return [
        Choice(name, target.classes, "What was observed.", example=None, required=False)
        if target.classes
        else Number(
            name,
            units[name],
            "What was measured.",
            example=None,
            maximum=_LARGEST_MEASUREMENT,
            minimum_allowed=not target.log,
            required=False,
        )
        for name, target in {target.name: target for target in targets}.items()
    ]


def open_measured(
    task: Task, file: IO[bytes], fields: Sequence[Field], measurements: Sequence[Input], options: ReadOptions
) -> tuple[Table, list[str]]:
    """Open a table so that no prediction is read as a measurement, and name the predictions passed over.

    In a table that Runout has scored, an output's name heads a prediction. The user's own column is read in
    its place, if there is one. `fields` must include the `measurements`.
    """
    table = Table(file, fields, options)
    if not table.is_an_answer:
        return table, []
    read = {f.name: table.readings[f.name].header for f in measurements if f.name in table.readings}
    own = {header.strip().casefold(): header for header in table.headers}
    instead = {
        name: own.get(name + GIVEN, "")
        for name, header in read.items()
        if header == name and name in task.output_columns and name not in options.columns
    }
    if not instead:
        return table, []
    if all(instead.get(name) == "" for name in read):
        name = next(iter(instead))
        raise InvalidInputError(
            f"The table was scored before, so {name} holds a model's predictions and not measurements. "
            f"Name the column that was measured: {how_to_set('columns', f'{name}=HEADER')}."
        )
    return Table(file, fields, replace(options, columns={**options.columns, **instead})), list(instead)
