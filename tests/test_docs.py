"""The manual stays true.

Each page's `sh` and `python` blocks run in order, beside a scratch copy of examples/, against a real server.
What cannot run in a test, such as make or docker, is fenced as `text`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from runout.settings import Settings
from tests.support.requirements import missing
from tests.support.server import RUNOUT, Server

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
NOTES = sorted(page for part in ("app", "benchmarks", "tests") for page in (ROOT / part).rglob("README.md"))
PAGES = [README, *MANUAL, *NOTES]
ADDRESS = "http://127.0.0.1:8000"
RUNNERS = {"sh": ("bash", "-euo", "pipefail", "-c"), "python": (sys.executable, "-c")}
PARSERS = {"json": json.loads, "toml": tomllib.loads}
# Left alone, curl succeeds on a 422, and on a table in which rows failed.
CURLRC = r"""
silent
show-error
fail-with-body
write-out = "%{stderr}failed rows: %header{x-failed-rows}\n"
"""


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def blocks(page, languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def links(page):
    """The file and the anchor of each relative link or image."""
    urls = (urlsplit(span.attrs.get("href") or span.attrs.get("src", "")) for span in spans(page))
    return [
        ((page.parent / url.path).resolve() if url.path else page, url.fragment)
        for url in urls
        if not url.scheme and (url.path or url.fragment)
    ]


def anchors(page):
    """As GitHub derives them from headings."""
    headings = (text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def keyless_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    with Server((), {"database_url": f"sqlite:///{folder}/runout.db"}, folder / "server.log") as server:
        yield server.wait_until_ready()


@each([page for page in PAGES if blocks(page, RUNNERS)])
def test_the_commands_of_a_page_work_as_printed(page, keyless_server, serve, tmp_path):
    if not shutil.which("curl"):
        missing("curl")
    examples = blocks(page, RUNNERS)
    # A page whose commands use the server's database gets its own, since one key locks a server for good.
    uses_database = any(re.search("runout keys|--from-record", block.content) for block in examples)
    server = serve() if uses_database else keyless_server
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".curlrc").write_text(CURLRC)
    environment = os.environ | {
        "PATH": f"{RUNOUT.parent}{os.pathsep}{os.environ['PATH']}",
        "CURL_HOME": str(tmp_path),
        "RUNOUT_DATABASE_URL": f"sqlite:///{tmp_path}/runout.db",
        "RUNOUT_MODELS_DIR": str(tmp_path / "models"),
    }
    for block in examples:
        where = f"{page.name}, line {block.map[0] + 1}"
        elsewhere = re.search(r"://|localhost|:8000", block.content.replace(ADDRESS, ""))
        assert not elsewhere, f"{where}: an example asks only {ADDRESS}"
        command = [*RUNNERS[block.info], block.content.replace(ADDRESS, server.url)]
        ran = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, errors="replace", timeout=300
        )
        assert ran.returncode == 0, f"{where}: {ran.stderr}{ran.stdout[-1000:]}"
        assert not re.search(r"failed rows: [1-9]", ran.stderr), f"{where}: {ran.stdout}"


@each(PAGES)
def test_every_block_is_run_parsed_or_marked_as_text(page):
    languages = {token.info for token in tokens(page) if token.type in ("fence", "code_block")}
    assert languages <= {*RUNNERS, *PARSERS, "nginx", "text"}
    for block in blocks(page, PARSERS):
        assert PARSERS[block.info](block.content)


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


@each(PAGES)
def test_every_file_that_a_page_names_exists(page):
    named = re.findall(r"(?<![\w/.-])(?:app|benchmarks|docker|examples|tests)/[\w/.-]*\w", page.read_text())
    assert [path for path in named if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(README)}


def test_the_page_of_settings_lists_every_setting_and_no_other():
    listed = set(re.findall(r"RUNOUT_(\w+)", (ROOT / "docs" / "configuration.md").read_text()))
    assert listed == {name.upper() for name in Settings.model_fields}


def test_every_source_file_that_the_architecture_page_names_exists():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs" / "architecture.md").read_text())
    sources = [path for path in named if not path.startswith(("app/", "tests/", "examples/"))]
    assert sources
    assert [path for path in sources if not (ROOT / "app" / "runout" / path).exists()] == []


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    enforced = [
        re.findall(r"\w+", line) for line in project["tool"]["importlinter"]["contracts"][0]["layers"]
    ]
    section = (ROOT / "docs" / "architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert [re.findall(r"\w+", cell) for cell in cells] == enforced
