"""Forecasting, reporting what happened, and reading the scores."""

from tests.support.sites import TASK


def _answered(response):
    assert response.status_code == 200, response.text
    return response


def forecast(api, rows, task=TASK, **query):
    """The id of a forecast of these rows."""
    return _answered(api.post(f"/v1/forecast/{task}", json=rows, params=query)).headers["X-Request-Id"]


def observe(api, rows, task=TASK, **query):
    return _answered(api.post(f"/v1/observations/{task}", json=rows, params=query)).json()


def stored(api, task=TASK, **query):
    return _answered(api.get(f"/v1/observations/{task}", params=query)).json()


def skill(api, task=TASK, **query):
    return _answered(api.get(f"/v1/tasks/{task}/skill", params=query)).json()
