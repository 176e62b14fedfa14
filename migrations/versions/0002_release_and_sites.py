"""The release that answered each request."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Only 0.1.0 wrote schema 0001. As a default, it fills the old rows without rewriting them.
    op.add_column("requests", sa.Column("release", sa.Text, nullable=False, server_default="0.1.0"))
