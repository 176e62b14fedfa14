"""A model's version changes whenever its answers do, so that a record says which rules gave it."""

import pytest

from runout.core.catalog import Catalog
from runout.hazards import BUNDLED_MODELS, all_tasks
from tests.support import golden


@pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)
def test_each_version_of_each_model_gives_its_golden_answers(make_client, task):
    stored = golden.read(task)
    now = golden.updated(make_client(models_dir=golden.USERS_MODELS), task, stored)
    assert now == stored, "A model or its version is new. Run: python -m tests.support.golden"


def test_a_changed_answer_cannot_be_stored_under_its_old_version(client, catalog):
    task = catalog.task("wave-height")
    stored = golden.read(task)
    stored["models"]["vaw"]["answers"]["batch"][0][0] *= 1.001
    with pytest.raises(ValueError, match="raise its revision"):
        golden.updated(client, task, stored)


def test_a_version_changes_with_the_default_model_of_a_task_that_it_asks():
    def version(defaults):
        catalog = Catalog(all_tasks(), [BUNDLED_MODELS], defaults)
        return catalog.model(catalog.task("risk-grade-postfire")).version

    assert version({}) != version({"debris-flow-volume-postfire": "gartner"})
