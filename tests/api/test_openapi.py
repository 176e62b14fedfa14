import json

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


def prefilled(document):
    """Yield each request that the page fills in: one for each body that has an example, or one with none."""
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            examples = {"path": {}, "query": {}, "header": {}}
            for parameter in operation.get("parameters", ()):
                if parameter.get("required") or "example" in parameter:
                    examples[parameter["in"]][parameter["name"]] = parameter["example"]
            request = {"method": method, "url": path.format(**examples["path"]), "params": examples["query"]}
            bodies = operation.get("requestBody", {}).get("content", {})
            # A browser cannot fill in a file.
            texts = {name: body for name, body in bodies.items() if name != "multipart/form-data"}
            if not bodies:
                yield path, request
            elif texts:
                assert "example" in texts.get(next(iter(bodies)), ()), (
                    f"{path} opens on a body with no example"
                )
            for media_type, body in texts.items():
                if example := body.get("example"):
                    content = example if isinstance(example, str) else json.dumps(example)
                    yield path, request | {"content": content, "headers": {"Content-Type": media_type}}


def test_every_route_that_has_a_model_runs_as_prefilled(make_client, catalog):
    client, faults = make_client(), []
    for task in catalog.tasks.values():
        if models := list(catalog.models(task)):
            site = task.example | {"site_id": "example", "latitude": 46, "longitude": 8}
            client.post(f"/v1/predict/{task.name}?model={models[0]}", json=site).raise_for_status()
    requests = list(prefilled(client.get("/openapi.json").json()))
    for path, request in sorted(requests, key=lambda each: each[1]["method"] == "delete"):
        reply, task = client.request(**request), catalog.tasks.get(path.rpartition("/")[2])
        if task and not catalog.models(task):
            runs = reply.is_success or "runout train" in reply.text
        elif "{id}" in path:
            runs = reply.status_code == 404
        else:
            rows, failed = reply.headers.get("X-Rows"), reply.headers.get("X-Failed-Rows", "0")
            runs = reply.is_success and rows != "0" and failed == "0"
        if not runs:
            faults.append(f"{request['method']} {path}: {reply.status_code} {reply.text[-400:]}")
    assert not faults, "\n".join(faults)
    assert {"/v1/waveforms/rockfall", "/v1/batch/rockfall", "/v1/tasks/{task}"} <= dict(requests).keys()


def test_the_page_loads_nothing_from_elsewhere(client):
    assert "//" not in client.get("/docs").text.replace("// ", "")
