"""The databases that release 0.1.0 wrote, on SQLite or Postgres."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine

from tests.support.records import with_store

STORED = Path(__file__).parents[1] / "store" / "stored_database"


def restore(url, dump="0001.sql"):
    """Fill an empty database from a dump, and leave it at schema 0001."""
    is_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(url.removeprefix("sqlite:///") if is_sqlite else ":memory:")) as source:
        source.executescript((STORED / dump).read_text())
        if not is_sqlite:
            with_store(url, lambda store: _copy(source, store), migrate=False)


async def _copy(source, store):
    """Postgres gets its tables from the released migration, and its rows from SQLite."""

    def copy(target):
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(files("runout_migrations")))
        command.upgrade(config, "0001")
        tables = MetaData()
        with create_engine("sqlite://", creator=lambda: source).connect() as dump:
            tables.reflect(dump)
            for table in tables.sorted_tables:
                rows = [dict(row) for row in dump.execute(table.select()).mappings()]
                # This also removes what the trigger has just put in the backlog.
                target.execute(table.delete())
                if rows:
                    target.execute(table.insert(), rows)

    async with store.database.exclusive() as connection:
        await connection.run_sync(copy)
