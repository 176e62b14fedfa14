"""Prints what came of a training."""

import json

from rich import box
from rich.console import Console
from rich.table import Column, Table

from runout.core.learned import LearnedModel
from runout.core.manifest import Comparison
from runout.learn.card import interval_size, score_table
from runout.learn.fitting import THIS_MODEL
from runout.learn.inspection import formula
from runout.learn.report.page import REPORT_FILE
from runout.learn.shelf import Slot
from runout.learn.study import Study
from runout.learn.training import Training

_LEFT_TO_THE_REPORT = ("bias_ln", "median_factor", "median_percent")


def print_summary(training: Training, model: LearnedModel, slot: Slot) -> None:
    """Each head's scores, then what to know of the model and where it is."""
    # Names from the user's table are printed, so nothing is read as markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for study in training.studies:
        _print_study(console, study)
    _print_outcome(console, model, slot)


def _print_study(console: Console, study: Study) -> None:
    head = study.fitted.head
    console.print(f"\n{study.title}: {head.method}", style="bold")
    console.print(
        f"{len(study.fitted.data)} rows in {head.validation.groups} groups; {head.validation.scheme}."
    )
    for comparison in head.validation.comparisons:
        console.print(_scores(comparison))
    if size := interval_size(head):
        console.print(
            f"The 90% interval is {size} either way, and covered {head.validation.coverage:.0%} of the rows."
        )
    if "mep" in study.methods and head.method != "mep":
        console.print(f"mep, not chosen, found: {formula(study.methods['mep'], head.target)}")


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


def _print_outcome(console: Console, model: LearnedModel, slot: Slot) -> None:
    if model.manifest.notes:
        console.print("\nBefore you rely on it", style="bold")
    for note in model.manifest.notes:
        console.print(f"- {note}")
    console.print(f"\nSaved {model.name}, version {model.manifest.version}, in {slot.folder}", style="bold")
    if slot.retired:
        console.print(f"The earlier version is kept in {slot.retired}")
    console.print(f"Report: {slot.folder / REPORT_FILE}")
    console.print(f"Restart the server, and it answers at /v1/predict/{model.task.name}?model={model.name}")
    default = json.dumps({model.task.name: model.name})
    console.print(f"To make it the default: RUNOUT_DEFAULT_MODELS='{default}'")
