import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.velocity.recipe.chute_box import BOX_SPEED, fit_box
from runout.hazards.velocity.simulation import campaign, designs
from runout.hazards.velocity.simulation.rig import RESOLUTIONS, Design

CHUTE, MODEL, SPEED = "front-velocity-chute", "slide-or-roll", "front_velocity_m_s"


@pytest.fixture(scope="module")
def retrained():
    return fit_box()


def test_the_bundled_table_is_the_commands_own_design():
    runs = campaign.finished(designs.BOX_TABLE, RESOLUTIONS["standard"])
    assert len(runs) >= 150
    assert list(runs) == designs.space_filling(len(runs))


def test_held_out_error_is_at_most_10_cm_s(retrained):
    validation = retrained.head.validation
    assert validation.comparisons[0].scores["this model"]["rmse"] <= 0.10
    assert 0.85 <= validation.coverage <= 0.95


def test_the_bundled_model_is_the_recipes_and_is_called_simulated(catalog, retrained):
    task = catalog.task(CHUTE)
    model = catalog.model(task, MODEL)
    expected = retrained.estimator.predict(retrained.data.features(BOX_SPEED))
    np.testing.assert_allclose(score(task, model, retrained.data.columns).outputs[SPEED], expected, atol=0.01)
    assert model.evidence == "simulated"


def test_the_cards_gap_to_the_paper_is_that_of_the_bundled_repeats(catalog):
    ours = campaign.finished(designs.REPEATED_RUNS, RESOLUTIONS["standard"])
    gaps = [ours[design].front_velocity_m_s - velocity for design, velocity in designs.printed().items()]
    scores = catalog.model(catalog.task(CHUTE), MODEL).manifest.heads[0].validation.comparisons[-1].scores
    rmse = scores["Runout's simulations of the same runs"]["rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean(np.square(gaps))), abs=1e-4)
    assert rmse <= 0.35


def test_every_corner_of_the_box_is_in_range(catalog):
    task = catalog.task(CHUTE)
    corners = np.array(list(product(*zip(designs.LOWEST, designs.HIGHEST, strict=True))))
    scored = score(task, catalog.model(task, MODEL), dict(zip(Design._fields, corners.T, strict=True)))
    assert scored.findings.in_range.all()


def test_rolling_friction_matters_where_grains_roll_and_hardly_where_they_slide(ask):
    def loss(static):
        smooth, rough = (
            ask(CHUTE, MODEL, static_friction=static, rolling_friction=rolling)[SPEED]
            for rolling in (0.1, 0.42)
        )
        return smooth - rough

    assert loss(0.47) > 0.5 > 0.25 > loss(0.15) >= 0


def test_the_manual_prints_the_sensitivity_shares_that_the_service_gives(client):
    ranges = zip(Design._fields, designs.LOWEST, designs.HIGHEST, strict=True)
    body = {name: {"min": low, "max": high} for name, low, high in ranges}
    answer = client.post(f"/v1/uncertainty/{CHUTE}", params={"model": MODEL}, json=body).json()
    page = (Path(__file__).parents[3] / "docs/papers.md").read_text()
    assert len(answer["one_at_a_time"]) == 6
    for curve in answer["one_at_a_time"]:
        [printed] = re.findall(rf"^\| `{curve['input']}` \| [\d.]+ \| ([\d.]+) \|", page, re.MULTILINE)
        assert float(printed) == pytest.approx(100 * curve["share"], abs=0.1)
