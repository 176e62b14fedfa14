import base64
import csv
import json
import re
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

from runout.cli import app
from runout.core.learned.model import LearnedModel
from runout.hazards.debris_flow.tasks import VOLUME_TASK
from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.postfire import POSTFIRE_RISK_TASK
from runout.learn.methods.dbn import DeepBeliefNetwork
from tests.support.training import GULLY, around_the_example, gullies, write_csv

VOLUME = VOLUME_TASK.name


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNOUT_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def train(tmp_path, models, monkeypatch):
    """Runs the command on a table. Unless it is to be `drawn`, the slow pictures are left out."""

    def run(table, *options, task=VOLUME, name="mine", drawn=False, file="survey.csv", **dialect):
        path = write_csv(tmp_path / file, table, **dialect)
        with monkeypatch.context() as patch:
            if not drawn:
                patch.setattr("runout.learn.report.page.draw", lambda *_: "")
                patch.setattr("runout.learn.bundle.main_plot", lambda *_: "")
            return CliRunner().invoke(
                app, ["train", task, str(path), "--name", name, *options], catch_exceptions=False
            )

    return run


def manifest(models, task=VOLUME):
    return json.loads((models / task / "mine" / "manifest.json").read_text())


def pictures(report):
    return "".join(base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)', report))


def test_by_default_every_suitable_method_competes_beside_the_bundled_models(train, models, make_client):
    result = train(gullies(24), "--group", "valley", drawn=True, file="<b>x.csv")

    assert result.exit_code == 0
    assert "100%" in result.stderr
    for line in ("power-law", "linear", "igwo-svr", "mep", "ann", "forest", "surveys", "beichuan-power"):
        assert re.search(rf"\n\s*{line}\b.* \d", result.stdout), line
    report = (models / VOLUME / "mine" / "report.html").read_text()
    for heading in (
        "R2",
        "RMSE",
        "MAE",
        "MAPE (%)",
        "NSE",
        "RRMSE",
        "Performance index",
        "Variance inflation",
    ):
        assert f"<th>{heading}</th>" in report
    for label in ("90% interval", "Residuals", "Importance", "Generation", "Round", "Hidden neurons"):
        assert label in pictures(report)
    assert "&lt;b&gt;x.csv" in report
    assert not re.search(r'<b>|<script|(src|href)="(?!data:)', report)

    client = make_client(models_dir=models, default_models={VOLUME: "mine"})
    answer = client.post(f"/v1/predict/{VOLUME}", json=GULLY).json()
    assert (answer["model"], answer["evidence"], answer["in_range"]) == ("mine", "measured", True)
    assert answer["outputs"]["volume_m3"] == pytest.approx(2e4 * 5**0.7, rel=0.1)
    plot = client.get(f"/v1/tasks/{VOLUME}/models/mine/plot.svg")
    assert (plot.headers["content-type"], plot.text[:4]) == ("image/svg+xml", "<svg")
    assert client.get(f"/v1/tasks/{VOLUME}/models/beichuan-power/plot.svg").status_code == 404


def test_grades_continue_the_bundled_network_with_the_ungraded_rows(train, models, catalog, monkeypatch):
    table, _ = around_the_example(GRADE_TASK, catalog.model(GRADE_TASK, "index"), rows=20)
    table["risk_grade"][::4] = [""] * 5
    fits, fit = [], DeepBeliefNetwork.fit

    def briefly(network, X, y):
        fits.append(network)
        return fit(network.set_params(max_iter=5), X, y)

    monkeypatch.setattr(DeepBeliefNetwork, "fit", briefly)
    # The fits can be watched only in this process.
    monkeypatch.setattr("runout.learn.workers.workers", nullcontext)
    result = train(table, "--method", "dbn,ann,rbf", task=GRADE_TASK.name, drawn=True)

    assert result.exit_code == 0
    assert all(re.search(rf"\n\s*{line}\b.* \d", result.stdout) for line in ("ann", "rbf", "index"))
    assert {len(network.ungraded) for network in fits if network.start} == {5}
    drawn = pictures((models / GRADE_TASK.name / "mine" / "report.html").read_text())
    assert all(label in drawn for label in ("extreme", "Rank correlations", "Cumulative contribution"))


def test_the_model_and_its_scores_do_not_depend_on_the_workers(train, models, monkeypatch):
    options = ("--method", "power-law,svr,linear", "--group", "valley")
    train(gullies(), *options)
    with_workers = manifest(models)

    monkeypatch.setattr("runout.learn.workers.workers", nullcontext)
    train(gullies(), *options)

    assert manifest(models) == with_workers


def test_training_again_keeps_the_earlier_version_whole(train, models):
    train(gullies(), "--method", "power-law")
    version = manifest(models)["version"]
    first = {path.name: path.read_bytes() for path in (models / VOLUME / "mine").iterdir()}

    train(gullies(), "--method", "power-law", "--simulated")
    result = train(gullies(30), "--method", "power-law")

    kept = models / VOLUME / ".versions" / "mine"
    assert {path.name: path.read_bytes() for path in (kept / version).iterdir()} == first
    assert len(list(kept.iterdir())) == 2
    assert str(kept) in result.stdout
    assert LearnedModel.load(VOLUME_TASK, models / VOLUME / "mine").manifest.version != version


def test_a_training_that_fails_late_leaves_the_served_model_as_it_was(train, models, monkeypatch):
    train(gullies(), "--method", "power-law")
    before = manifest(models)

    def full_disk(*_):
        raise OSError(28, "No space left on device", "report.html")

    monkeypatch.setattr("runout.cli.train_output.write_report", full_disk)
    result = train(gullies(30), "--method", "power-law")

    assert (result.exit_code, manifest(models)) == (1, before)
    assert [path.name for path in (models / VOLUME).iterdir() if path.is_dir()] == ["mine"]


def test_a_file_as_a_survey_saves_it_gives_the_model_of_a_clean_one(train, models):
    clean = gullies()
    clean["basin_relief_km"] = clean["basin_relief_km"].round(3)
    train(clean, "--method", "power-law", "--group", "valley")
    expected = manifest(models)["heads"][0]["errors"]
    saved = {
        "Tal": clean["valley"],
        "Fläche": clean["basin_area_km2"],
        "Basin relief (m)": (clean["basin_relief_km"] * 1000).round(),
        "channel_length_km": clean["channel_length_km"],
        "Volume (10^4 m3)": clean["volume_m3"] / 1e4,
    }
    saved = {header: [str(cell).replace(".", ",") for cell in cells] for header, cells in saved.items()}
    options = [
        "--set",
        "setting=post_earthquake",
        "--columns",
        "basin_area_km2=Fläche",
        "--encoding",
        "cp1252",
    ]

    result = train(
        saved, "--method", "power-law", "--group", "Tal", *options, delimiter=";", encoding="cp1252"
    )

    assert "volume_m3 was converted" in result.output
    assert manifest(models)["heads"][0]["errors"] == pytest.approx(expected)


def without(table, name):
    return {header: cells for header, cells in table.items() if header != name}


def with_cell(table, name, value):
    return table | {name: [table[name][0], value, *table[name][2:]]}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (gullies(5), [], "too few rows measure it (5); at least 6"),
        (without(gullies(), "volume_m3"), [], "named volume_m3, or name your own with --columns"),
        (gullies() | {"volume_m3": [""] * 40}, [], "no row has a measurement"),
        (gullies() | {"volume_m3": [500] * 40}, [], "constant, 500 in every row"),
        (gullies() | {"valley": ["Min", " min"] * 20}, ["--group", "valley"], "a single group (by valley)"),
        (gullies(), ["--group", "storm"], 'The headers in row 1 are "valley"'),
        (with_cell(gullies(), "valley", ""), ["--group", "valley"], 'Row 3, column "valley"'),
        (with_cell(gullies(), "volume_m3", 0), [], 'Row 3, column "volume_m3": "0" is not possible'),
        (with_cell(gullies(), "basin_area_km2", "big"), [], "--skip-bad-rows"),
        (gullies(), ["--method", "dbn"], '"dbn" cannot learn volume_m3. Choose from: power-law'),
        (gullies(), ["--method", "magic"], '"magic" is not a method'),
        (gullies(), ["--name", "surveys"], "comes with debris-flow-volume"),
        (gullies(), ["--name", "../up"], "cannot name a model"),
        (gullies(), ["--start-from", "nobody"], 'no trained model "nobody"'),
    ],
)
def test_a_table_that_cannot_teach_is_refused_before_any_work(train, models, table, options, message):
    result = train(table, *options)

    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert not list(models.rglob("*.onnx"))


def test_an_unknown_grade_is_named_with_its_row_and_the_known_ones(train, catalog):
    table, _ = around_the_example(GRADE_TASK, catalog.model(GRADE_TASK, "index"))

    result = train(with_cell(table, "risk_grade", "severe"), task=GRADE_TASK.name)

    assert 'Row 3, column "risk_grade": "severe" is not one of slight, low' in result.stderr


def test_events_may_be_0_and_1_but_no_other_number(train, catalog):
    table, _ = around_the_example(POSTFIRE_RISK_TASK, catalog.model(POSTFIRE_RISK_TASK))
    table["debris_flow"] = [int(label == "yes") for label in table["debris_flow"]]

    result = train(with_cell(table, "debris_flow", -1), task=POSTFIRE_RISK_TASK.name)

    assert re.findall(r'"(\S+)" is not one of no, yes', result.stderr) == ["-1"]


def test_rows_left_out_on_request_are_counted_in_the_card(train, models):
    train(with_cell(gullies(), "basin_area_km2", -1), "--method", "power-law", "--skip-bad-rows")

    assert "1 of 40 rows were left out. Row 3" in (models / VOLUME / "mine" / "card.md").read_text()


def test_too_few_rows_for_an_interval_are_said_and_give_null_bounds(train, models, make_client):
    result = train(gullies(7))

    assert "7 rows are too few to calibrate an interval" in result.stdout
    outputs = (
        make_client(models_dir=models).post(f"/v1/predict/{VOLUME}?model=mine", json=GULLY).json()["outputs"]
    )
    assert outputs["volume_m3"] > 0
    assert outputs["volume_m3_low"] is outputs["volume_m3_high"] is None


@pytest.mark.parametrize(
    ("extra", "options", "groups"),
    [
        ({}, [], 20),
        ({"site_id": [f"s{row % 10}" for row in range(40)]}, [], 10),
        ({"site_id": [f"s{row % 10}" for row in range(40)]}, ["--group", "site_id"], 10),
        ({"basin_relief_km": [0.5, 0.8, 1.1, 1.4] * 10}, ["--group", "basin_relief_km"], 4),
    ],
    ids=["repeated inputs", "sites", "sites by name", "an input"],
)
def test_repeats_and_a_sites_rows_are_held_out_together(train, models, extra, options, groups):
    twice = {name: np.tile(cells, 2) for name, cells in gullies(20).items()}

    result = train(twice | extra, "--method", "power-law", *options)

    assert result.exit_code == 0, result.output
    assert manifest(models)["heads"][0]["validation"]["groups"] == groups


def test_a_table_without_a_measurement_that_the_answer_needs_is_refused_at_once(train, catalog):
    task = catalog.task("wave-height-at-rest")
    table, _ = around_the_example(task, None)

    result = train(without(table, "wave_height_m"), task=task.name)

    assert result.stderr.startswith("Error: A model of only wave_amplitude_m could not answer")
    assert "Add a column for wave_height_m" in result.stderr


def scored_by_the_bundled_model(tmp_path, table):
    survey, answer = write_csv(tmp_path / "unscored.csv", table), tmp_path / "scored.csv"
    CliRunner().invoke(app, ["predict", VOLUME, str(survey), "-o", str(answer)], catch_exceptions=False)
    with answer.open(newline="", encoding="utf-8") as file:
        return {header: cells for header, *cells in zip(*csv.reader(file), strict=True)}


def test_a_scored_table_teaches_its_measurements_and_never_its_predictions(train, models, tmp_path):
    train(gullies(), "--method", "power-law")
    version = manifest(models)["version"]

    result = train(scored_by_the_bundled_model(tmp_path, gullies()), "--method", "power-law")

    assert result.exit_code == 0
    assert manifest(models)["version"] == version


def test_a_scored_table_with_no_measurements_is_refused_until_their_column_is_named(train, tmp_path):
    unmeasured = {name: values for name, values in gullies().items() if name != "volume_m3"}
    table = scored_by_the_bundled_model(tmp_path, unmeasured)

    assert "volume_m3 holds a model's predictions" in train(table).stderr
    typed_over = table | {"volume_m3": gullies()["volume_m3"]}
    assert train(typed_over, "--method", "power-law", "--columns", "volume_m3=volume_m3").exit_code == 0
