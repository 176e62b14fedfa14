"""The record of requests, the rows of their answers, API keys, and the index of sites."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _create_record()
    _create_site_index()
    _create_backlog()


def _create_record() -> None:
    op.create_table(
        "requests",
        sa.Column("id", identifier, primary_key=True),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("model_version", sa.Text),
        sa.Column("key_name", sa.Text),
        sa.Column("scenario", sa.Text),
        sa.Column("site_id", sa.Text),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("duration_ms", sa.Double, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("failed_rows", sa.Integer, nullable=False),
        sa.Column("query", sa.Text, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("answer", sa.Text, nullable=False),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("fingerprint", sa.Text),
        sa.Column("may_have_sites", sa.Boolean, nullable=False),
    )
    op.create_index("requests_by_task", "requests", ["task", "id"])
    op.create_index("requests_by_model", "requests", ["model", "id"])
    _partial_index("requests_refused", "requests", ["id"], "status <> 200")
    _partial_index("requests_by_kind", "requests", ["kind", "id"], "kind <> 'predict'")
    _partial_index("requests_by_scenario", "requests", ["scenario", "id"], "scenario IS NOT NULL")
    _partial_index(
        "requests_by_idempotency_key",
        "requests",
        ["idempotency_key"],
        "idempotency_key IS NOT NULL",
        unique=True,
    )
    op.create_table(
        "result_parts",
        sa.Column("request_id", identifier, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("parquet", sa.LargeBinary, nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":
        # Parquet is already compressed.
        op.execute("ALTER TABLE result_parts ALTER COLUMN parquet SET STORAGE EXTERNAL")
    op.create_table(
        "api_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sha256", sa.Text, nullable=False, unique=True),
        sa.Column("access", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
    )


def _create_site_index() -> None:
    op.create_table(
        "site_results",
        sa.Column("request_id", identifier, nullable=False),
        sa.Column("row_number", sa.Integer, nullable=False),
        sa.Column("site_id", identifier, nullable=False),
        sa.Column("heading_id", sa.BigInteger, nullable=False),
        sa.Column("said", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("site_id", "request_id", "row_number"),
    )
    _partial_index("site_results_by_request", "site_results", ["request_id"], "row_number >= 0")
    op.create_table(
        "headings",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("names", sa.Text, nullable=False),
    )
    op.create_table(
        "sites",
        sa.Column("site_id", identifier, primary_key=True),
        sa.Column("task", identifier, primary_key=True),
        sa.Column("scenario", identifier, primary_key=True),
        sa.Column("request_id", identifier, nullable=False),
        sa.Column("row_number", sa.Integer, nullable=False),
        sa.Column("placed_by", identifier),
        sa.Column("placed_by_row", sa.Integer),
        sa.Column("longitude", sa.Double),
        sa.Column("latitude", sa.Double),
        sa.Column("cell", sa.BigInteger),
    )
    _partial_index(
        "sites_by_cell",
        "sites",
        ["task", "scenario", "cell", "site_id", "longitude", "latitude"],
        "cell IS NOT NULL",
    )
    op.create_index("sites_by_request", "sites", ["request_id"])
    op.create_table(
        "extents",
        sa.Column("task", identifier, primary_key=True),
        sa.Column("scenario", identifier, primary_key=True),
        *(sa.Column(side, sa.Double, nullable=False) for side in ("west", "south", "east", "north")),
    )


def _create_backlog() -> None:
    op.create_table(
        "unindexed",
        sa.Column(
            "request_id", identifier, sa.ForeignKey("requests.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("part", sa.Integer, nullable=False, server_default="0"),
        sa.Column("rows_before_part", sa.Integer, nullable=False, server_default="0"),
        sa.Column("rows_done", sa.Integer, nullable=False, server_default="0"),
        sqlite_with_rowid=False,
    )
    trigger = "CREATE TRIGGER note_unindexed AFTER INSERT ON requests FOR EACH ROW WHEN (NEW.may_have_sites)"
    note = "INSERT INTO unindexed (request_id, task) VALUES (NEW.id, NEW.task);"
    if op.get_context().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION note_unindexed() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN {note} RETURN NULL; END $$"
        )
        op.execute(f"{trigger} EXECUTE FUNCTION note_unindexed()")
    else:
        op.execute(f"{trigger} BEGIN {note} END")


def _partial_index(name: str, table: str, columns: list[str], where: str, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
