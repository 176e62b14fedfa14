"""Brings a database up to this release's schema."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from runout.core.errors import RunoutError


def upgrade(connection: Connection) -> None:
    """Run the migrations that are due. The caller holds the lock: concurrent upgrades crash."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("runout_migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in known:
        raise RunoutError(
            f"The database has schema {current}, from a newer Runout or another program. "
            "Upgrade Runout, or name another database in RUNOUT_DATABASE_URL."
        )
    command.upgrade(config, "head")
