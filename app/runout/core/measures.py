"""The measures by which predictions are compared with measurements, in training and in service."""

from collections.abc import Mapping

import numpy as np

from runout.core.errors import rounded
from runout.core.fields import Array, Category, Columns, Mask, Quantity
from runout.core.learned.manifest import Comparison
from runout.core.target import Target
from runout.core.task import Task

# The name under which a comparison lists the model that it belongs to.
THIS_MODEL = "this model"

LABELS = {
    "rmse_ln": "RMSE of ln",
    "bias_ln": "Bias of ln",
    "median_factor": "Median error (factor)",
    "median_percent": "Median error (%)",
    "mape_percent": "MAPE (%)",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "nse": "NSE",
    "correlation": "R",
    "rrmse": "RRMSE",
    "performance_index": "Performance index",
    "coverage_percent": "Inside the 90% interval (%)",
    "brier": "Brier",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "mean_probability": "Mean probability",
    "event_share": "Observed share",
    "catch": "Share caught",
    "missed": "Missed",
    "false_alarms": "False alarms",
}


def measure(observed: Array, predicted: Array, served: Array | None = None) -> dict[str, float]:
    """Score amounts in their own unit, or class codes against a matrix of probabilities.

    Accuracy is that of the `served` classes, or of the likeliest if none are given.
    A measure that these values leave undefined, such as the logarithm of a zero, is left out.
    """
    if predicted.ndim == 1:
        return _of_amounts(observed, predicted)
    return _of_classes(observed, predicted, predicted.argmax(axis=1) if served is None else served)


def warning_measures(warned: Mask, events: Mask) -> dict[str, float]:
    """Return the share of events that were warned of, if there were any, and the counts of both mistakes."""
    catch = {"catch": float(warned[events].mean())} if events.any() else {}
    return catch | {
        "missed": float(np.sum(events & ~warned)),
        "false_alarms": float(np.sum(warned & ~events)),
    }


def predicting_outputs(task: Task, target: Target) -> tuple[str, ...]:
    """Return the outputs that predict a target: its amount, its event's probability, or each class's."""
    if not target.classes:
        return (target.name,)
    if target.trigger:
        # A task that warns of an event gives one probability, which is the event's.
        [event] = (o.name for o in task.outputs if isinstance(o, Quantity) and o.is_probability)
        return (event,)
    [names] = (o.probabilities for o in task.outputs if isinstance(o, Category) and o.name == target.name)
    return names


def predictions_of(task: Task, target: Target, outputs: Columns) -> Array:
    """Return a target's amounts, or its matrix of class probabilities, from a task's outputs."""
    columns = [outputs[name] for name in predicting_outputs(task, target)]
    if target.trigger:
        return np.column_stack([1 - columns[0], columns[0]])
    return np.column_stack(columns) if target.classes else columns[0]


def served_output(task: Task, target: Target) -> str | None:
    """Return the output that holds a target's served class or, for an event, its warning."""
    name = task.verdict if target.trigger else target.name
    return name if target.classes and name in task.output_columns else None


def as_stored(number: float) -> float:
    """Round to five digits, so that a manifest and its version do not depend on a sum's last bits."""
    return rounded(number, 5)


def comparison(title: str, rows: int, scores: Mapping[str, Mapping[str, float]]) -> Comparison:
    """Return several models' scores on the same rows, rounded as a manifest keeps them."""
    stored = {name: {key: as_stored(score) for key, score in own.items()} for name, own in scores.items()}
    return Comparison(title=title, rows=rows, scores=stored)


def papers_measures(observed: Array, predicted: Array) -> dict[str, float]:
    """Return the further measures of amounts that the papers print. R2, as usually defined, is the NSE."""
    scores: dict[str, float] = {"mae": float(np.mean(np.abs(predicted - observed)))}
    scores["r2"] = scores["nse"] = _r2(observed, predicted)
    scores["rrmse"] = np.sqrt(np.mean((predicted - observed) ** 2)) / np.mean(observed)
    if np.ptp(predicted) > 0:
        scores["correlation"] = correlation = np.corrcoef(observed, predicted)[0, 1]
        if correlation > -1:
            scores["performance_index"] = scores["rrmse"] / (1 + correlation)
    return {name: float(score) for name, score in scores.items()}


def _of_amounts(observed: Array, predicted: Array) -> dict[str, float]:
    scores = {}
    if (observed > 0).all():
        if (predicted > 0).all():
            error = np.log(predicted / observed)
            scores["rmse_ln"] = np.sqrt(np.mean(error**2))
            scores["bias_ln"] = np.mean(error)
            scores["median_factor"] = np.exp(np.median(np.abs(error)))
        scores["median_percent"] = 100 * np.median(np.abs(predicted / observed - 1))
        scores["mape_percent"] = 100 * np.mean(np.abs(predicted / observed - 1))
    scores["rmse"] = np.sqrt(np.mean((predicted - observed) ** 2))
    if np.ptp(observed) > 0:
        scores["r2"] = _r2(observed, predicted)
    return {name: float(score) for name, score in scores.items()}


def _of_classes(observed: Array, probabilities: Array, served: Array) -> dict[str, float]:
    classes = probabilities.shape[1]
    # Halved, so that with two classes it is the usual Brier score of the event.
    scores = {
        "brier": np.mean(np.sum((probabilities - np.eye(classes)[observed.astype(int)]) ** 2, axis=1)) / 2
    }
    if classes == 2 and np.ptp(observed) > 0:
        scores["auc"] = _auc(observed == 1, probabilities[:, 1])
    scores["accuracy"] = np.mean(served == observed)
    return {name: float(score) for name, score in scores.items()}


def _r2(observed: Array, predicted: Array) -> float:
    """Return the share of the measurements' variance that the predictions explain. They must vary."""
    return float(1 - np.mean((predicted - observed) ** 2) / np.var(observed))


def _auc(events: Mask, probability: Array) -> float:
    """Return the chance that an event has a higher probability than a non-event. A tie counts half."""
    others = np.sort(probability[~events])
    below, up_to = (np.searchsorted(others, probability[events], side) for side in ("left", "right"))
    return float(np.mean(below + up_to) / (2 * len(others)))
