"""The gel tasks: the paper's equations and dimensionless groups."""

import pytest

from runout.core.findings import Findings
from runout.core.scoring import prepare
from runout.hazards.waves.viscoplastic import AT_REST, MIXTURE, VISCOPLASTIC
from tests.hazards.waves.cases import predict, warned

# F = 1, S = 0.2 and M = 0.1.
GEL = VISCOPLASTIC.example | {"impact_velocity_m_s": (9.81 * 0.2) ** 0.5, "immersed_volume_m3": 0.00048}


def test_meng_gives_the_papers_power_laws(client):
    answer = predict(client, GEL, VISCOPLASTIC.name)
    assert (answer["model"], answer["in_range"], answer["outputs"]["wave_height_m_high"]) == (
        "meng",
        True,
        None,
    )
    assert answer["outputs"]["wave_amplitude_m"] / 0.2 == pytest.approx(0.22845, abs=1e-5)
    assert answer["outputs"]["wave_height_m"] / 0.2 == pytest.approx(0.31341, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"impact_velocity_m_s": 0.3}, "wave_amplitude_m"),
        ({"impact_velocity_m_s": 3}, "froude_number"),
        ({"slide_density_kg_m3": 1700}, "relative_density"),
        ({"immersed_volume_m3": 0.01}, "immersed_volume_m3"),
    ],
)
def test_meng_flags_what_its_flume_cannot_have_shown(client, change, field):
    answer = predict(client, GEL | change, VISCOPLASTIC.name)
    assert (answer["in_range"], warned(answer)) == (False, {("out_of_range", field)})


@pytest.mark.parametrize(
    ("task", "changes", "groups"),
    [
        (AT_REST, {}, [0.1, 1.5, 1, 1 / 0.3, 30]),
        (MIXTURE, GEL, [1, 0.2, 0.1, 0.1, 0.05, 0.5]),
    ],
)
def test_a_network_reads_the_papers_groups_in_its_order(task, changes, groups):
    inputs = task.example | changes | {"yield_stress_pa": 98.1, "slope_angle_deg": 30}
    columns = prepare(task, task.columns_of(inputs), Findings(1))
    assert [columns[feature.name][0] for feature in task.targets[0].features] == pytest.approx(groups)


@pytest.mark.parametrize("task", [AT_REST, MIXTURE], ids=lambda task: task.name)
def test_an_untrained_task_says_how_to_train_it(client, task):
    reply = client.post(f"/v1/predict/{task.name}", json=task.example)
    assert reply.status_code == 422
    assert f"runout train {task.name}" in reply.text
