"""The query parameters of every route that reads a table."""

from collections.abc import Iterable

from pydantic import Field

from runout.api.options import AskOptions
from runout.api.uploads import Upload
from runout.tables.options import HELP, Decimal, ReadOptions, parse_columns


class ReadingOptions(AskOptions):
    """How to read an upload. A route adds its task's inputs, as text."""

    encoding: str | None = Field(None, description=HELP["encoding"])
    sheet: str | None = Field(None, description=HELP["sheet"])
    columns: str | None = Field(None, description=HELP["columns"])
    decimal: Decimal | None = Field(None, description=HELP["decimal"])

    def reading(
        self, upload: Upload, inputs: Iterable[str], max_rows: int, crs: str | None = None
    ) -> ReadOptions:
        """What the reader is told. Those of `inputs` that were given hold for every row."""
        return ReadOptions(
            encoding=self.encoding or upload.charset,
            sheet=self.sheet,
            columns=parse_columns(self.columns),
            decimal=self.decimal,
            crs=crs,
            fixed={name: value for name in inputs if (value := getattr(self, name))},
            max_rows=max_rows,
        )
