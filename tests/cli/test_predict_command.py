import json

import pytest
from typer.testing import CliRunner

from runout.cli import app
from tests.support.tables import CASES, HEADER, SURVEY, post


def predict(file, *arguments, stdin=None):
    command = ["predict", "debris-flow-volume", file, "--set", "setting=post_earthquake", *arguments]
    return CliRunner().invoke(app, list(map(str, command)), input=stdin)


def test_the_command_gives_what_the_server_gives(client):
    expected = post(client, SURVEY.read_bytes(), format="csv").content
    for result in (predict(SURVEY), predict("-", stdin=SURVEY.read_bytes())):
        assert (result.exit_code, result.stdout_bytes) == (0, expected)


def test_failed_rows_are_listed_and_change_the_exit_code(tmp_path):
    result = predict(CASES / "bad-rows.csv", "-o", tmp_path / "out.JSON")
    assert result.exit_code == 3
    assert '"#DIV/0!" is not a number' in result.stderr and "Scored 2 of 6 rows" in result.stderr
    assert len(json.loads((tmp_path / "out.JSON").read_text())) == 6


def test_a_failure_leaves_earlier_files_as_they_were(tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text(f"{HEADER}\nA,x,1,2")
    output.write_text("earlier")
    assert predict(source, "-o", output).exit_code == 1
    assert "would replace the input" in predict(source, "-o", source).stderr
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_the_servers_row_limit_does_not_apply(monkeypatch):
    monkeypatch.setenv("RUNOUT_MAX_ROWS", "1")
    assert predict(SURVEY).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "No such file"),
        ([CASES / "gbk.csv"], "--encoding"),
        ([SURVEY, "--set", "x=1"], "No such input"),
    ],
)
def test_a_refusal_names_its_cause(arguments, cause):
    result = predict(*arguments)
    assert result.exit_code == 1 and cause in result.stderr


def test_tasks_lists_every_task_and_describes_one(catalog):
    listed = CliRunner().invoke(app, ["tasks"]).stdout
    assert all(name in listed for name in catalog.tasks)
    assert "landslide_deposit_m3" in CliRunner().invoke(app, ["tasks", "debris-flow-volume"]).stdout
