"""The files in docker/monitoring, checked by promtool and by a real Prometheus that scrapes two replicas."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.requirements import missing
from tests.support.server import RUNOUT, eventually, free_port

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "docker" / "monitoring"
TASK = "risk-grade-postfire"
BASIN = json.loads((ROOT / "examples" / f"{TASK}.json").read_text())
RAIN = "rain_intensity_15min_mm_h"


def program(name):
    return shutil.which(name) or missing(name)


def promtool(*arguments, **options):
    ran = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.fixture
def prometheus(tmp_path):
    """Starts Prometheus on the shipped files, with only its targets and intervals changed."""
    command, folder, port = program("prometheus"), tmp_path / "prometheus", free_port()
    shutil.copytree(MONITORING, folder)
    processes = []

    def start(servers, key):
        settings = folder / "prometheus.yml"
        targets = json.dumps([f"127.0.0.1:{server.port}" for server in servers])
        text, replaced = re.subn(r"targets: .*", f"targets: {targets}", settings.read_text())
        assert replaced == 1
        settings.write_text(text.replace("30s", "1s"))
        (folder / "runout.key").write_text(key)
        promtool("check", "config", settings)
        options = f"--config.file={settings}", f"--storage.tsdb.path={folder}/data", "--log.level=warn"
        processes.append(subprocess.Popen([command, *options, f"--web.listen-address=127.0.0.1:{port}"]))
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/-/ready").is_success)
        return lambda path, **query: httpx.get(f"http://127.0.0.1:{port}/api/v1/{path}", params=query).json()[
            "data"
        ]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_each_alert_fires_on_its_cause_and_outlasts_an_outage():
    cases = Path(__file__).with_name("alert_cases.yml")
    promtool("test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    assert [name for name in alerts if name not in cases.read_text()] == []


def test_the_rules_name_only_classes_that_tasks_have(catalog):
    labels = {
        output.name: set(getattr(output, "labels", ()))
        for task in catalog.tasks.values()
        for output in task.outputs
    }
    named = re.findall(r'output=~"(.*?)", class=~"(.*?)"', (MONITORING / "alerts.yml").read_text())
    assert named
    for outputs, classes in named:
        assert all(labels[output] & set(classes.split("|")) for output in outputs.split("|"))


def test_prometheus_warns_of_a_forecast_storm_and_fills_every_panel(prometheus, serve, tmp_path):
    replicas = [serve(wait=False), serve(wait=False)]
    http, _ = (replica.wait_until_ready().http for replica in replicas)
    basins = [BASIN | {"site_id": name, RAIN: 2} for name in "abcd"]
    http.post(f"/v1/batch/{TASK}", json=basins).raise_for_status()
    storm = [{"site_id": name, RAIN: 80} for name in "ab"]
    past = {"site_id": "c", RAIN: 2, "valid_at": "2020-01-01T00:00Z"}
    forecast = http.post(f"/v1/forecast/{TASK}", json=[*storm, past]).raise_for_status()
    promtool("check", "metrics", input=http.get("/metrics").text)
    environment = os.environ | {"RUNOUT_DATABASE_URL": f"sqlite:///{tmp_path}/runout.db"}
    key = subprocess.check_output([RUNOUT, "keys", "create", "watch"], env=environment, text=True)
    ask = prometheus(replicas, key)

    def values(query):
        return [float(series["value"][1]) for series in ask("query", query=query)["result"]]

    def alerts():
        return {alert["labels"]["alertname"]: alert for alert in ask("alerts")["alerts"]}

    eventually(lambda: values(f'runout_sites{{task="{TASK}", output="warn", class="yes"}}') == [2, 2])
    eventually(lambda: alerts().keys() == {"RunoutSitesWarned", "RunoutSitesUnwatched"})
    warned = alerts()["RunoutSitesWarned"]
    assert (warned["state"], float(warned["value"])) == ("firing", 2)
    eventually(lambda: values(f'task:runout_forecast_requests:seen{{task="{TASK}"}}'))

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$task", TASK).replace("$output", "warn")
        for panel in panels
        for target in panel["targets"]
    ]
    eventually(lambda: all(map(values, queries)))
    assert [values(query) for query in queries[:2]] == [[2], [1]]

    authorization = {"Authorization": f"Bearer {key.strip()}"}
    http.delete(f"/v1/requests/{forecast.headers['X-Request-Id']}", headers=authorization).raise_for_status()
    eventually(lambda: not alerts())
    assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}
