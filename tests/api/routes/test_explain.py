import pytest

from runout.hazards import all_tasks

ROUTE = "/v1/predict/debris-flow-volume"
GULLY = {"setting": "post_earthquake", "basin_area_km2": 2.5, "basin_relief_km": 1.6, "channel_length_km": 2}


def explained(client, inputs, **options):
    return client.post(ROUTE, json=inputs, params={"explain": "true", **options}).json()


def test_asking_for_an_explanation_changes_nothing_else(client):
    plain, full = client.post(ROUTE, json=GULLY).json(), explained(client, GULLY)
    assert set(full) - set(plain) == {"explanation"}
    assert full["outputs"] == plain["outputs"]


def test_the_ranges_and_scores_are_those_of_the_head_that_answered(client):
    quake, rain = explained(client, GULLY), explained(client, GULLY | {"setting": "rainfall"})
    assert [span["inside"] for span in quake["explanation"]["ranges"]] == [True] * 4
    assert [span["inside"] for span in rain["explanation"]["ranges"]] == [False] * 3 + [True]
    assert [head["when"] for head in rain["explanation"]["validation"]] == [{"setting": "rainfall"}]


def test_an_equation_explains_its_ranges_too(client):
    ranges = explained(client, GULLY, model="beichuan-power")["explanation"]["ranges"]
    area = {"name": "basin_area_km2", "value": 2.5, "low": 0.3, "high": 26.4, "log": True, "inside": True}
    assert area | {"inputs": []} in ranges


@pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)
def test_every_model_explains_its_example(client, catalog, task):
    for model in catalog.models(task):
        route = f"/v1/predict/{task.name}?explain=true&model={model}"
        answer = client.post(route, json=task.example).json()
        outside = {span["name"] for span in answer["explanation"]["ranges"] if not span["inside"]}
        assert outside <= {warning["field"] for warning in answer["warnings"]}
