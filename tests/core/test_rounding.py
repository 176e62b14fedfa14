import numpy as np
import pytest

from runout.core.rounding import class_limits, significant
from runout.core.scoring import score
from runout.hazards import all_tasks
from runout.hazards.debris_flow.fields import RAIN_INTENSITY


def test_a_number_is_rounded_to_the_float_that_its_seven_digits_spell():
    powers = 10.0 ** np.arange(-15, 28)
    values = np.concatenate(
        [10 ** np.random.default_rng(0).uniform(-15, 28, 5000), powers, powers * (1 - 1e-9)]
    )
    assert significant(values).tolist() == [float(f"{value:.7g}") for value in values]
    np.testing.assert_array_equal(
        significant(np.array([0, 1e-40, np.nan, -np.nan, 4])), [0, 0, np.nan, np.nan, 4]
    )


@pytest.mark.parametrize(("on_limit", "side"), [("higher", "right"), ("lower", "left")])
def test_a_number_near_a_limit_has_the_class_of_its_rounded_self(on_limit, side):
    limits = np.array([0.05, 0.2, 5, 30, 1e4, 1e6])
    values = np.outer(limits, 1 + np.random.default_rng(0).uniform(-1e-6, 1e-6, 500)).ravel()
    found = class_limits(limits, on_limit).searchsorted(values, side)
    np.testing.assert_array_equal(found, limits.searchsorted(significant(values), side))


@pytest.mark.parametrize(
    "task", [task for task in all_tasks() if task.default_model], ids=lambda task: task.name
)
def test_single_batch_and_stored_answers_are_short_and_the_same(task, client):
    single = client.post(f"/v1/predict/{task.name}", json=task.example).json()
    outputs = single["outputs"]
    [row] = client.post(f"/v1/batch/{task.name}?format=json", json=[task.example]).json()
    assert {name: row[name] for name in outputs} == outputs
    assert client.get(f"/v1/requests/{single['id']}/result").json()["outputs"] == outputs
    assert all(value == float(f"{value:.7g}") for value in outputs.values() if isinstance(value, float))


def test_a_storm_at_the_threshold_as_printed_is_warned_of(catalog):
    task = catalog.task("risk-grade-postfire")
    basins = task.columns_of(*(task.example | {"mean_dnbr": dnbr} for dnbr in range(300, 500, 10)))
    threshold = score(task, catalog.model(task), basins).outputs["threshold_intensity_mm_h"]
    assert score(task, catalog.model(task), basins | {RAIN_INTENSITY.name: threshold}).outputs["warn"].all()


def test_a_run_up_that_is_printed_as_the_freeboard_does_not_pass_it(catalog):
    task = catalog.task("wave-height")
    shores = task.columns_of(*(task.example | {"shore_slope_deg": slope} for slope in range(25, 45)))
    runup = score(task, catalog.model(task), shores).outputs["runup_m"]
    rows = score(task, catalog.model(task), shores | {"freeboard_m": runup}).rows()
    assert {row["overtops"] for row in rows} == {"possibly"}
