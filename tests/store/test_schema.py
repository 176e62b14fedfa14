import re

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from runout.hazards import all_tasks
from runout.store.schema import metadata, task_key
from tests.support.records import with_store


def layout(connection):
    """What Alembic's own comparison leaves out: keys, collations and the conditions of indexes."""
    if connection.dialect.name == "sqlite":
        listed = (
            "SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name <> 'alembic_version' "
            "UNION ALL SELECT name || wr FROM pragma_table_list WHERE name <> 'alembic_version'"
        )
    else:
        listed = (
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version' "
            "UNION ALL SELECT concat_ws(' ', table_name, column_name, collation_name) "
            "FROM information_schema.columns "
            "WHERE table_schema = 'public' AND table_name <> 'alembic_version'"
        )
    definitions = {re.sub(r"\s+", " ", sql) for sql in connection.exec_driver_sql(listed).scalars() if sql}
    keys = {
        name: inspect(connection).get_pk_constraint(name)["constrained_columns"] for name in metadata.tables
    }
    return definitions, keys


def compare(connection):
    context = MigrationContext.configure(connection, opts={"compare_server_default": True})
    differences, migrated = compare_metadata(context, metadata), layout(connection)
    metadata.drop_all(connection)
    metadata.create_all(connection)
    return differences, migrated, layout(connection)


@pytest.mark.filterwarnings("error")
def test_the_migrations_give_exactly_the_schema(database_url):
    async def scenario(store):
        async with store.database.exclusive() as connection:
            return await connection.run_sync(compare)

    differences, migrated, declared = with_store(database_url, scenario)
    assert differences == []
    assert migrated == declared


def test_no_two_tasks_share_their_sites():
    assert len({task_key(task.name) for task in all_tasks()}) == len(all_tasks())
