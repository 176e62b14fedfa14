"""A smaller index of sites, which keeps its values in blocks.

Every request that stands goes back into the backlog, and the indexer makes the index again. Only what the
records no longer tell is carried over.
"""

from collections.abc import Sequence
from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_CARRIED = "site_id, task_key, scenario, placed_by, placed_by_severity, placed_by_row, longitude, latitude"


def upgrade() -> None:
    is_postgres = op.get_context().dialect.name == "postgresql"
    # The positions whose requests have been pruned. A forecast's id has a prefix there.
    op.execute(f"""
        CREATE TEMPORARY TABLE placed AS SELECT {_CARRIED} FROM sites
        WHERE length(placed_by) > 1 AND NOT EXISTS (SELECT 1 FROM requests WHERE id = ltrim(placed_by, '-'))
    """)
    removed = _sites_removed_with_their_forecasts()
    for table in ("sites", "site_results", "headings"):
        op.drop_table(table)
    op.drop_index("site_shapes_by_request")
    op.execute("DELETE FROM site_shapes")
    _create_results()
    _create_sites()
    if is_postgres:
        # A block is already compressed, and is quickest to read from its own row.
        op.execute("ALTER TABLE result_blocks ALTER COLUMN data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE result_blocks SET (toast_tuple_target = 8160)")
    op.execute(f"INSERT INTO sites ({_CARRIED}) SELECT * FROM placed")
    op.execute("DROP TABLE placed")
    if removed:
        op.bulk_insert(sa.table("sites", *map(sa.column, removed[0])), removed)
    commit_order = "age(xmin) DESC, ctid" if is_postgres else "rowid"
    op.execute("DELETE FROM unindexed")
    op.execute(f"""
        INSERT INTO unindexed (request_id, task)
        SELECT id, task FROM requests
        WHERE (may_have_sites OR status <> 200) AND kind <> 'observations' AND withdrawn_at IS NULL
        ORDER BY {commit_order}
    """)


def _sites_removed_with_their_forecasts() -> list[dict[str, object]]:
    """Return a retirement for each site that a withdrawal removed, and its forecasts would bring back."""
    connection, removed = op.get_bind(), []
    for task in connection.scalars(
        sa.text("SELECT DISTINCT task FROM requests WHERE kind = 'forecast'")
    ).all():
        query = sa.text("""
            SELECT results.site_id, CAST(:key AS INTEGER) AS task_key, '' AS scenario,
                max(id) || '~' AS retired_by
            FROM site_results AS results JOIN requests ON id = request_id
            WHERE kind = 'forecast' AND task = :task AND scenario IS NULL AND NOT EXISTS (
                SELECT 1 FROM sites WHERE site_id = results.site_id AND task_key = :key AND scenario = ''
            )
            GROUP BY results.site_id
        """)
        found = connection.execute(query, {"task": task, "key": crc32(task.encode()) >> 1})
        removed += [dict(row) for row in found.mappings()]
    return removed


def _create_results() -> None:
    op.create_table(
        "result_blocks",
        sa.Column(
            "id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
        ),
        sa.Column("request_id", identifier, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "site_results",
        sa.Column("block", sa.BigInteger, nullable=False),
        sa.Column("row_number", sa.Integer),
        sa.Column("site_id", identifier),
        sa.Column("request_id", identifier),
        sa.Column("refused", sa.Boolean, nullable=False),
        sa.Column("valid_at", identifier),
        sa.PrimaryKeyConstraint("site_id", "request_id", "row_number"),
    )
    by_time = ["site_id", "valid_at", "request_id"]
    _partial_index("site_results_by_time", "site_results", by_time, "valid_at IS NOT NULL")
    _partial_index("site_results_refused", "site_results", ["request_id", "row_number"], "refused")


def _create_sites() -> None:
    op.create_table(
        "sites",
        sa.Column("longitude", sa.Double),
        sa.Column("latitude", sa.Double),
        sa.Column("class_set", sa.BigInteger),
        sa.Column("block", sa.BigInteger),
        sa.Column("severity", sa.Double),
        sa.Column("row_number", sa.Integer),
        sa.Column("task_key", sa.Integer),
        sa.Column("site_id", identifier),
        sa.Column("scenario", identifier),
        sa.Column("placed_by", identifier),
        sa.Column("placed_by_severity", sa.Double),
        sa.Column("placed_by_row", sa.Integer),
        sa.Column("refused_block", sa.BigInteger),
        sa.Column("refused_row", sa.Integer),
        sa.Column("forecast_block", sa.BigInteger),
        sa.Column("forecast_severity", sa.Double),
        sa.Column("forecast_row", sa.Integer),
        sa.Column("valid_until", identifier),
        sa.Column("retired_by", identifier),
        sa.PrimaryKeyConstraint("site_id", "task_key", "scenario"),
    )
    place = ["task_key", "scenario", "longitude", "site_id", "latitude"]
    state = ["class_set", "valid_until", "refused_block", "retired_by"]
    _partial_index("sites_by_place", "sites", place + state, "longitude IS NOT NULL")


def _partial_index(name: str, table: str, columns: Sequence[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
