import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from runout.core.model import Evidence
from runout.core.scoring import score
from runout.hazards.velocity.chute import BOX, CHUTE_SPEED
from runout.hazards.velocity.training.chute import (
    BOX_SPEED,
    Refitted,
    SlideOrRoll,
    box_runs,
    printed_runs,
    repeated_runs,
)
from runout.hazards.velocity.training.chute_mep import EvolvedSpeed
from runout.learn.bundle import Trained
from runout.learn.fitting import SEED, fit_head
from runout.learn.validation import cross_predict

CHUTE, SPEED = "front-velocity-chute", "front_velocity_m_s"
MODELS = ("slide-or-roll", "mep")
PRINTED, OWN = printed_runs().training_set(BOX_SPEED), box_runs().training_set(BOX_SPEED)
each_model = pytest.mark.parametrize("model", MODELS)


@pytest.fixture
def scored(catalog):
    """A model's answers to rows of the six inputs."""
    task = catalog.task(CHUTE)
    return lambda rows, model=None: score(
        task, catalog.model(task, model), dict(zip(BOX, np.array(rows, dtype=float).T, strict=True))
    )


@pytest.fixture
def validation(catalog):
    return lambda model: catalog.model(catalog.task(CHUTE), model).manifest.heads[0].validation


@pytest.fixture(scope="module")
def refitted():
    """The default's estimator, at the weight that its recipe chooses."""
    return Refitted(OWN, OWN.fit(SlideOrRoll()).weights_, 0.3)


def reach(answer):
    return answer[f"{SPEED}_high"] - answer[SPEED]


def test_the_default_is_within_22_cm_s_of_printed_runs_left_out_and_beats_a_plain_block(refitted, validation):
    assert PRINTED.loss(cross_predict(refitted, PRINTED, 29, SEED)) ** 0.5 <= 0.22
    bundled = validation(None)
    scores = bundled.comparisons[0].scores
    assert bundled.groups == 29
    assert scores["this model"]["rmse"] <= 0.22 < scores["plain sliding block"]["rmse"]
    assert 0.85 <= bundled.coverage <= 0.95


def test_the_bundled_default_is_the_recipes(scored, refitted):
    expected = PRINTED.fit(refitted).predict(OWN.features)
    np.testing.assert_allclose(scored(OWN.features).outputs[SPEED], expected, atol=0.01)


def test_the_printed_runs_leave_the_effect_of_restitution_as_simulated(refitted):
    np.testing.assert_array_equal(PRINTED.fit(refitted).weights_[:, -1], refitted.start[:, -1])


def test_the_formula_and_mep_are_within_10_cm_s_of_runouts_runs_held_out(validation):
    assert OWN.loss(cross_predict(SlideOrRoll(), OWN, 5, SEED)) ** 0.5 <= 0.10
    bundled = validation("mep")
    assert bundled.comparisons[0].scores["this model"]["rmse"] <= 0.10
    assert 0.85 <= bundled.coverage <= 0.95


def test_one_evolution_prints_its_formula_and_beats_the_papers_error_on_unseen_runs():
    fitted, unseen = OWN.fit(EvolvedSpeed(evolutions=1)), repeated_runs().training_set(BOX_SPEED)
    assert unseen.loss(fitted.predict(unseen.features)) ** 0.5 < 0.20

    sine, cosine = np.sin(np.radians(28)), np.cos(np.radians(28))
    roll, slide = sine - 0.26 * cosine, sine - 0.31 * cosine
    symbols = {"R": 2.2 * roll, "S": 2.2 * slide, "H": 0.075 / 0.4, "L": 2.2, "z": sine}
    soft_roll, soft_slide = 0.05 * 2.2 * np.logaddexp(0, np.array([roll, slide]) / 0.05)
    symbols |= {"r": soft_roll, "s": soft_slide, "sqrt": np.sqrt, "atan": np.arctan}
    printed = np.sqrt(2 * 9.81 * eval(fitted.energy_heads_[0].formula(), symbols))
    assert fitted.predict([[28, 2.2, 0.075, 0.46, 0.26, 0.31]]) == pytest.approx(printed, rel=0.002)


def test_every_corner_of_the_box_is_in_the_defaults_range(scored):
    assert scored(list(product(*BOX.values()))).findings.in_range.all()


def test_in_the_corners_where_the_models_differ_most_the_default_holds_and_mep_is_flagged(scored):
    """Four more runs on LIGGGHTS, at the standard resolution, to which no model was fitted."""
    corners = [(8, length, 0.125, 0.3, rolling, 0.15) for length in (1.4, 3) for rolling in (0.1, 0.42)]
    outputs = scored(corners).outputs
    assert (np.abs(outputs[SPEED] - [1.570, 1.488, 1.572, 1.491]) <= reach(outputs)).all()
    assert not scored(corners, "mep").findings.in_range.any()


@each_model
def test_the_runs_of_the_box_are_in_range_and_the_answers_called_simulated(catalog, scored, model):
    assert scored(OWN.features, model).findings.in_range.all()
    assert catalog.model(catalog.task(CHUTE), model).evidence == "simulated"


@each_model
def test_far_from_the_runs_no_speed_passes_a_free_fall_and_no_bound_a_dam_break(scored, model):
    rows = np.array(list(product((60, 89), (0.3, 10), (0.001, 0.075, 5), (0, 1), (0, 0.3), (0, 0.3))))
    angle, length, volume = rows.T[:3]
    drop, height = length * np.sin(np.radians(angle)), volume / 0.4
    answer = scored(rows, model)
    low, speed, high = (answer.outputs[SPEED + end] for end in ("_low", "", "_high"))
    assert not answer.findings.in_range.any()
    assert (speed <= 1.0001 * np.sqrt(2 * 9.81 * (drop + height))).all()
    assert (high <= 1.0001 * np.sqrt(2 * 9.81 * (drop + 2 * height))).all()
    assert ((low >= 0) & (low < speed) & (speed < high)).all()


@each_model
def test_rolling_friction_matters_where_grains_roll_and_hardly_where_they_slide(ask, model):
    def loss(static):
        smooth, rough = (
            ask(CHUTE, model, static_friction=static, rolling_friction=rolling)[SPEED]
            for rolling in (0.1, 0.42)
        )
        return smooth - rough

    assert loss(0.47) > 0.5 > 0.25 > loss(0.15) >= 0


@pytest.mark.parametrize(
    "change",
    [
        {"slope_length_m": 3},
        {"slide_volume_m3": 0.05},
        {"restitution": 0.6},
        {"rolling_friction": 0.1},
        {"static_friction": 0.15},
    ],
)
def test_off_the_line_of_the_printed_runs_the_bounds_hold_the_gap_between_the_sources(ask, change):
    gaps = np.abs(OWN.fit(SlideOrRoll()).predict(PRINTED.features) - PRINTED.values)
    off = ask(CHUTE, **change)
    assert off["in_range"]
    assert reach(off) > np.quantile(gaps, 0.9) > reach(ask(CHUTE))
    assert off[SPEED] - off[f"{SPEED}_low"] == pytest.approx(reach(off), abs=2e-6)


def test_the_bounds_are_those_of_the_printed_runs_along_their_line_and_widen_gradually(ask, scored):
    usual = reach(ask(CHUTE))
    np.testing.assert_allclose(reach(scored(PRINTED.features).outputs), usual, atol=2e-6)
    between = {"slope_length_m": 2, "slide_volume_m3": 0.0625, "restitution": 0.42, "rolling_friction": 0.22}
    assert reach(ask(CHUTE, **between)) == pytest.approx(usual, abs=2e-6)
    assert usual < reach(ask(CHUTE, slope_length_m=2.25)) < 1.2 * usual


def test_the_defaults_bounds_hold_runouts_own_runs_too(scored):
    outputs = scored(OWN.features).outputs
    assert np.mean(np.abs(OWN.values - outputs[SPEED]) <= reach(outputs)) >= 0.9


@pytest.mark.parametrize(("runs", "covers_the_box"), [(printed_runs, False), (box_runs, True)])
def test_a_users_model_is_in_range_only_where_its_runs_vary_the_inputs(catalog, runs, covers_the_box):
    task, heads = catalog.task(CHUTE), [fit_head(CHUTE_SPEED, runs(), {"line": LinearRegression()}, {})]
    own = Trained(
        task=task, name="own", evidence=Evidence.SIMULATED, summary="", heads=heads, notes=[], credits=[]
    ).model()
    apart = task.example | {"slope_length_m": 3, "slide_volume_m3": 0.03}
    in_range = score(task, own, task.columns_of(task.example, apart)).findings.in_range
    assert in_range.tolist() == [True, covers_the_box]


@each_model
def test_the_manual_prints_the_sensitivity_shares_that_the_service_gives(client, model):
    body = {name: {"min": low, "max": high} for name, (low, high) in BOX.items()}
    answer = client.post(f"/v1/uncertainty/{CHUTE}", params={"model": model}, json=body).json()
    page = (Path(__file__).parents[3] / "app/runout/hazards/velocity/README.md").read_text()
    page = page.partition("### Sensitivity")[2].partition("\n#")[0]
    assert len(answer["one_at_a_time"]) == 6
    for curve in answer["one_at_a_time"]:
        [printed] = re.findall(rf"^\| `{curve['input']}` \| [\d.]+ \| ([\d.]+) \| ([\d.]+) \|", page, re.M)
        assert float(printed[MODELS.index(model)]) == pytest.approx(100 * curve["share"], abs=0.1)


def test_the_runs_are_the_distinct_rows_of_the_papers_table(shared):
    lines = (shared / "papers/velocity-mep-dem.txt").read_text().splitlines()
    printed = [line.replace("°", "").split("\t")[1:] for line in lines if "°\t" in line]
    runs = printed_runs()
    ours = np.column_stack([*(runs.columns[field.name] for field in runs.task.inputs), runs.measured[SPEED]])
    assert (len(printed), len(ours)) == (30, 29)
    assert set(map(tuple, np.array(printed, dtype=float))) == set(map(tuple, ours))


@pytest.mark.parametrize(("field", "value"), [("slope_length_m", 1200), ("slide_volume_m3", 2e6)])
def test_a_mountain_is_refused_and_sent_to_the_field_task(client, catalog, field, value):
    reply = client.post(f"/v1/predict/{CHUTE}", json=catalog.task(CHUTE).example | {field: value})
    assert reply.status_code == 422
    assert field in reply.json()["detail"]
    assert "use front-velocity." in reply.json()["detail"]
