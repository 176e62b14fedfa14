"""The database's tables. A change here needs a migration. A new task needs neither."""

from collections.abc import Sequence
from zlib import crc32

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TextClause,
    case,
    false,
    func,
    text,
)

metadata = MetaData()

# Ids sort by time, byte for byte; Postgres's language-aware order would only be slower.
_Id = Text().with_variant(Text(collation="C"), "postgresql")

# A query uses a partial index only if it repeats the index's condition word for word.
NOT_ANSWERED = "status <> 200"
ANY_REFUSAL = "(status <> 200 OR failed_rows > 0)"
WHAT_IF = "(scenario IS NOT NULL OR kind = 'uncertainty')"
REFUSED_ROW = "refused"
NOT_SINGLE = "kind <> 'predict'"


def _partial_index(name: str, *columns: str | TextClause, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


# The indexes that find a request's sites hold only the end of its id, which is random, to be half the size.
# Only `points_at` can use them. That also stops Postgres from looking up one site's result by its request,
# and so reading all the rows of a large table for each site on a map.
_TAIL_START = 29


def _tail_of(column: str) -> TextClause:
    return text(f"substr({column}, {_TAIL_START})")


def points_at(column: ColumnElement[str], ids: Sequence[str] | ColumnElement[str]) -> ColumnElement[bool]:
    """Return the indexed condition that a column of the index of sites holds one of these requests' ids."""
    start = text(str(_TAIL_START))
    tail = func.substr(column, start)
    if isinstance(ids, ColumnElement):
        indexed, exact = tail == func.substr(ids, start), column == ids
    else:
        indexed, exact = tail.in_([each[_TAIL_START - 1 :] for each in ids]), column.in_(ids)
    # Outside a CASE, the whole id would make SQLite pass the index over, and Postgres expect a single row.
    return column.is_not(None) & indexed & case((exact, 1)).is_not(None)


def task_key(name: str) -> int:
    """Return the number that stands for a task in `sites`, where its name would be stored thrice a site."""
    return crc32(name.encode()) >> 1


# JSON is kept as text, exactly as it was sent. Postgres's JSON types refuse some of what callers send.
requests = Table(
    "requests",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("received_at", DateTime(timezone=True), nullable=False),
    Column("kind", Text, nullable=False),
    Column("task", Text, nullable=False),
    Column("model", Text),
    Column("model_version", Text),
    Column("key_name", Text),
    Column("scenario", Text),
    Column("site_id", Text),
    Column("status", Integer, nullable=False),
    Column("duration_ms", Double, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("failed_rows", Integer, nullable=False),
    Column("query", Text, nullable=False),
    Column("inputs", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("idempotency_key", Text),
    Column("fingerprint", Text),
    Column("may_have_sites", Boolean, nullable=False),
    # The default is for the records of 0.1.0, which did not name itself.
    Column("release", Text, nullable=False, server_default="0.1.0"),
    # Both are null unless the request was withdrawn. A server with no keys has no name to give.
    Column("withdrawn_at", DateTime(timezone=True)),
    Column("withdrawn_by", Text),
    # Every request waits for these two. An ordinary prediction is in none of the others.
    Index("requests_by_task", "task", "id"),
    Index("requests_by_model", "model", "id"),
    _partial_index("requests_refused", "id", where=ANY_REFUSAL),
    _partial_index("requests_by_status", "status", "id", where=NOT_ANSWERED),
    _partial_index("requests_what_if", "id", where=WHAT_IF),
    _partial_index("requests_by_kind", "kind", "id", where=NOT_SINGLE),
    _partial_index("requests_by_scenario", "scenario", "id", where="scenario IS NOT NULL"),
    _partial_index(
        "requests_by_idempotency_key", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
    ),
)

# The rows of an answer that is a table, as Parquet: a fifth of the size of table rows, and six times as fast.
# Those of a large answer are committed before their request, so no foreign key ties them to it.
result_parts = Table(
    "result_parts",
    metadata,
    Column("request_id", _Id, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("parquet", LargeBinary, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("access", Text, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("revoked_at", DateTime(timezone=True)),
)

# Each row of an upload of observations, which `sites.observations` describes. The rows are committed before
# their request, so no foreign key ties them to it. `reported` and `answer` are JSON objects. One that has no
# answer has been compared with every request whose id sorts before `searched_to`.
observations = Table(
    "observations",
    metadata,
    Column("request_id", _Id, primary_key=True),
    Column("row_number", Integer, primary_key=True),
    Column("id", _Id, nullable=False),
    Column("task", _Id, nullable=False),
    Column("site_id", _Id),
    Column("observed_at", DateTime(timezone=True), nullable=False),
    Column("precision", Text, nullable=False),
    Column("reported", Text, nullable=False),
    Column("answer_id", _Id),
    Column("answer", Text),
    Column("searched_to", _Id, nullable=False),
    Column("withdrawn_at", DateTime(timezone=True)),
    Column("withdrawn_by", Text),
    Index("observations_by_task", "task", "request_id", "row_number"),
    Index("observations_by_id", "id", "request_id", "row_number"),
    Index("observations_by_site", "site_id", "observed_at"),
    Index("observations_by_answer", "answer_id"),
)

# The tables below are the index of sites, which `runout.sites` derives from the records after their commits.

# The backlog: records that are not indexed yet, and the progress with each. A trigger on `requests` adds
# those that `may_have_sites`, so that a prediction's commit stays one statement. `arrival` is the order of
# their commits, which no clock affects. A request that could not be indexed is `set_aside`.
unindexed = Table(
    "unindexed",
    metadata,
    Column("arrival", Integer().with_variant(BigInteger, "postgresql"), primary_key=True),
    Column("request_id", _Id, ForeignKey("requests.id", ondelete="CASCADE"), nullable=False, unique=True),
    Column("task", Text, nullable=False),
    Column("part", Integer, nullable=False, server_default="0"),
    Column("rows_before_part", Integer, nullable=False, server_default="0"),
    Column("rows_done", Integer, nullable=False, server_default="0"),
    Column("set_aside", Boolean, nullable=False, server_default=false()),
)

# `site_results` and `sites` keep SQLite's rowids: their wide rows are appended, and only their keys sorted.

# Each row of an answer that concerns a site. `said` is a JSON array of its values.
site_results = Table(
    "site_results",
    metadata,
    Column("request_id", _Id),
    Column("row_number", Integer),
    Column("site_id", _Id),
    Column("heading_id", BigInteger, nullable=False),
    Column("said", Text, nullable=False),
    Column("refused", Boolean, nullable=False, server_default=false()),
    # The time that a forecast's row is for, as text that sorts as the time does.
    Column("valid_at", _Id),
    PrimaryKeyConstraint("site_id", "request_id", "row_number"),
    _partial_index("site_results_by_time", "site_id", "valid_at", "request_id", where="valid_at IS NOT NULL"),
    Index("site_results_by_request", _tail_of("request_id")),
    _partial_index("site_results_refused", "request_id", "row_number", where=REFUSED_ROW),
)

# The names of those values, as a JSON array that all results with the same columns share. A table's array
# ends in an object of the values that are the same in all its rows, which `said` leaves out.
headings = Table(
    "headings",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("names", Text, nullable=False),
)

# A row for each site of a layer. `scenario` is empty except for a what-if.
sites = Table(
    "sites",
    metadata,
    Column("site_id", _Id, primary_key=True),
    Column("task_key", Integer, primary_key=True),
    Column("scenario", _Id, primary_key=True),
    # The worst row of the latest request that gave a result, other than a forecast. Null if there is none.
    Column("request_id", _Id),
    Column("severity", Double),
    Column("row_number", Integer),
    # The worst row of the latest request that gave a position. `runout.sites.index` explains its marks.
    Column("placed_by", _Id),
    Column("placed_by_severity", Double),
    Column("placed_by_row", Integer),
    Column("longitude", Double),
    Column("latitude", Double),
    # Null unless a row of the site was refused in its newest request.
    Column("refused_by", _Id),
    Column("refused_row", Integer),
    # The worst row of the latest forecast. Null unless that is the site's latest result.
    Column("forecast_id", _Id),
    Column("forecast_severity", Double),
    Column("forecast_row", Integer),
    # The classes of the latest result, and the last `valid_at` among the site's rows in its request.
    Column("class_set", BigInteger),
    Column("valid_until", _Id),
    # The request that retired the site. Null unless that came after its latest result.
    Column("retired_by", _Id),
    # With these columns in it, a site outside a box or a filter is passed over without reading its row.
    _partial_index(
        "sites_by_place",
        *("task_key", "scenario", "longitude", "site_id", "latitude"),
        *("class_set", "valid_until", "refused_by", "retired_by"),
        where="longitude IS NOT NULL",
    ),
    Index("sites_by_request", _tail_of("request_id")),
    _partial_index("sites_by_refusal", _tail_of("refused_by"), where="refused_by IS NOT NULL"),
    _partial_index("sites_by_forecast", _tail_of("forecast_id"), where="forecast_id IS NOT NULL"),
)

# Each combination of class outputs and `in_range` that a task's results have had, as a JSON object.
class_sets = Table(
    "class_sets",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("task", Text, nullable=False),
    Column("classes", Text, nullable=False),
)

# Each outline and line that a request gave a site, with its bounding box. A layer shows the latest.
site_shapes = Table(
    "site_shapes",
    metadata,
    *(Column(name, _Id, primary_key=True) for name in ("site_id", "task", "scenario", "shape", "request_id")),
    *(Column(side, Double, nullable=False) for side in ("west", "south", "east", "north")),
    Column("geojson", Text, nullable=False),
    Index(
        "site_shapes_by_layer",
        *("scenario", "task", "shape", "site_id", "request_id", "west", "south", "east", "north"),
    ),
    Index("site_shapes_by_request", _tail_of("request_id")),
)

# The bounding box of every position that a layer has held.
extents = Table(
    "extents",
    metadata,
    Column("task", _Id, primary_key=True),
    Column("scenario", _Id, primary_key=True),
    Column("west", Double, nullable=False),
    Column("south", Double, nullable=False),
    Column("east", Double, nullable=False),
    Column("north", Double, nullable=False),
)
