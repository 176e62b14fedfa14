"""The database's tables. A change here needs a migration. A new task needs neither."""

from typing import Any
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
    cast,
    false,
    null,
    select,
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


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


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

# The values of results, a few rows of one request at a time. `runout.store.blocks` describes them. Their
# `site_id`s are also the only way from a request to its sites, so no index is kept for that.
result_blocks = Table(
    "result_blocks",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("request_id", _Id, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


def request_of(block: ColumnElement[int]) -> ColumnElement[str]:
    """Return the id of a block's request."""
    return _of_block(result_blocks.c.request_id, block)


def data_of(block: ColumnElement[int]) -> ColumnElement[bytes]:
    """Return a block's contents."""
    return _of_block(result_blocks.c.data, block)


def _of_block(column: ColumnElement[Any], block: ColumnElement[int]) -> ColumnElement[Any]:
    return select(column).where(result_blocks.c.id == block).correlate_except(result_blocks).scalar_subquery()


# A row for each site of a layer. `scenario` is empty except for a what-if. It names a result by its block and
# its row's number. The widest numbers come first, since Postgres would pad before them.
sites = Table(
    "sites",
    metadata,
    Column("longitude", Double),
    Column("latitude", Double),
    # The classes of the latest result.
    Column("class_set", BigInteger),
    # Its answer: the worst row of the latest request that gave a result, other than a forecast.
    Column("block", BigInteger),
    Column("severity", Double),
    Column("row_number", Integer),
    Column("task_key", Integer),
    Column("site_id", _Id),
    Column("scenario", _Id),
    # The worst row of the latest request that gave a position. Null if that is its answer, as is usual.
    Column("placed_by", _Id),
    Column("placed_by_severity", Double),
    Column("placed_by_row", Integer),
    # Null unless a row of the site was refused in its newest request.
    Column("refused_block", BigInteger),
    Column("refused_row", Integer),
    # The worst row of the latest forecast, and the last of its times. Null unless that is the latest result.
    Column("forecast_block", BigInteger),
    Column("forecast_severity", Double),
    Column("forecast_row", Integer),
    Column("valid_until", _Id),
    # The request that retired the site. Null unless that came after its latest result.
    Column("retired_by", _Id),
    PrimaryKeyConstraint("site_id", "task_key", "scenario"),
    # With these columns in it, a site outside a box or a filter is passed over without reading its row.
    _partial_index(
        "sites_by_place",
        *("task_key", "scenario", "longitude", "site_id", "latitude"),
        *("class_set", "valid_until", "refused_block", "retired_by"),
        where="longitude IS NOT NULL",
    ),
)

# Each row of an answer that concerns a site, other than `answers`. So a new site needs no row here.
site_results = Table(
    "site_results",
    metadata,
    Column("block", BigInteger, nullable=False),
    Column("row_number", Integer),
    Column("site_id", _Id),
    Column("request_id", _Id),
    Column("refused", Boolean, nullable=False),
    # The time that a forecast's row is for, as text that sorts as the time does.
    Column("valid_at", _Id),
    PrimaryKeyConstraint("site_id", "request_id", "row_number"),
    _partial_index("site_results_by_time", "site_id", "valid_at", "request_id", where="valid_at IS NOT NULL"),
    _partial_index("site_results_refused", "request_id", "row_number", where=REFUSED_ROW),
)

# The answer that each site has on each layer, with the columns of `site_results`. A site's history is both
# together. An answer that a withdrawal has brought back is in both.
answers = (
    select(
        *sites.c["block", "row_number", "site_id"],
        request_of(sites.c.block).label("request_id"),
        false().label("refused"),
        cast(null(), Text).label("valid_at"),
    )
    .where(sites.c.block.is_not(None))
    .subquery("answers")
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
