import pytest

from runout.core.fields import DIMENSIONLESS, Number
from runout.hazards import all_tasks


@pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)
def test_the_page_shows_each_fields_meaning_unit_and_limits_and_a_filled_example(client, task):
    operation = client.get("/openapi.json").json()["paths"][f"/v1/predict/{task.name}"]["post"]
    body = operation["requestBody"]["content"]["application/json"]
    assert body["example"] == task.example
    for field in task.inputs:
        description = body["schema"]["properties"][field.name]["description"]
        assert field.meaning in description
        if isinstance(field, Number):
            assert field.limits in description
            assert field.unit in description or field.unit == DIMENSIONLESS


def test_the_page_loads_nothing_from_elsewhere(client):
    assert "//" not in client.get("/docs").text.replace("// ", "")
