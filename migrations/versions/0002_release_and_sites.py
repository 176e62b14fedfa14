"""The release of each record, indexes for the history's filters, and a new shape for the index of sites.

The index is emptied, since migration 0005 has it made again from the records. It keeps only the positions
whose requests have been pruned.
"""

from collections.abc import Sequence
from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_SPACES = "".join(character for character in map(chr, range(0x3001)) if character.isspace())
_TRIMMED = f"rtrim(ltrim(site_id, '{_SPACES}'), '{_SPACES}')"


def upgrade() -> None:
    _extend_record()
    _rebuild_backlog()
    _rebuild_sites()
    op.execute("DELETE FROM site_results")
    op.add_column("site_results", sa.Column("refused", sa.Boolean, nullable=False, server_default=sa.false()))
    _partial_index("site_results_refused", "site_results", ["request_id", "row_number"], "refused")
    op.drop_index("site_results_by_request")
    op.create_index("site_results_by_request", "site_results", [sa.text("substr(request_id, 29)")])


def _extend_record() -> None:
    # Only 0.1.0 wrote schema 0001. As a default, it fills the old rows without rewriting them.
    op.add_column("requests", sa.Column("release", sa.Text, nullable=False, server_default="0.1.0"))
    op.drop_index("requests_refused")
    _partial_index("requests_refused", "requests", ["id"], "(status <> 200 OR failed_rows > 0)")
    _partial_index("requests_by_status", "requests", ["status", "id"], "status <> 200")
    _partial_index("requests_what_if", "requests", ["id"], "(scenario IS NOT NULL OR kind = 'uncertainty')")


def _rebuild_backlog() -> None:
    op.drop_table("unindexed")
    op.create_table(
        "unindexed",
        sa.Column("arrival", sa.Integer().with_variant(sa.BigInteger, "postgresql"), primary_key=True),
        sa.Column(
            "request_id",
            identifier,
            sa.ForeignKey("requests.id", ondelete="CASCADE"),
            nullable=False,
            unique=True,
        ),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("part", sa.Integer, nullable=False, server_default="0"),
        sa.Column("rows_before_part", sa.Integer, nullable=False, server_default="0"),
        sa.Column("rows_done", sa.Integer, nullable=False, server_default="0"),
        sa.Column("set_aside", sa.Boolean, nullable=False, server_default=sa.false()),
    )


def _rebuild_sites() -> None:
    op.execute("""
        CREATE TEMPORARY TABLE old_sites AS SELECT * FROM sites
        WHERE placed_by IS NOT NULL AND NOT EXISTS (SELECT 1 FROM requests WHERE id = placed_by)
    """)
    op.drop_table("sites")
    op.create_table(
        "sites",
        sa.Column("site_id", identifier, primary_key=True),
        sa.Column("task_key", sa.Integer, primary_key=True),
        sa.Column("scenario", identifier, primary_key=True),
        sa.Column("request_id", identifier),
        sa.Column("severity", sa.Double),
        sa.Column("row_number", sa.Integer),
        sa.Column("placed_by", identifier),
        sa.Column("placed_by_severity", sa.Double),
        sa.Column("placed_by_row", sa.Integer),
        sa.Column("longitude", sa.Double),
        sa.Column("latitude", sa.Double),
        sa.Column("refused_by", identifier),
        sa.Column("refused_row", sa.Integer),
    )
    op.execute("CREATE TEMPORARY TABLE task_keys (task TEXT PRIMARY KEY, task_key INTEGER)")
    task_keys = sa.table("task_keys", sa.column("task"), sa.column("task_key"))
    for task in op.get_bind().scalars(sa.text("SELECT DISTINCT task FROM old_sites")).all():
        op.execute(task_keys.insert().values(task=task, task_key=crc32(task.encode()) >> 1))
    # A severity of -1 is below any row's. Of ids that become one, the last to be placed gives the position.
    op.execute(f"""
        INSERT INTO sites
        SELECT trimmed, task_key, scenario, request_id, -1, row_number,
            placed_by, -1, placed_by_row, longitude, latitude, NULL, NULL
        FROM (
            SELECT *, {_TRIMMED} AS trimmed, row_number() OVER (
                PARTITION BY {_TRIMMED}, task, scenario ORDER BY placed_by DESC
            ) AS nth
            FROM old_sites JOIN task_keys USING (task)
        ) AS ranked
        WHERE nth = 1 AND trimmed <> ''
    """)
    op.execute("DROP TABLE old_sites")
    op.execute("DROP TABLE task_keys")
    place = ["task_key", "scenario", "longitude", "site_id", "latitude"]
    _partial_index("sites_by_place", "sites", place, "longitude IS NOT NULL")
    op.create_index("sites_by_request", "sites", [sa.text("substr(request_id, 29)")])
    _partial_index("sites_by_refusal", "sites", [sa.text("substr(refused_by, 29)")], "refused_by IS NOT NULL")


def _partial_index(name: str, table: str, columns: Sequence[str | sa.TextClause], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
