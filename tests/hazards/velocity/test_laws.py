"""What the material changes, and what is answered when it is left out."""

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.velocity.fields import MATERIAL

SPEED, RUNOUT = "front_velocity_m_s", "runout_m"
AT_DISTANCE, ARRIVAL = "velocity_at_distance_m_s", "arrival_time_s"
SMALL = {"slide_volume_m3": 5000, "drop_height_m": 100, "slope_angle_deg": 38, "distance_m": 110}
any_material = pytest.mark.parametrize("material", [*MATERIAL.labels, None])


@pytest.mark.parametrize("angle", [15, 20, 30, 45])
@pytest.mark.parametrize("material", [None, "debris_flow"])
@pytest.mark.parametrize(
    ("volume", "drop", "runout"), [(8.3e6, 180, 1700), (2.73e6, 113, 1100)], ids=["Oso", "Shenzhen"]
)
def test_large_wet_slides_lie_inside_the_bounds(ask, along, volume, drop, runout, material, angle):
    slide = {"slide_volume_m3": volume, "material": material}
    single = ask(**slide, drop_height_m=drop, slope_angle_deg=angle, distance_m=runout)
    surveyed = along([0, drop / np.tan(np.radians(angle)), 9000], [drop, 0, 0], **slide).outputs
    for answer in (single, surveyed):
        assert answer["runout_m_low"] < runout < answer["runout_m_high"]
    assert single[f"{AT_DISTANCE}_high"] > 0
    assert single[f"{ARRIVAL}_low"] > 0


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    ("volume", "fitting"),
    [(5000, MATERIAL.labels), (1e5, ("rock", "dry_debris", "debris_flow")), (1e8, ("rock", "debris_flow"))],
)
def test_left_out_every_bound_spans_the_materials_that_fit_the_volume(ask, volume, fitting, level):
    case = SMALL | {"slide_volume_m3": volume, "drop_height_m": 250, "distance_m": 240, "level": level}
    unknown, known = ask(**case, material=None), [ask(**case, material=material) for material in fitting]
    for name in (RUNOUT, SPEED, AT_DISTANCE, ARRIVAL):
        assert unknown[f"{name}_low"] <= min(answer[f"{name}_low"] for answer in known) * (1 + 1e-9)
        assert unknown[f"{name}_high"] >= max(answer[f"{name}_high"] for answer in known) * (1 - 1e-9)
    assert unknown["runout_m_high"] == pytest.approx(max(answer["runout_m_high"] for answer in known))
    assert unknown["in_range"]


def test_left_out_a_larger_slide_never_runs_shorter_or_slower(sweep):
    for angle in (12, 30, 50):
        outputs = sweep(material=None, slide_volume_m3=np.geomspace(1, 1e11, 500), slope_angle_deg=angle)
        for name in (RUNOUT, SPEED):
            steps = np.diff(np.log(outputs[name]))
            assert -1e-9 < steps.min() <= steps.max() < 0.05


def test_left_out_a_large_slide_has_the_median_of_rock(ask):
    assert ask(material=None)[RUNOUT] == pytest.approx(ask(material="rock")[RUNOUT])


def test_left_out_the_bounds_close_on_the_median_as_the_level_falls(sweep):
    levels = np.linspace(1e-9, 0.99, 100)
    outputs = sweep(**SMALL | {"drop_height_m": np.full(100, 100)}, material=None, level=levels)
    for name in (RUNOUT, SPEED):
        assert (np.diff(outputs[f"{name}_high"]) > 0).all()
        assert (np.diff(outputs[f"{name}_low"]) < 0).all()
        assert outputs[f"{name}_low"][0] == pytest.approx(outputs[f"{name}_high"][0])


def test_a_row_gets_the_same_answer_alone_as_among_other_materials(catalog):
    task = catalog.task("front-velocity")
    rows = [
        SMALL | {"slide_volume_m3": volume, "slope_angle_deg": angle, "material": material}
        for material in (None, *MATERIAL.labels)
        for volume, angle in ((1, 20), (300, 70), (2e4, 25), (-1, 30), (1e7, 15))
    ]
    batch = score(task, catalog.model(task), task.columns_of(*rows))
    for index, row in enumerate(rows):
        alone = score(task, catalog.model(task), task.columns_of(row))
        np.testing.assert_allclose(alone.matrix[:, 0], batch.matrix[:, index], rtol=1e-6)
        assert alone.findings.in_range[0] == batch.findings.in_range[index]


@any_material
@pytest.mark.parametrize(("reach", "time"), [("", ""), ("_low", "_high"), ("_high", "_low")])
@pytest.mark.parametrize("angle", [20, 45])
def test_every_material_comes_to_rest_exactly_at_its_runout(ask, material, reach, time, angle):
    case = SMALL | {"material": material, "slope_angle_deg": angle}
    runout = ask(**case)[RUNOUT + reach]
    before, beyond = (ask(**case | {"distance_m": runout * share}) for share in (0.99999, 1.00001))
    assert 0 < before[AT_DISTANCE + reach] < 0.05 * before[f"{SPEED}_high"]
    assert before[ARRIVAL + time] > 0
    assert beyond[AT_DISTANCE + reach] == 0
    assert np.isnan(beyond[ARRIVAL + time])


@any_material
@pytest.mark.parametrize("volume", [50, 500, 5000])
def test_a_45_degree_cut_is_not_called_gentle(ask, along, material, volume):
    slide = {"slide_volume_m3": volume, "material": material}
    answer = ask(**slide, drop_height_m=20, slope_angle_deg=45, distance_m=None)
    assert "gentle_slope" not in answer["warnings"]
    assert answer["in_range"] == (material != "rock"), "no rock on record fell so little"
    assert answer[RUNOUT] > 20
    assert not any("gentle" in w.message for w in along([0, 20, 500], [20, 0, 0], **slide).warnings)


@pytest.mark.parametrize("material", ["soil", None])
def test_a_small_soil_slide_is_in_range(ask, material):
    answer = ask(
        slide_volume_m3=100, drop_height_m=20, slope_angle_deg=30, distance_m=None, material=material
    )
    assert answer["in_range"]
    assert not answer["warnings"]


def test_soil_from_a_gentler_source_runs_farther_for_its_drop(ask):
    gentle, steep = (ask(**SMALL | {"slope_angle_deg": angle}, material="soil") for angle in (25, 45))
    assert gentle[RUNOUT] > 1.4 * steep[RUNOUT]


@pytest.mark.parametrize(
    ("material", "turbulence"),
    [("rock", 1000), ("dry_debris", 1000), ("wet_debris", 450), ("debris_flow", 450), ("soil", 450)],
)
def test_each_material_has_its_usual_turbulence(ask, material, turbulence):
    given = ask(**SMALL, material=material, turbulence_m_s2=turbulence)
    assert ask(**SMALL, material=material)[SPEED] == pytest.approx(given[SPEED])


def test_scheideggers_line_is_out_of_range_for_anything_but_rock(ask):
    for material in (*MATERIAL.labels, None):
        assert ask(model="scheidegger", material=material)["in_range"] == (material == "rock")
