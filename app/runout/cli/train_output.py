"""Runs a training in a terminal: shows its progress, installs the model, and prints a summary."""

import json
import time
from dataclasses import replace
from functools import cache

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from runout.core.catalog import Catalog
from runout.core.errors import InvalidInputError
from runout.core.learned.manifest import Comparison
from runout.core.learned.model import LearnedModel
from runout.core.measures import THIS_MODEL
from runout.core.model import Model
from runout.core.task import Task
from runout.hazards import BUNDLED_MODELS, all_tasks
from runout.learn.bundle import ModelFolder, install_model
from runout.learn.comparison import MethodSelection, TrainingPlan
from runout.learn.dataset import Dataset
from runout.learn.inspection import formula
from runout.learn.methods.dbn import Network
from runout.learn.report.card import interval_size, score_table
from runout.learn.report.page import REPORT_FILE, begin_sections, write_report
from runout.learn.train import Training, train
from runout.settings import load_settings

_LEFT_TO_THE_REPORT = ("bias_ln", "median_factor", "median_percent")


FROM_SCRATCH = "scratch"


def run_training(dataset: Dataset, plan: TrainingPlan, start_from: str | None = None) -> None:
    """Train against the task's bundled models, and put the result into the user's models folder."""
    task, models_dir = dataset.task, load_settings().models_dir
    bundled = bundled_models(task)
    plan = replace(plan, rivals=bundled, start=_starting_network(task, start_from))
    if start_from not in (None, FROM_SCRATCH, *(model.name for model in bundled)):
        caveat = (
            f"`dbn` continued from `{start_from}`. If that learned from these rows, the scores are too good."
        )
        plan = replace(plan, notes=[*plan.notes, caveat])
    with install_model(models_dir, task.name, plan.name, [model.name for model in bundled]) as slot:
        training = _with_progress(dataset, plan)
        sections = begin_sections(training)
        model = training.trained.write(slot.draft)
        (slot.draft / REPORT_FILE).write_text(write_report(task, model.manifest, sections), encoding="utf-8")
    _print_summary(training, model, slot)


@cache
def bundled_catalog() -> Catalog:
    """Return a catalog without the user's models, so that a broken one can be trained again."""
    return Catalog(all_tasks(), [BUNDLED_MODELS])


def bundled_models(task: Task) -> list[Model]:
    """Return the models that come with a task, its default first."""
    return sorted(bundled_catalog().models(task).values(), key=lambda model: model.name != task.default_model)


def _starting_network(task: Task, name: str | None) -> Network | None:
    """Return the named model's network, or else that of the task's bundled `dbn` if it has one."""
    if name == FROM_SCRATCH:
        return None
    for root in (BUNDLED_MODELS, load_settings().models_dir):
        if (folder := root / task.name / (name or "dbn")).is_dir():
            return Network.read(folder)
    if name:
        raise InvalidInputError(f'{task.name} has no trained model "{name}" to start from.')
    return None


def _with_progress(dataset: Dataset, plan: TrainingPlan) -> Training:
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


def _print_summary(training: Training, model: LearnedModel, slot: ModelFolder) -> None:
    """Print each head's scores, then the model's caveats and where it was saved."""
    # Names from the user's table are printed, so nothing is read as markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for selection in training.selections:
        _print_selection(console, selection)
    _print_outcome(console, model, slot)


def _print_selection(console: Console, selection: MethodSelection) -> None:
    head = selection.fitted.head
    console.print(f"\n{selection.title}: {head.method}", style="bold")
    console.print(
        f"{len(selection.fitted.data)} rows in {head.validation.groups} groups; {head.validation.scheme}."
    )
    for comparison in head.validation.comparisons:
        console.print(_scores(comparison))
    if size := interval_size(head):
        console.print(
            f"The 90% interval is {size} either way, and covered {head.validation.coverage:.0%} of the rows."
        )
    if "mep" in selection.methods and head.method != "mep":
        console.print(f"mep, not chosen, found: {formula(selection.methods['mep'], head.target)}")


def _scores(comparison: Comparison) -> Table:
    kept = {
        name: {measure: value for measure, value in scores.items() if measure not in _LEFT_TO_THE_REPORT}
        for name, scores in comparison.scores.items()
    }
    (_, *measures), rows = score_table(comparison.model_copy(update={"scores": kept}))
    columns = (Column(measure, justify="right", overflow="fold") for measure in measures)
    table = Table(
        Column(f"{comparison.title} ({comparison.rows})", overflow="fold"), *columns, box=box.SIMPLE_HEAD
    )
    for row in rows:
        table.add_row(*row, style="bold" if row[0] == THIS_MODEL else None)
    return table


def _print_outcome(console: Console, model: LearnedModel, slot: ModelFolder) -> None:
    if model.manifest.notes:
        console.print("\nBefore you rely on it", style="bold")
    for note in model.manifest.notes:
        console.print(f"- {note}")
    console.print(f"\nSaved {model.name}, version {model.manifest.version}, in {slot.folder}", style="bold")
    if slot.retired:
        console.print(f"The earlier version is kept in {slot.retired}")
    console.print(f"Report: {slot.folder / REPORT_FILE}")
    route = f"/v1/predict/{model.task.name}?model={model.name}"
    console.print(f"Within seconds, a running server answers with it at {route}")
    default = json.dumps({model.task.name: model.name})
    console.print(f"To make it the default: RUNOUT_DEFAULT_MODELS='{default}'")
