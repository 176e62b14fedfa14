import pytest

from tests.support.server import Server


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def server(request, tmp_path_factory, _own_settings):
    """A real server on each database in turn, shared by the tests of real clients."""
    folder = tmp_path_factory.mktemp("clients")
    on_sqlite = request.param == "sqlite"
    url = f"sqlite:///{folder}/runout.db" if on_sqlite else request.getfixturevalue("postgres").new_database()
    with Server((), {"database_url": url}, folder / "server.log") as server:
        yield server.wait_until_ready()
