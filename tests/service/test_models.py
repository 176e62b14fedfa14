import json
import os
import shutil
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

from runout.core.errors import InvalidInputError, ModelError
from runout.core.scoring import score
from runout.hazards import BUNDLED_MODELS
from runout.service import models
from runout.service.models import ModelWatcher
from runout.service.predict import Question
from runout.settings import Settings
from tests.service.test_predict import ask_together
from tests.support.gully import BATCH, GULLY, PREDICT
from tests.support.server import eventually

VOLUME = "debris-flow-volume"
# Two models that answer differently, installed in turn as versions of one.
SOURCES = {"one": "surveys", "two": "igwo-svr"}


def install(root, version, task=VOLUME, source=None):
    """Copy a bundled model into place as `own`, replacing the folder as training does."""
    draft, folder = root / task / ".draft", root / task / "own"
    shutil.copytree(BUNDLED_MODELS / task / (source or SOURCES[version]), draft)
    edit_manifest(draft, name="own", version=version)
    shutil.rmtree(folder, ignore_errors=True)
    return draft.rename(folder)


def edit_manifest(folder, **changes):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def replace_graph_with_text(folder):
    (folder / "model.onnx").write_bytes(b"text")
    edit_manifest(folder, sha256=sha256(b"text").hexdigest())


def own(watcher, task=VOLUME):
    return watcher.catalog.model(watcher.catalog.task(task), "own")


def version(watcher, task=VOLUME):
    return own(watcher, task).version.split(".")[0]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def watch(catalog, root):
    return lambda copies=None, **settings: ModelWatcher(
        catalog, Settings(models_dir=root, **settings), copies
    )


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(models, "REMOVAL_SECONDS", 0)


def test_a_new_a_retrained_and_a_removed_model_are_followed(watch, root, no_grace):
    watcher = watch()
    for name in SOURCES:
        folder = install(root, name)
        watcher.scan()
        assert version(watcher) == name
    unchanged = watcher.catalog
    watcher.scan()
    assert watcher.catalog is unchanged

    shutil.rmtree(folder)
    watcher.scan()
    with pytest.raises(InvalidInputError, match='no model "own"'):
        own(watcher)
    assert not watcher.broken


def test_a_model_answers_through_the_moment_in_which_its_folder_is_replaced(watch, root):
    folder, watcher = install(root, "one"), watch()
    shutil.rmtree(folder)
    watcher.scan()
    assert version(watcher) == "one"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda f: (f / "model.onnx").write_bytes(b"half"), "does not match the hash"),
        (lambda f: (f / "card.md").unlink(), "Cannot read"),
        (lambda f: (f / "manifest.json").write_text("{"), "is not valid"),
        (replace_graph_with_text, "cannot answer"),
    ],
)
def test_a_broken_folder_is_logged_once_and_the_last_good_model_answers(watch, root, caplog, damage, words):
    install(root, "one")
    watcher = watch()
    damage(install(root, "two"))
    watcher.scan()
    watcher.scan()
    assert version(watcher) == "one"
    assert words in watcher.broken[f"{VOLUME}/own"]
    assert caplog.text.count(words) == 1
    with pytest.raises(ModelError, match=words):
        watch()

    install(root, "two")
    watcher.scan()
    assert (version(watcher), watcher.broken) == ("two", {})


def test_misplaced_folders_do_not_hold_back_a_good_one(watch, root):
    watcher, folder = watch(), install(root, "one")
    misplaced = {"volume/own", f"{VOLUME}/surveys", f"{VOLUME}/renamed", "slide-to-wave/own"}
    for name in misplaced:
        shutil.copytree(folder, root / name)
    watcher.scan()
    assert (version(watcher), set(watcher.broken)) == ("one", misplaced)


@pytest.mark.parametrize("task", ["wave-height", "slide-to-wave"])
def test_a_removed_default_keeps_answering_and_is_reported(watch, root, no_grace, task):
    folder = install(root, "one", "wave-height", "flume")
    watcher = watch(default_models={task: "own"})
    shutil.rmtree(folder)
    watcher.scan()
    assert version(watcher, task) == "one"
    assert "RUNOUT_DEFAULT_MODELS" in watcher.broken["wave-height/own"]


def test_workers_agree_on_the_last_good_version_whenever_they_started(watch, root, tmp_path, no_grace):
    install(root, "one")
    first, behind = watch(tmp_path / "copies"), watch(tmp_path / "copies")
    folder = install(root, "two")
    first.scan()
    (folder / "model.onnx").write_bytes(b"half")
    workers = [first, behind, watch(tmp_path / "copies")]
    for worker in workers:
        worker.scan()
        assert (version(worker), list(worker.broken)) == ("two", [f"{VOLUME}/own"])

    shutil.rmtree(folder)
    first.scan()
    with pytest.raises(InvalidInputError):
        own(watch(tmp_path / "copies"))


def test_models_that_answer_through_another_follow_it_and_earlier_ones_do_not(watch, root):
    volume, risk = "debris-flow-volume-postfire", "risk-grade-postfire"

    def install_both(name):
        install(root, name, "wave-height", "flume")
        install(root, name, volume, "western-us")

    install_both("one")
    watcher = watch(default_models={volume: "own"})
    before = watcher.catalog
    install_both("two")
    watcher.scan()
    for catalog, name in ((before, "one"), (watcher.catalog, "two")):
        slide = catalog.model(catalog.task("slide-to-wave"), "own")
        assert slide.version.startswith(name)
        assert slide.catalog.model(catalog.task("wave-height"), "own").version.startswith(name)
        for model in catalog.models(catalog.task(risk)).values():
            assert model.version.split("+own.")[1].startswith(name)
            assert model.catalog is catalog


def test_questions_that_arrive_together_each_get_their_own_version(watch, root):
    watcher, questions = watch(), []
    for name in SOURCES:
        install(root, name)
        watcher.scan()
        questions.append(Question(watcher.catalog.task(VOLUME), own(watcher), GULLY, 0.9))
    together = [answer.outputs["volume_m3"] for answer in ask_together(questions)]
    assert together == [ask_together([question])[0].outputs["volume_m3"] for question in questions]
    assert together[0] != together[1]


def test_replaced_models_are_freed(watch, root):
    watcher, graphs = watch(), []
    for name in [*SOURCES] * 2:
        install(root, name)
        watcher.scan()
        model = own(watcher)
        score(model.task, model, model.task.columns_of(GULLY))
        graphs.append(weakref.ref(model._graph))
    watcher.scan()
    assert [graph() is None for graph in graphs] == [True, True, True, False]


def test_swapping_under_load_fails_no_request_and_each_answer_names_its_version(
    make_client, root, monkeypatch
):
    monkeypatch.setattr(models, "SCAN_SECONDS", 0.02)
    install(root, "one")
    client, stop, seen = make_client(models_dir=root), threading.Event(), []
    expected = {
        name: client.post(PREDICT, params={"model": source}, json=GULLY).json()["outputs"]["volume_m3"]
        for name, source in SOURCES.items()
    }

    def call(route, body, **query):
        while not stop.is_set():
            reply = client.post(route, params={"model": "own", **query}, json=body)
            assert reply.status_code == 200, reply.text
            answer = reply.json() if route == PREDICT else reply.json()[0]
            outputs = answer.get("outputs", answer)
            seen.append((answer["model_version"].split(".")[0], outputs["volume_m3"]))

    with ThreadPoolExecutor(5) as threads:
        callers = [threads.submit(call, PREDICT, GULLY) for _ in range(4)]
        callers.append(threads.submit(call, BATCH, [GULLY], format="json"))
        try:
            for name in ["two", "one"] * 3:
                install(root, name)
                eventually(
                    lambda name=name: {v for v, _ in seen[-10:]} == {name} or any(c.done() for c in callers)
                )
        finally:
            stop.set()
    for caller in callers:
        caller.result()
    assert {name for name, _ in seen} == set(SOURCES)
    assert [volume for _, volume in seen] == pytest.approx([expected[name] for name, _ in seen])


def test_the_descriptions_the_api_page_and_the_metrics_follow(make_client, root, monkeypatch):
    monkeypatch.setattr(models, "SCAN_SECONDS", 0.02)
    client = make_client(models_dir=root)

    def offered():
        parameters = client.get("/openapi.json").json()["paths"][PREDICT]["post"]["parameters"]
        return next(each["schema"]["enum"] for each in parameters if each["name"] == "model")

    assert "own" not in offered()
    folder = install(root, "one")
    eventually(lambda: 'model="own",task="debris-flow-volume",version="one' in client.get("/metrics").text)
    assert "own" in offered()
    assert "own" in [model["name"] for model in client.get(f"/v1/tasks/{VOLUME}").json()["models"]]
    assert client.get(f"/v1/tasks/{VOLUME}/models/own/plot.svg").is_success
    assert client.get(f"/v1/console/cards/{VOLUME}/own").is_success
    assert "runout_broken_models 0.0" in client.get("/metrics").text
    (folder / "model.onnx").unlink()
    eventually(lambda: "runout_broken_models 1.0" in client.get("/metrics").text)


@pytest.mark.long
def test_respawned_workers_serve_the_last_good_version_of_a_damaged_folder(serve, root):
    install(root, "one")
    server = serve("--workers", "2", models_dir=root)
    eventually(lambda: server.log.count("startup complete") == 2)
    folder = install(root, "two")
    eventually(lambda: server.log.count("Serving version two") == 2)
    (folder / "model.onnx").write_bytes(b"half")
    eventually(lambda: server.log.count("keeps answering") == 2)

    pid = server.process.pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text():
            os.kill(int(child), signal.SIGKILL)
    eventually(lambda: server.log.count("startup complete") == 4)
    for _ in range(10):
        answer = httpx.post(f"{server.url}{PREDICT}?model=own", json=GULLY, timeout=60).json()
        assert answer["model_version"].startswith("two.")
    assert "runout_broken_models 1.0" in server.http.get("/metrics").text
    assert "Traceback" not in server.log
