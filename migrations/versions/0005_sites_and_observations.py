"""Releases, withdrawals, forecasts, shapes and observations, and an index of sites that is kept in blocks.

Every request goes back into the backlog, and the indexer makes the index again. Only what pruning has taken
from the records is carried over from the old index.
"""

import json
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0001"

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_SIDES = ("west", "south", "east", "north")


def upgrade() -> None:
    carried = _pruned_positions(), _pruned_sites()
    for table in ("sites", "site_results", "headings", "unindexed"):
        op.drop_table(table)
    _extend_record()
    _create_observations()
    _create_results()
    _create_sites()
    _create_shapes()
    _create_backlog()
    for rows in filter(None, carried):
        op.bulk_insert(sa.table("sites", *map(sa.column, rows[0])), rows)


def _pruned_positions() -> list[dict[str, Any]]:
    """Return a row of `sites` for each position whose request has been pruned."""
    query = sa.text("""
        SELECT site_id, task, scenario, placed_by, placed_by_row, longitude, latitude FROM sites
        WHERE placed_by IS NOT NULL AND NOT EXISTS (SELECT 1 FROM requests WHERE id = placed_by)
        ORDER BY placed_by
    """)
    # Site ids are now trimmed. Of those that become one, the last to be placed gives the position.
    places = {
        (site_id.strip(), task, scenario): place
        for site_id, task, scenario, *place in op.get_bind().execute(query)
    }
    names = ("placed_by", "placed_by_row", "longitude", "latitude")
    # A severity of -1 is below any row's.
    return [
        _site(*key, placed_by_severity=-1.0, **dict(zip(names, place, strict=True)))
        for key, place in places.items()
        if key[0]
    ]


def _pruned_sites() -> list[dict[str, Any]]:
    """Return a retired row of `sites` for each site whose latest answer was pruned, but not an earlier one.

    Otherwise it would come back with superseded inputs, and forecasts would start from them.
    """
    query = sa.text("""
        SELECT results.site_id, task, request_id, names, said
        FROM site_results AS results
        JOIN requests ON requests.id = request_id JOIN headings ON headings.id = heading_id
        WHERE scenario IS NULL AND NOT EXISTS (
            SELECT 1 FROM sites WHERE site_id = results.site_id AND task = requests.task AND scenario = ''
        )
    """)
    connection, latest = op.get_bind(), dict[tuple[str, str], str]()
    for site_id, task, request_id, names, said in connection.execute(query):
        values = dict(zip(json.loads(names), json.loads(said), strict=True))
        # A row that gave no answer never made a site.
        if values and values.get("error") is None and site_id.strip():
            key = site_id.strip(), task
            latest[key] = max(latest.get(key, ""), request_id)
    if latest:
        # The site may still stand under an id with other spaces around it.
        for site_id, task in connection.execute(
            sa.text("SELECT site_id, task FROM sites WHERE scenario = ''")
        ):
            latest.pop((site_id.strip(), task), None)
    # The retirement sorts just after the last answer that is left, so any new answer undoes it.
    return [_site(*key, "", retired_by=f"{request_id}~") for key, request_id in latest.items()]


def _site(site_id: str, task: str, scenario: str, **values: object) -> dict[str, Any]:
    return {"site_id": site_id, "task_key": crc32(task.encode()) >> 1, "scenario": scenario, **values}


def _extend_record() -> None:
    # Only 0.1.0 wrote schema 0001. As a default, it fills the old rows without rewriting them.
    op.add_column("requests", sa.Column("release", sa.Text, nullable=False, server_default="0.1.0"))
    op.add_column("requests", sa.Column("withdrawn_at", sa.DateTime(timezone=True)))
    op.add_column("requests", sa.Column("withdrawn_by", sa.Text))
    op.drop_index("requests_refused")
    _partial_index("requests_refused", "requests", ["id"], "(status <> 200 OR failed_rows > 0)")
    _partial_index("requests_by_status", "requests", ["status", "id"], "status <> 200")
    _partial_index("requests_what_if", "requests", ["id"], "(scenario IS NOT NULL OR kind = 'uncertainty')")


def _create_observations() -> None:
    op.create_table(
        "observations",
        sa.Column("request_id", identifier, primary_key=True),
        sa.Column("row_number", sa.Integer, primary_key=True),
        sa.Column("id", identifier, nullable=False),
        sa.Column("task", identifier, nullable=False),
        sa.Column("site_id", identifier),
        sa.Column("observed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("precision", sa.Text, nullable=False),
        sa.Column("reported", sa.Text, nullable=False),
        sa.Column("answer_id", identifier),
        sa.Column("answer", sa.Text),
        sa.Column("searched_to", identifier, nullable=False),
        sa.Column("withdrawn_at", sa.DateTime(timezone=True)),
        sa.Column("withdrawn_by", sa.Text),
    )
    op.create_index("observations_by_task", "observations", ["task", "request_id", "row_number"])
    op.create_index("observations_by_id", "observations", ["id", "request_id", "row_number"])
    op.create_index("observations_by_site", "observations", ["site_id", "observed_at"])
    op.create_index("observations_by_answer", "observations", ["answer_id"])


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
    if _is_postgres():
        # A block is already compressed, and is quickest to read from its own row.
        op.execute("ALTER TABLE result_blocks ALTER COLUMN data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE result_blocks SET (toast_tuple_target = 8160)")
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
    op.create_table(
        "class_sets",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("classes", sa.Text, nullable=False),
    )


def _create_shapes() -> None:
    key = ("site_id", "task", "scenario", "shape", "request_id")
    op.create_table(
        "site_shapes",
        *(sa.Column(name, identifier, primary_key=True) for name in key),
        *(sa.Column(side, sa.Double, nullable=False) for side in _SIDES),
        sa.Column("geojson", sa.Text, nullable=False),
    )
    op.create_index(
        "site_shapes_by_layer", "site_shapes", ["scenario", "task", "shape", "site_id", "request_id", *_SIDES]
    )


def _create_backlog() -> None:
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
    commit_order = "age(xmin) DESC, ctid" if _is_postgres() else "rowid"
    op.execute(f"""
        INSERT INTO unindexed (request_id, task)
        SELECT id, task FROM requests WHERE may_have_sites OR status <> 200 ORDER BY {commit_order}
    """)


def _is_postgres() -> bool:
    return op.get_context().dialect.name == "postgresql"


def _partial_index(name: str, table: str, columns: Sequence[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
