from pathlib import Path

import numpy as np
import pytest

from runout.core.catalog import Catalog
from runout.core.errors import InvalidInputError
from runout.core.scoring import score
from runout.hazards import all_tasks
from runout.hazards.risk.fields import NAMES, PROBABILITIES
from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.training.index import simulate_gullies
from runout.learn.table import read_training_table
from runout.service.app import BUNDLED_MODELS
from runout.tables.options import ReadOptions

MODELS = Catalog(all_tasks(), [BUNDLED_MODELS, Path(__file__).parents[2] / "learn/stored_models"]).models(
    GRADE_TASK
)
GULLIES = simulate_gullies(600, seed=8)
# The first hundred stay complete.
HIDDEN = (np.random.default_rng(0).random((10, 600)) < 0.3) & (np.arange(600) >= 100)
PARTIAL = {name: np.where(hidden, np.nan, GULLIES[name]) for name, hidden in zip(NAMES, HIDDEN, strict=True)}
EXAMPLE = GRADE_TASK.example


def without(*names):
    return {name: value for name, value in EXAMPLE.items() if name not in names}


def as_csv(*rows):
    return "".join(",".join(map(str, cells)) + "\n" for cells in (rows[0], *(row.values() for row in rows)))


def batch(client, text, **options):
    return client.post(
        "/v1/batch/risk-grade", params={"format": "json", **options}, files={"file": text.encode()}
    )


@pytest.mark.parametrize("model", ["index", "dbn", "format-1-index"])
def test_the_full_surveys_grade_lies_between_the_lowest_and_the_one_given(model):
    full, partial = (score(GRADE_TASK, MODELS[model], rows).outputs for rows in (GULLIES, PARTIAL))
    assert (partial["risk_grade"] >= full["risk_grade"]).all()
    assert not (partial["lowest_grade"] > full["risk_grade"]).any()
    chance = np.array([partial[name] for name in PROBABILITIES])[
        full["risk_grade"].astype(int), np.arange(600)
    ]
    assert chance[HIDDEN.any(axis=0)].mean() > 0.35


@pytest.mark.parametrize("model", MODELS)
def test_every_model_marks_incomplete_rows_and_leaves_the_others_alone(model):
    full, partial = (score(GRADE_TASK, MODELS[model], rows) for rows in (GULLIES, PARTIAL))
    incomplete, outputs = HIDDEN.any(axis=0), partial.outputs
    assert not partial.findings.errors
    np.testing.assert_array_equal(outputs["incomplete"], incomplete)
    np.testing.assert_array_equal(partial.matrix[:, ~incomplete], full.matrix[:, ~incomplete])
    np.testing.assert_allclose(sum(outputs[name] for name in PROBABILITIES), 1, atol=1e-6)
    assert HIDDEN[outputs["survey_next"][incomplete].astype(int), incomplete].all()
    assert (partial.findings.in_range >= full.findings.in_range).all()
    assert np.mean(outputs["risk_grade"] >= full.outputs["risk_grade"]) > 0.97


def test_the_answer_names_what_is_unknown_and_the_heaviest_of_it(client):
    answer = client.post(
        "/v1/predict/risk-grade", json=without("channel_sinuosity", "events_per_century")
    ).json()
    outputs, [warning] = answer["outputs"], answer["warnings"]
    # The known indicators' weights times their classes add up to 150, and the unknown ones weigh 17.
    assert outputs["risk_score"] == pytest.approx((150 / 5 + 17) / 68)
    assert (outputs["lowest_grade"], outputs["risk_grade"]) == ("medium", "high")
    assert (outputs["incomplete"], outputs["survey_next"]) == ("yes", "events_per_century")
    assert warning["message"].startswith("Unknown: events_per_century, channel_sinuosity.")


def test_a_gully_with_no_indicator_is_refused(client):
    reply = client.post("/v1/predict/risk-grade", json={"site_id": "A"})
    assert reply.status_code == 422
    assert "No indicator is given" in reply.text
    reply = batch(client, "site_id,Fläche\nA,2.5\n")
    assert reply.status_code == 422
    assert "columns=basin_area_km2=HEADER" in reply.text


@pytest.mark.parametrize(
    ("header", "hint"),
    [("events_per_centruy", "columns=events_per_century=events_per_centruy"), ("Häufigkeit", '"Häufigkeit"')],
)
def test_a_column_that_was_not_recognised_is_named_with_the_way_to_map_it(header, hint, client):
    table = as_csv(without("events_per_century") | {header: 15})
    [row] = batch(client, table).json()
    assert row["incomplete"] == "yes"
    assert hint in row["warnings"]
    assert "?columns=events_per_century=" in row["warnings"]
    assert batch(client, table, columns=f"events_per_century={header}").json()[0]["incomplete"] == "no"


def test_an_incomplete_answer_sent_again_gets_the_same_warnings(client):
    table = as_csv(without("events_per_century"))
    [again] = batch(client, batch(client, table, format="csv").text).json()
    assert again["warnings"] == batch(client, table).json()[0]["warnings"]


def test_an_empty_cell_is_unknown_but_a_row_short_of_a_cell_is_refused(client):
    rows = [EXAMPLE | {"events_per_century": mark} for mark in ("", "n/a", "often")]
    empty, marked, word, short = batch(client, as_csv(*rows, without("max_daily_rain_mm"))).json()
    assert empty["incomplete"] == marked["incomplete"] == "yes"
    assert "not a number" in word["error"]
    assert "fewer cells" in short["error"]


@pytest.mark.parametrize("row", [without("basin_area_km2"), EXAMPLE | {"basin_area_km2": ""}])
def test_training_says_that_it_needs_complete_rows(row, tmp_path):
    (path := tmp_path / "graded.csv").write_text(as_csv(row | {"risk_grade": "low"}))
    with pytest.raises(InvalidInputError, match="Training needs complete rows") as refused:
        read_training_table(GRADE_TASK, path, ReadOptions())
    assert "basin_area_km2" in str(refused.value)
