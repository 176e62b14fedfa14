"""Scores each model version on the observations that are paired with its answers, as training would."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from runout.core.catalog import Catalog
from runout.core.fields import Array, Category, Columns, Mask, Quantity
from runout.core.learned.manifest import EARLIER_VERSIONS, MANIFEST_FILE, Head, Manifest
from runout.core.learned.model import LearnedModel
from runout.core.measures import THIS_MODEL, measure, predictions_of, served_output, warning_measures
from runout.core.target import Target
from runout.core.task import Task
from runout.sites.agreement import as_columns
from runout.sites.index import declared_task
from runout.sites.indexer import Indexer
from runout.sites.observations import counted
from runout.sites.pairing import Observation
from runout.store.record import Period

Row = dict[str, Any]

# A sound model is flagged at one look in a hundred. One in twenty would be too often for a daily check.
SIGNIFICANCE = 0.01
# Wide bounds can cover a model that is always far off. A smaller bias would flag nearly any model in the end.
GROSS_FACTOR = 2

_OF_AMOUNTS = ("rmse_ln", "bias_ln", "median_factor", "median_percent", "mape_percent", "rmse", "r2")
_OF_CLASSES = ("brier", "accuracy")
_OF_EVENTS = ("auc", "catch")
_COUNTS_OF_EVENTS = ("hits", "misses", "false_alarms", "correct_negatives")


def _learning_task(task: Task) -> Task:
    """Return the task whose models answer this one."""
    return (task.delegation and declared_task(task.delegation.delegate)) or task


def measured_targets(task: Task) -> list[Target]:
    """Return a target for each column that can be observed: those that the task's models learn."""
    return list({target.name: target for target in _learning_task(task).targets}.values())


@dataclass(frozen=True)
class Observed:
    """A task's observations as columns, which are NaN where a value is missing.

    Attributes:
        inputs: Those that an observation reported, and otherwise those of its answer.
        outputs: Its answer's outputs, with their `level`, and whether it is a `hindcast`.
        sites: Each row's site, or None.
        days: The day of each observation, in UTC.
        models: The name and version of the model that gave each answer, or None if there is no answer.
    """

    measured: Columns
    inputs: Columns
    outputs: Columns
    sites: list[str | None]
    days: list[date]
    models: list[tuple[str, str] | None]


async def read_observed(indexer: Indexer, task: Task, period: Period, site_id: str | None = None) -> Observed:
    """Read the observations that count. A measurement that two of them share is left in the first only."""
    targets = measured_targets(task)
    fields = [
        Category(t.name, t.classes, "") if t.classes else Quantity(t.name, "", "", interval=False)
        for t in targets
    ]
    seen: set[tuple[object, ...]] = set()

    def convert(page: Sequence[Observation]) -> Observed:
        measured = as_columns(fields, [each.reported for each in page])
        for place, each in enumerate(page):
            if each.site_id and each.precision != "upload":
                for name in measured.keys() & each.reported.keys():
                    if (key := (each.site_id, each.observed_at, name, each.reported[name])) in seen:
                        measured[name][place] = np.nan
                    seen.add(key)
        answers = [each.answer or {} for each in page]
        outputs = as_columns(task.outputs, answers)
        outputs["level"] = np.array([answer.get("level") for answer in answers], dtype=np.float64)
        outputs["hindcast"] = np.array([each.is_hindcast for each in page], dtype=np.float64)
        return Observed(
            measured,
            as_columns(task.inputs, [(each.answer or {}) | each.reported for each in page]),
            outputs,
            [each.site_id for each in page],
            [each.observed_at.date() for each in page],
            [(answer["model"], answer["model_version"]) if answer else None for answer in answers],
        )

    pages = [
        await asyncio.to_thread(convert, page)
        async for page in counted(indexer, task, period, site_id=site_id)
    ]
    pages = pages or [await asyncio.to_thread(convert, [])]
    return Observed(
        _joined([page.measured for page in pages]),
        _joined([page.inputs for page in pages]),
        _joined([page.outputs for page in pages]),
        [site for page in pages for site in page.sites],
        [day for page in pages for day in page.days],
        [model for page in pages for model in page.models],
    )


def _joined(pages: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([page[name] for page in pages]) for name in pages[0]}


def skill_columns(task: Task) -> list[str]:
    """Return the columns of `skill_rows`, in order. They include only the measures that suit the task."""
    targets = measured_targets(task)
    warns = any(target.trigger for target in targets)
    measures = [
        *(_OF_AMOUNTS if any(not target.classes for target in targets) else ()),
        *(_OF_CLASSES if any(target.classes for target in targets) else ()),
        *(_OF_EVENTS if warns else ()),
    ]
    return [
        *("model", "model_version", "output", "default", "observations", "sites", "hindcasts"),
        *("flagged", "warning", "level", "bounded", "coverage", "bias", *measures),
        *(_COUNTS_OF_EVENTS if warns else ()),
        *("card_scope", "card_rows", "card_coverage", *(f"card_{name}" for name in measures)),
    ]


def skill_rows(catalog: Catalog, models_dir: Path, task: Task, observed: Observed) -> Iterator[Row]:
    """Yield the scores of each model version on each measured column, the one that was paired last first."""
    places = defaultdict(list)
    for place, model in reversed(list(enumerate(observed.models))):
        if model:
            places[model].append(place)
    names, default = skill_columns(task), catalog.models(task).get(catalog.default_name(task) or "")
    for (name, version), own in places.items():
        manifest = _manifest(catalog, models_dir, _learning_task(task), name, version)
        for target in measured_targets(task):
            prediction = observed.outputs[served_output(task, target) or target.name]
            rows = np.array(own)[~np.isnan(observed.measured[target.name][own] + prediction[own])]
            if not len(rows):
                continue
            outputs = {key: column[rows] for key, column in observed.outputs.items()}
            row: Row = {
                "model": name,
                "model_version": version,
                "output": target.name,
                "default": bool(default and (default.name, default.version) == (name, version)),
                "observations": len(rows),
                "sites": len({observed.sites[place] for place in rows}),
                "hindcasts": int(outputs["hindcast"].sum()),
            }
            score = _score_classes if target.classes else _score_amounts
            row |= score(task, target, observed.measured[target.name][rows], outputs)
            row["flagged"] = bool(row.get("warning"))
            if manifest:
                row |= _card(
                    task, manifest, target, {key: column[rows] for key, column in observed.inputs.items()}
                )
            yield {key: row.get(key) for key in names}


def _falls_short(successes: Mask, promised: float) -> bool:
    """Return whether so few successes are unlikely by chance, by a one-sided binomial test."""
    from scipy.special import bdtr

    return bool(bdtr(successes.sum(), len(successes), promised) < SIGNIFICANCE)


def _score_amounts(task: Task, target: Target, measured: Array, outputs: Columns) -> Row:
    predicted, low, high = (outputs[target.name + end] for end in ("", "_low", "_high"))
    row: Row = measure(measured, predicted)
    # One zero must not leave the rest without the measures that need a logarithm.
    if (positive := (measured > 0) & (predicted > 0)).any():
        row = measure(measured[positive], predicted[positive]) | row
    bounded, warnings = ~np.isnan(low + high), []
    row |= {"bias": row.get("bias_ln"), "bounded": int(bounded.sum())}
    if bounded.any():
        covered = ((low <= measured) & (measured <= high))[bounded]
        # Where levels differ, the test at their mean errs towards no flag (Hoeffding 1956).
        level = round(float(outputs["level"][bounded].mean()), 6)
        row |= {"coverage": float(covered.mean()), "level": level}
        if _falls_short(covered, level):
            above, below = np.sum(measured > high), np.sum(measured < low)
            warnings.append(
                f"Only {covered.sum()} of {len(covered)} measurements lie within the {100 * level:.3g}% "
                f"bounds, too few to be chance: {above} lie above them and {below} below."
            )
    for side, far in (
        ("high", predicted > GROSS_FACTOR * measured),
        ("low", measured > GROSS_FACTOR * predicted),
    ):
        if _falls_short(~far, 0.5):
            warnings.append(
                f"{far.sum()} of {len(far)} predictions are too {side} by over a factor of {GROSS_FACTOR}, "
                "too many to be chance."
            )
    return row | {"warning": " ".join(warnings) or None}


def _score_classes(task: Task, target: Target, measured: Array, outputs: Columns) -> Row:
    probabilities, served = predictions_of(task, target, outputs), outputs[str(served_output(task, target))]
    if not target.trigger:
        # A model may grade without giving probabilities.
        scores = measure(measured, probabilities, served)
        return {"bias": float(np.mean(served - measured))} | {
            k: v for k, v in scores.items() if not np.isnan(v)
        }
    events, warned = measured == 1, served == 1
    row: Row = measure(measured, probabilities) | warning_measures(warned, events)
    outcomes = (warned & events, ~warned & events, warned & ~events, ~warned & ~events)
    row |= {name: int(rows.sum()) for name, rows in zip(_COUNTS_OF_EVENTS, outcomes, strict=True)}
    row["bias"] = float(np.mean(probabilities[:, 1] - measured))
    if events.any() and _falls_short(warned[events], target.trigger.catch):
        row["warning"] = (
            f"Only {row['hits']} of {events.sum()} events had a warning, too few to be chance "
            f"if warnings catch {target.trigger.catch:.0%}."
        )
    return row


def _manifest(catalog: Catalog, models_dir: Path, task: Task, name: str, version: str) -> Manifest | None:
    """Return the manifest of a trained model's version, whether it is served or has been replaced."""
    model = catalog.models(task).get(name)
    if isinstance(model, LearnedModel) and version.startswith(f"{model.manifest.version}."):
        return model.manifest
    with suppress(OSError, ValidationError):
        folder = models_dir / task.name / EARLIER_VERSIONS / name / version.partition(".")[0]
        return Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
    return None


def _card(task: Task, manifest: Manifest, target: Target, inputs: Columns) -> Row:
    """Return the card's held-out figures for the head that suits the most of these rows."""
    unclaimed = np.ones(len(next(iter(inputs.values()))), dtype=np.bool_)
    claims: list[tuple[int, Head, list[str]]] = []
    for head in (head for head in manifest.heads if head.target.name == target.name):
        read = (feature.name for feature in head.target.features if feature.name in task.fields)
        optional = [name for name in read if not task.fields[name].required]
        suited = unclaimed & task.chose(head.target.when, inputs)
        for name in optional:
            suited &= ~np.isnan(inputs[name])
        claims.append((int(suited.sum()), head, optional))
        unclaimed &= ~suited
    if not (claims := [claim for claim in claims if claim[0] and claim[1].validation.comparisons]):
        return {}
    _, head, optional = max(claims, key=lambda claim: claim[0])
    overall, scores = head.validation.comparisons[0], dict[str, float]()
    # The first table that gives a measure is that of all rows.
    for comparison in reversed(head.validation.comparisons):
        if comparison.rows == overall.rows:
            scores |= comparison.scores.get(THIS_MODEL, {})
    scope = [
        *(f"{name} {label}" for name, label in head.target.when.items()),
        *(f"with {n}" for n in optional[:3]),
    ]
    return {f"card_{name}": score for name, score in scores.items()} | {
        "card_scope": ", ".join(scope) or "all cases",
        "card_rows": overall.rows,
        "card_coverage": head.validation.coverage,
    }
