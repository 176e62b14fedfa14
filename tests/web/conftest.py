import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.requirements import missing
from tests.support.server import Server
from tests.web.visit import PATIENCE_MS, Visit, copy_model

expect.set_options(timeout=PATIENCE_MS)

HOSTILE_CARD = """
# Notes <b>B</b>

<script>document.title = "ran"</script> <img src="http://localhost:9/raw.png">

[script](javascript:alert(1)) [paper](https://example.org/paper) ![far](http://localhost:9/far.svg)

| a | b |
| - | - |
| *1* | `<i>2</i>` |

![A plot](plot.svg)
"""


@pytest.fixture(scope="session")
def server(_own_settings, tmp_path_factory):
    """One server for all these tests, with a user's model whose card holds markup."""
    folder = tmp_path_factory.mktemp("console")
    copy_model("front-velocity", "mobility", folder / "models", "own", HOSTILE_CARD)
    settings = {"database_url": f"sqlite:///{folder}/runout.db", "models_dir": folder / "models"}
    with Server((), settings, folder / "server.log") as server:
        yield server.wait_until_ready()


# Playwright runs an event loop in this thread, which must be gone before other modules start theirs.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit_to(browser):
    """Opens a tab on a server. The test fails on any error in its console, or request to another host."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(Visit(browser, url, **options))


@pytest.fixture
def visit(visit_to, server):
    return visit_to(server.url)
