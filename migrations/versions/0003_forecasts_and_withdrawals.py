"""Who withdrew a request, and the forecasts, classes, retirement and shapes of sites."""

from collections.abc import Sequence

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_SIDES = ("west", "south", "east", "north")


def upgrade() -> None:
    op.add_column("requests", sa.Column("withdrawn_at", sa.DateTime(timezone=True)))
    op.add_column("requests", sa.Column("withdrawn_by", sa.Text))
    _extend_sites()
    _create_shapes()


def _extend_sites() -> None:
    for name, kind in (
        ("forecast_id", identifier),
        ("forecast_severity", sa.Double),
        ("forecast_row", sa.Integer),
        ("class_set", sa.BigInteger),
        ("valid_until", identifier),
        ("retired_by", identifier),
    ):
        op.add_column("sites", sa.Column(name, kind))
    op.drop_index("sites_by_place")
    place = ["task_key", "scenario", "longitude", "site_id", "latitude"]
    state = ["class_set", "valid_until", "refused_by", "retired_by"]
    _partial_index("sites_by_place", "sites", place + state, "longitude IS NOT NULL")
    _partial_index(
        "sites_by_forecast", "sites", [sa.text("substr(forecast_id, 29)")], "forecast_id IS NOT NULL"
    )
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
    op.create_index("site_shapes_by_request", "site_shapes", [sa.text("substr(request_id, 29)")])


def _partial_index(name: str, table: str, columns: Sequence[str | sa.TextClause], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
