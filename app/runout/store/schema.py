"""The database's tables. A change here needs a migration. A new task needs neither."""

from sqlalchemy import (
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# Ids sort by time, byte for byte; Postgres's language-aware order would only be slower.
_Id = Text().with_variant(Text(collation="C"), "postgresql")
_HAS_IDEMPOTENCY_KEY = text("idempotency_key IS NOT NULL")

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
    Index(
        "requests_by_idempotency_key",
        "idempotency_key",
        unique=True,
        postgresql_where=_HAS_IDEMPOTENCY_KEY,
        sqlite_where=_HAS_IDEMPOTENCY_KEY,
    ),
)

# The rows of an answer that is a table, as Parquet: a fifth of the size of table rows, and six times as fast.
result_parts = Table(
    "result_parts",
    metadata,
    Column("request_id", _Id, ForeignKey("requests.id", ondelete="CASCADE"), primary_key=True),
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
