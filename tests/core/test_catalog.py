import shutil

import pytest

from runout.core.catalog import Catalog
from runout.core.errors import ModelError
from runout.hazards import BUNDLED_MODELS, all_tasks


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        BUNDLED_MODELS / "debris-flow-volume/surveys", tmp_path / "debris-flow-volume/surveys"
    )


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            lambda f: (f / "model.onnx").write_bytes((f / "model.onnx").read_bytes() + b"\0"),
            "does not match the hash",
        ),
        (lambda f: (f / "model.onnx").unlink(), "Cannot read .*model.onnx"),
        (lambda f: (f / "manifest.json").write_text("{"), "manifest.json is not valid"),
        (lambda f: f.rename(f.with_name("renamed")), "belongs in debris-flow-volume/surveys"),
        (lambda f: f.parent.rename(f.parent.with_name("volume")), "not a task"),
    ],
)
def test_a_broken_model_is_named_and_never_skipped(folder, tmp_path, damage, words):
    damage(folder)
    with pytest.raises(ModelError, match=words):
        Catalog(all_tasks(), [tmp_path])


def test_a_users_model_cannot_hide_a_bundled_one(folder, tmp_path):
    with pytest.raises(ModelError, match="name of another model"):
        Catalog(all_tasks(), [BUNDLED_MODELS, tmp_path])


def test_a_setting_changes_the_default_to_a_model_that_exists():
    catalog = Catalog(all_tasks(), [], {"debris-flow-volume": "beichuan-power"})
    assert catalog.model(catalog.task("debris-flow-volume")).name == "beichuan-power"
    with pytest.raises(ModelError, match="no such model"):
        Catalog(all_tasks(), [], {"debris-flow-volume": "absent"})


def test_a_changed_model_stops_the_server_with_one_message(folder, tmp_path, serve):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"surveys"', '"mine"'))
    (folder / "model.onnx").write_bytes(b"changed")
    folder.rename(folder.with_name("mine"))
    server = serve(models_dir=tmp_path, wait=False)
    assert server.process.wait(60) == 1
    assert "mine/model.onnx does not match the hash" in server.log
    assert "Traceback" not in server.log
