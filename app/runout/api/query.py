"""Query strings: the parameters that routes share, how they are read and described, and links.

An unknown parameter is refused, because ignoring `?modle=vaw` would answer another question.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl, urlencode

from fastapi import Request
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)
from starlette.convertors import PathConvertor, register_url_convertor

from runout.api.bodies import Upload
from runout.api.errors import invalid
from runout.core.catalog import Catalog
from runout.core.errors import without_repeats
from runout.core.fields import SITE_ID_MAX_LENGTH
from runout.core.model import DEFAULT_LEVEL, Model
from runout.core.task import Task
from runout.store.record import Period, Record
from runout.tables.options import HELP, Decimal, ReadOptions, parse_columns

# Postgres cannot store a NUL.
Label = Annotated[str, Field(max_length=SITE_ID_MAX_LENGTH, pattern=r"^[^\x00]*$")]
# Nobody can see the spaces around an id, so they must not make a second site.
SiteId = Annotated[Label, AfterValidator(str.strip)]

_TIME_FORMS = "Write a time as 2026-03-01T12:00:00Z, a day as 2026-03-01, or milliseconds since 1970"
_AS_TEXT = WithJsonSchema({"type": "string"})


class _AnyText(PathConvertor):
    """Matches a site's id in a path. It may hold slashes, and even the line break that `path` stops at."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())


class QueryOptions(BaseModel):
    """The base of every route's query parameters."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the values of those of these parameters that the caller filled in."""
        return {name: value for name in names if (value := getattr(self, name)) not in (None, "")}


class AskOptions(QueryOptions):
    """The query parameters of every route that predicts."""

    model: str | None = Field(
        None, description="The model that answers. Leave it out for the task's default."
    )
    level: float = Field(
        DEFAULT_LEVEL, gt=0, le=0.999, description="The probability that the truth lies between the bounds."
    )
    scenario: Label | None = Field(
        None, description="Names a what-if. It is recorded, and maps under that name only."
    )

    def choose_model(self, catalog: Catalog, task: Task, record: Record) -> Model:
        """Return the model that was asked for, and note it and the scenario in the record."""
        record.scenario = self.scenario
        model = catalog.model(task, self.model)
        record.model, record.model_version = model.name, model.version
        return model


class UploadOptions(QueryOptions):
    """The query parameters of every route that reads a table."""

    encoding: str | None = Field(None, description=HELP["encoding"])
    sheet: str | None = Field(None, description=HELP["sheet"])
    columns: str | None = Field(None, description=HELP["columns"])
    decimal: Decimal | None = Field(None, description=HELP["decimal"])

    def reading(
        self, upload: Upload, inputs: Iterable[str], max_rows: int, crs: str | None = None
    ) -> ReadOptions:
        """Return the table reader's options. Those of `inputs` that the query gives hold for every row."""
        return ReadOptions(
            encoding=self.encoding or upload.charset,
            sheet=self.sheet,
            columns=parse_columns(self.columns),
            decimal=self.decimal,
            crs=crs,
            fixed=self.given(inputs),
            max_rows=max_rows,
        )


class ReadingOptions(UploadOptions, AskOptions):
    """The query parameters of every route that scores a table."""


class TimeOptions(QueryOptions):
    """The query parameters of every route that reads a column of times."""

    timezone: Label | None = Field(
        None, description="The zone of times that name none: UTC, Europe/Zurich, +08:00 and so on."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year, for dates that leave it in doubt."
    )


Options = TypeVar("Options", bound=QueryOptions)


def read_options(schema: type[Options], query: str) -> Options:
    """Validate a query string against `schema`. An empty value counts as left out."""
    return _read_options(schema, query)  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _read_options(schema: type[QueryOptions], query: str) -> QueryOptions:
    try:
        return schema.model_validate(without_repeats(parse_qsl(query)))
    except ValidationError as error:
        raise invalid(error.errors(), schema.model_fields) from None


def parameters(schema: type[QueryOptions], models: list[str] | None = None) -> list[dict[str, Any]]:
    """Describe query parameters in OpenAPI, with `models` as the choices of `model`."""
    described = []
    whole = schema.model_json_schema()
    for name, field in whole["properties"].items():
        # An optional parameter is left out, never null.
        field |= field.pop("anyOf", [{}])[0]
        field = {key: value for key, value in field.items() if value is not None}
        if name == "model" and models:
            field["enum"] = models
        required = name in whole.get("required", ())
        description = field.pop("description", "")
        # A list is one parameter, with commas.
        style = {"style": "form", "explode": False} if field.get("type") == "array" else {}
        described.append(
            {
                "name": name,
                "in": "query",
                "required": required,
                "description": description,
                "schema": field,
                **style,
            }
        )
    return described


def period_of(text: str) -> Period:
    """Parse a day or an instant. A time with no zone is in UTC."""
    # Grafana's ${__from}. A shorter number is more likely a year, a date or seconds.
    if re.fullmatch(r"\d{12,13}|0", text, re.ASCII):
        instant = datetime.fromtimestamp(int(text) / 1000, UTC)
        return Period(instant, instant)
    # QGIS writes an open start as the year 0, which Python does not have. Nothing is dated in the year 1.
    text = re.sub(r"^0000-\d\d-\d\d", "0001-01-01", text)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = date.fromisoformat(text)
            return Period(datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC))
        if re.match(r"\d{4}-\d\d-\d\d[Tt ]", text):
            # The plus of a zone, typed into a URL, arrives as a space.
            instant = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? ", r"\1+", text.upper()))
            instant = instant if instant.tzinfo else instant.replace(tzinfo=UTC)
            return Period(instant, instant)
    except ValueError:
        pass
    raise ValueError(_TIME_FORMS)


def interval_of(text: str) -> Period:
    """Parse a day, an instant, or two with a slash between them. `..` or nothing leaves an end open."""
    start, slash, end = text.partition("/")
    if not slash:
        return period_of(text)
    first, last = (Period() if part in ("", "..") else period_of(part) for part in (start, end))
    return in_order(Period(first.first, last.last))


def in_order(period: Period) -> Period:
    """Return the period, or raise ValueError if it ends before it begins."""
    if period.first and period.last and period.first > period.last:
        raise ValueError("The period ends before it begins")
    return period


Moment = Annotated[Period, BeforeValidator(period_of), _AS_TEXT]
Interval = Annotated[Period, BeforeValidator(interval_of), _AS_TEXT]


def link_to(request: Request, path: str, query: Mapping[str, str | None] | None = None) -> str:
    """Return a URL on this server, at the address that the caller used.

    `path` must already be percent-encoded. A parameter that is None is left out.
    """
    given = urlencode({name: value for name, value in (query or {}).items() if value is not None})
    return f"{str(request.base_url).rstrip('/')}{path}{'?' if given else ''}{given}"


def query_of(request: Request) -> str:
    """Return the query string, from which the middleware has already removed any API key."""
    query: bytes = request.scope["query_string"]
    return query.decode("latin-1")


def page_link(request: Request, path: str, **changes: str) -> str:
    """Return a link to `path` with the request's query parameters, some of them changed."""
    return link_to(request, path, dict(parse_qsl(query_of(request))) | changes)
