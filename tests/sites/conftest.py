import pytest
from starlette.testclient import TestClient

from runout.api.app import create_app
from runout.settings import Settings
from runout.store.schema import metadata
from tests.support.records import with_store


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def _application(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('sites')}/runout.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    app = create_app(Settings(database_url=url, access_log=False))
    with TestClient(app, base_url="http://localhost") as client:
        client.database_url = url
        yield client


@pytest.fixture
def api(_application):
    """An application on each kind of database in turn, with an empty record. Tests share its start-up."""

    async def empty(store):
        async with store.index_lock(), store.connect() as connection:
            for table in reversed(metadata.sorted_tables):
                await connection.execute(table.delete())

    with_store(_application.database_url, empty)
    return _application
