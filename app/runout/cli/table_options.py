"""The options of every command that reads a table."""

from typing import Annotated

import typer

from runout.core.errors import InvalidInputError
from runout.tables.options import HELP, Decimal, ReadOptions, parse_columns

Fixed = Annotated[
    list[str] | None, typer.Option("--set", metavar="INPUT=VALUE", help="A value for every row.")
]
Encoding = Annotated[str | None, typer.Option(help=HELP["encoding"])]
Sheet = Annotated[str | None, typer.Option(help=HELP["sheet"])]
Columns = Annotated[list[str] | None, typer.Option(help=HELP["columns"])]
DecimalMark = Annotated[Decimal | None, typer.Option(help=HELP["decimal"])]


def read_options(
    pairs: Fixed,
    encoding: Encoding,
    sheet: Sheet,
    columns: Columns,
    decimal: DecimalMark,
    crs: str | None = None,
) -> ReadOptions:
    """The same, as the reader takes them."""
    split = [pair.partition("=") for pair in pairs or ()]
    fixed = {name.strip(): value for name, equals, value in split if equals}
    if len(fixed) < len(split):
        raise InvalidInputError("Give each input once, as in --set setting=rainfall.")
    mapping = parse_columns(",".join(columns or ()))
    return ReadOptions(encoding=encoding, sheet=sheet, columns=mapping, decimal=decimal, crs=crs, fixed=fixed)
