"""Query parameters. An unknown one is refused: ignoring `?modle=vaw` would answer another question."""

from functools import lru_cache
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from runout.api.faults import invalid
from runout.core.calibration import DEFAULT_LEVEL
from runout.core.catalog import Catalog
from runout.core.fields import SITE_ID_MAX_LENGTH
from runout.core.model import Model
from runout.core.repeats import without_repeats
from runout.core.task import Task
from runout.store.record import Record

# Postgres cannot store a NUL.
Label = Annotated[str, Field(max_length=SITE_ID_MAX_LENGTH, pattern=r"^[^\x00]*$")]
# Nobody can see the spaces around an id, so they must not make a second site.
SiteId = Annotated[Label, AfterValidator(str.strip)]


class QueryOptions(BaseModel):
    """The base of every route's query parameters."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class AskOptions(QueryOptions):
    """What every route that predicts can be told."""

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
        """The model that was asked for, noted in the record."""
        record.scenario = self.scenario
        model = catalog.model(task, self.model)
        record.model, record.model_version = model.name, model.version
        return model


Options = TypeVar("Options", bound=QueryOptions)


def read_options(schema: type[Options], query: str) -> Options:
    """A query string, as `schema` validates it. An empty value counts as left out."""
    return _read_options(schema, query)  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _read_options(schema: type[QueryOptions], query: str) -> QueryOptions:
    try:
        return schema.model_validate(without_repeats(parse_qsl(query)))
    except ValidationError as error:
        raise invalid(error.errors(), schema.model_fields) from None
