"""Brings a database up to this release's schema."""

from importlib.resources import files

from sqlalchemy import Connection, inspect, text

from runout.core.errors import RunoutError

_MIGRATIONS = files("runout_migrations")
# A migration's file is named after its revision, and revisions are numbered in order.
_REVISIONS = sorted(f.name[:4] for f in (_MIGRATIONS / "versions").iterdir() if f.name[:4].isdigit())


def upgrade(connection: Connection) -> None:
    """Run the migrations that are due. The caller holds the lock: concurrent upgrades crash."""
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current == _REVISIONS[-1]:
        return
    if current and current not in _REVISIONS:
        raise RunoutError(
            f"The database has schema {current}, from a newer Runout or another program. "
            "Upgrade Runout, or name another database in RUNOUT_DATABASE_URL."
        )
    # Importing Alembic would be a sixth of an ordinary start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
