"""Runs a training in a terminal, from its rivals and its progress to the model's folder."""

import time
from dataclasses import replace
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from runout.cli.training_summary import print_summary
from runout.core.catalog import Catalog
from runout.core.errors import InvalidInputError
from runout.core.model import Model
from runout.core.task import Task
from runout.hazards import all_tasks
from runout.learn.dataset import Dataset
from runout.learn.methods.dbn import Network
from runout.learn.report.page import REPORT_FILE, write_report
from runout.learn.shelf import shelve
from runout.learn.study import Plan
from runout.learn.training import Training, train
from runout.service.catalog import BUNDLED_MODELS
from runout.settings import load_settings

FROM_SCRATCH = "scratch"


def run_training(dataset: Dataset, plan: Plan, start_from: str | None = None) -> None:
    """Train against the task's bundled models, and put the result into the user's models folder."""
    task, models_dir = dataset.task, load_settings().models_dir
    bundled = bundled_models(task)
    plan = replace(plan, rivals=bundled, start=_starting_network(task, start_from))
    if start_from not in (None, FROM_SCRATCH, *(model.name for model in bundled)):
        doubt = (
            f"`dbn` continued from `{start_from}`. If that learned from these rows, the scores are too good."
        )
        plan = replace(plan, notes=[*plan.notes, doubt])
    with shelve(models_dir, task.name, plan.name, [model.name for model in bundled]) as slot:
        training = _with_progress(dataset, plan)
        model = training.trained.write(slot.draft)
        (slot.draft / REPORT_FILE).write_text(write_report(training, model.manifest), encoding="utf-8")
    print_summary(training, model, slot)


@cache
def bundled_catalog() -> Catalog:
    """Without the user's models, so that a broken one can be trained again."""
    return Catalog(all_tasks(), [BUNDLED_MODELS])


def bundled_models(task: Task) -> list[Model]:
    """The models that come with a task, its default first."""
    return sorted(bundled_catalog().models(task).values(), key=lambda model: model.name != task.default_model)


def _starting_network(task: Task, name: str | None) -> Network | None:
    """The named model's network, or else the task's bundled `dbn` if it has one."""
    if name == FROM_SCRATCH:
        return None
    for root in (BUNDLED_MODELS, load_settings().models_dir):
        if (folder := root / task.name / (name or "dbn")).is_dir():
            return Network.read(folder)
    if name:
        raise InvalidInputError(f'{task.name} has no trained model "{name}" to start from.')
    return None


def _with_progress(dataset: Dataset, plan: Plan) -> Training:
    console, began = Console(stderr=True, markup=False, highlight=False, soft_wrap=True), time.monotonic()
    if not console.is_terminal:
        return train(
            dataset,
            plan,
            lambda title, done: console.print(f"{done:4.0%} {time.monotonic() - began:4.0f} s  {title}"),
        )
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        job = bar.add_task("Checking the table", total=1)
        return train(dataset, plan, lambda title, done: bar.update(job, description=title, completed=done))
