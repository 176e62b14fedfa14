"""Observations, and an index that finds a site's forecast for a time. No earlier release made forecasts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

identifier = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("site_results", sa.Column("valid_at", identifier))
    dated = sa.text("valid_at IS NOT NULL")
    op.create_index(
        "site_results_by_time",
        "site_results",
        ["site_id", "valid_at", "request_id"],
        postgresql_where=dated,
        sqlite_where=dated,
    )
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
