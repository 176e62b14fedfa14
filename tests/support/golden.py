"""Golden answers: what each version of each model says about a fixed set of cases.

After a change that moves an answer, raise the `revision` of each task concerned and run
`python -m tests.support.golden`. It refuses to store a new answer under an old version.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from starlette.testclient import TestClient

from runout.api.app import create_app
from runout.core.fields import Choice
from runout.hazards import all_tasks
from runout.settings import Settings

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests/hazards/golden"
# Models that users trained are held too, since a task's rules shape their answers as well.
USERS_MODELS = ROOT / "tests/learn/stored_models"
_BLOCKS = ROOT / "examples/rockfall-simulated"
# For each task that takes a seismic record: the files of one request, and its options.
RECORDS = {
    "rockfall": ({"file": _BLOCKS / "simulated-block-2.mseed", "stations": _BLOCKS / "stations.csv"}, {}),
    "rockfall-volume": (
        {"file": ROOT / "tests/seismic/cases/vertical-reference.mseed"},
        {"sensitivity": 1e9, "distance_km": 10},
    ),
}
# Graphs run in single precision in places, and processors round differently.
TOLERANCE = 2e-4
SPREADS = (1.05, 1.3, 2, 5, 50)


def new_cases(task, described):
    """Rows near to and far from the example, with every choice, and optional inputs both given and not."""
    random = np.random.default_rng(0)
    ranges = [span for model in described["models"] for d in model["domains"] for span in d["ranges"]]
    usual = {span["name"]: (span["low"] + span["high"]) / 2 for span in ranges} | task.example
    rows = [task.example]
    for spread in np.repeat(SPREADS, 12 if len(task.inputs) < 100 else 2):
        row = {}
        for field in task.inputs:
            if not field.required and random.random() < 0.2:
                continue
            if isinstance(field, Choice):
                row[field.name] = str(random.choice(field.labels))
            elif field.name in usual:
                value = usual[field.name] * spread ** random.uniform(-1, 1)
                row[field.name] = float(f"{np.clip(value, *field.bounds):.4g}")
        rows.append(row)
    return rows


def answers(client, task, model, cases):
    """Rows of outputs and range flags, from each kind of request that the task takes."""

    def post(route, level=0.9, query=None, **body):
        options = {"model": model, "level": level, **(query or {})}
        reply = client.post(f"/v1/{route}/{task.name}", params=options, **body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def table(rows):
        return [[row.get(name) for name in (*task.output_columns, "in_range")] for row in rows]

    found = {
        "batch": table(post("batch", query={"format": "json"}, json=cases)),
        "level 0.99": table(post("batch", 0.99, {"format": "json"}, json=cases[::6])),
    }
    if task.profile:
        points = [{"distance_m": x, "elevation_m": z} for x, z in task.profile.example]
        traced = post("profile", json={**task.profile.whole.example, "points": points})
        found["profile"] = [list(row.values()) for row in (traced["outputs"], *traced["points"])]
    if task.extractor:
        paths, query = RECORDS[task.name]
        files = {part: (path.name, path.read_bytes()) for part, path in paths.items()}
        found["waveforms"] = table(post("waveforms", query=query | {"format": "json"}, files=files))
    return found


def agree(one, other):
    """Whether two nested answers are the same, to within rounding."""
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if isinstance(one, float | int) and isinstance(other, float | int):
        return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=1e-9)
    return one == other


def updated(client, task, stored):
    """A task's golden file as it should be now. `stored` is the present one, or an empty dict."""
    described = client.get(f"/v1/tasks/{task.name}").json()
    cases = stored.get("cases") or new_cases(task, described)
    models = {}
    for model in described["models"]:
        name, version = model["name"], model["version"]
        now = {"version": version, "answers": answers(client, task, name, cases)}
        before = stored.get("models", {}).get(name, {})
        if before.get("version") == version and not agree(before, now):
            raise ValueError(
                f"{task.name}/{name} answers differently as version {version}: raise its revision."
            )
        models[name] = before if before.get("version") == version else now
    return {"cases": cases, "models": models}


def read(task):
    path = GOLDEN / f"{task.name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _text(golden):
    """JSON with a line for each row, and six digits."""
    short = json.loads(json.dumps(golden), parse_float=lambda text: float(f"{float(text):.6g}"))
    return json.dumps(short, separators=(",", ":")).replace("],[", "],\n[").replace("},{", "},\n{") + "\n"


def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(database_url=f"sqlite:///{folder}/db", models_dir=USERS_MODELS, access_log=False)
        with TestClient(create_app(settings), base_url="http://localhost") as client:
            for task in all_tasks():
                try:
                    golden = updated(client, task, read(task))
                except ValueError as error:
                    sys.exit(str(error))
                (GOLDEN / f"{task.name}.json").write_text(_text(golden))


if __name__ == "__main__":
    main()
