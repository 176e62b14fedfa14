import itertools
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from starlette.testclient import TestClient

from runout.api.app import create_app
from runout.service.models import open_catalog
from runout.settings import Settings
from tests.support.postgres import ThrowawayPostgres
from tests.support.requirements import missing
from tests.support.server import Server

SHARED = Path(__file__).parents[2] / "shared"

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long form of the reliability tests")


@pytest.fixture(scope="session")
def long_form(request):
    return request.config.getoption("--long")


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that are marked `long`, so that a skip always means that something is missing."""
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """No test reads the developer's settings, or touches their database and models."""
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RUNOUT_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(folder))
        patch.setenv("RUNOUT_DATABASE_URL", f"sqlite:///{folder}/runout.db")
        patch.setenv("RUNOUT_MODELS_DIR", str(folder / "models"))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the checkout. Its `data` holds the measurements."""
    if not SHARED.is_dir():
        pytest.skip("needs the measurements in ../shared, which are not distributed")
    return SHARED


@pytest.fixture(scope="session")
def catalog(_own_settings):
    return open_catalog(Settings())


@pytest.fixture(scope="session")
def client(_own_settings):
    """The application on SQLite, shared by all tests. Use `make_client` for an empty record."""
    with TestClient(create_app(Settings(access_log=False)), base_url="http://localhost") as client:
        yield client


@pytest.fixture
def make_client(tmp_path):
    """Makes an application with its own settings and, unless they name one, its own database."""
    with ExitStack() as stack:

        def make(**settings):
            defaults = {"database_url": f"sqlite:///{tmp_path}/runout.db", "access_log": False}
            app = create_app(Settings(**defaults | settings))
            return stack.enter_context(TestClient(app, base_url="http://localhost"))

        yield make


@pytest.fixture(scope="session")
def postgres():
    if not ThrowawayPostgres.binaries():
        missing("Postgres's initdb and pg_ctl")
    # Syncing a hundred databases makes a stop take minutes, and no test cuts the machine's power.
    with ThrowawayPostgres(fsync=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/runout.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def serve(tmp_path):
    """Starts `runout serve ARGUMENTS` with settings as keywords, and stops it after the test."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def start(*arguments, wait=True, stderr=None, **settings):
            settings = {"database_url": f"sqlite:///{tmp_path}/runout.db", **settings}
            server = stack.enter_context(
                Server(arguments, settings, tmp_path / f"server-{next(numbers)}.log", stderr=stderr)
            )
            return server.wait_until_ready() if wait else server

        yield start
