import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.velocity.recipe.chute import printed_runs, train_chute

CHUTE, SPEED = "front-velocity-chute", "front_velocity_m_s"


@pytest.fixture(scope="module")
def retrained():
    return train_chute().heads[0]


def test_leave_one_out_error_is_at_most_22_cm_s_and_beats_a_plain_block(retrained):
    validation = retrained.head.validation
    scores = validation.comparisons[0].scores
    assert validation.groups == 29
    assert scores["this model"]["rmse"] <= 0.22
    assert scores["plain sliding block"]["rmse"] == pytest.approx(0.35, abs=0.04)
    assert 0.85 <= validation.coverage <= 0.95


def test_the_bundled_model_is_the_recipes_and_is_called_simulated(catalog, retrained):
    task = catalog.task(CHUTE)
    model, runs = catalog.model(task), printed_runs()
    scored = score(task, model, runs.columns)
    expected = retrained.estimator.predict(runs.features(retrained.head.target))
    np.testing.assert_allclose(scored.outputs[SPEED], expected, rtol=1e-4)
    assert scored.findings.in_range.all()
    assert model.evidence == "simulated"


def test_the_runs_are_the_distinct_rows_of_the_papers_table(shared):
    lines = (shared / "papers/velocity-mep-dem.txt").read_text().splitlines()
    printed = [line.replace("°", "").split("\t")[1:] for line in lines if "°\t" in line]
    runs = printed_runs()
    ours = np.column_stack([*(runs.columns[field.name] for field in runs.task.inputs), runs.measured[SPEED]])
    assert (len(printed), len(ours)) == (30, 29)
    assert set(map(tuple, np.array(printed, dtype=float))) == set(map(tuple, ours))


def test_angle_matters_most_and_static_friction_next_as_in_the_paper(ask):
    """The paper's shares are 52.9% and 13.9%. The other four inputs can only move together."""
    line = ("slope_length_m", "slide_volume_m3", "restitution", "rolling_friction")
    short, long = (
        dict(zip(line, end, strict=True)) for end in [(1.4, 0.025, 0.3, 0.1), (3, 0.125, 0.62, 0.42)]
    )
    angle = ask(CHUTE, slope_angle_deg=48)[SPEED] - ask(CHUTE, slope_angle_deg=8)[SPEED]
    friction = ask(CHUTE, static_friction=0.15)[SPEED] - ask(CHUTE, static_friction=0.47)[SPEED]
    together = ask(CHUTE, **long)[SPEED] - ask(CHUTE, **short)[SPEED]
    shares = 100 * np.array([angle, friction, together]) / (angle + friction + together)
    np.testing.assert_allclose(shares, [52.9, 13.9, 11.5 + 10.8 + 8.0 + 2.8], atol=10)


@pytest.mark.parametrize(
    "change",
    [{"slope_length_m": 3}, {"slide_volume_m3": 0.05}, {"restitution": 0.6}, {"rolling_friction": 0.1}],
)
def test_a_query_off_the_line_of_the_runs_is_out_of_range_and_less_sure(ask, change):
    on, off = ask(CHUTE), ask(CHUTE, **change)
    assert not off["in_range"]
    assert off[f"{SPEED}_high"] - off[SPEED] > 1.3 * (on[f"{SPEED}_high"] - on[SPEED])


def test_a_query_on_the_line_between_two_runs_is_in_range(ask):
    between = {"slope_length_m": 2, "slide_volume_m3": 0.063, "restitution": 0.42, "rolling_friction": 0.22}
    assert ask(CHUTE, **between)["in_range"]


@pytest.mark.parametrize(("field", "value"), [("slope_length_m", 1200), ("slide_volume_m3", 2e6)])
def test_a_mountain_is_refused_and_sent_to_the_field_task(client, catalog, field, value):
    reply = client.post(f"/v1/predict/{CHUTE}", json=catalog.task(CHUTE).example | {field: value})
    assert reply.status_code == 422
    assert field in reply.json()["detail"]
    assert "use front-velocity." in reply.json()["detail"]
