"""What a new model must beat: the task's existing models, and a guess that ignores the inputs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from runout.core.arrays import Array, Columns
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.target import Target
from runout.learn.dataset import Dataset
from runout.learn.validation import cross_predict

CONSTANT = "constant guess"


def answers(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Array]:
    """Each model's amounts or class probabilities as the service would give them, NaN where it gives none."""
    return {name: _of_target(outputs, target) for name, outputs in _outputs(models, target, data).items()}


def served_classes(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Array]:
    """The class that each model serves for a target, or for an event its warning. Empty for an amount.

    It need not be the model's likeliest class: an index grades by its score, and a warning comes long
    before an event is likely.
    """
    column = data.task.verdict if target.trigger else target.name
    if not target.classes or column not in data.task.output_columns:
        return {}
    return {name: outputs[column] for name, outputs in _outputs(models, target, data).items()}


def _outputs(models: Iterable[Model], target: Target, data: Dataset) -> dict[str, Columns]:
    # A target that makes do without an optional input is compared with rivals that must too.
    siblings = (other for other in data.task.targets if other.name == target.name)
    unread = {
        feature.name for other in siblings for feature in other.features if feature not in target.features
    }
    withheld = [field.name for field in data.task.inputs if not field.required and field.name in unread]
    inputs = {name: values for name, values in data.columns.items() if name not in withheld}
    return {
        f"{model.name} ({model.evidence.replace('_', ' ')})": score(data.task, model, inputs).outputs
        for model in models
    }


def constant_guess(target: Target, data: Dataset, folds: int, seed: int) -> Array:
    """The typical measurement, or the classes' shares, of each fold's training rows."""
    plain, guesser = replace(target, per=None), DummyClassifier() if target.classes else DummyRegressor()
    guess = cross_predict(guesser, data.problem(plain), folds, seed)
    return plain.from_learned(guess, data.columns)


def _of_target(outputs: Columns, target: Target) -> Array:
    if not target.classes:
        return outputs[target.name]
    if (event := outputs.get(f"{target.name}_probability")) is not None:
        return np.column_stack([1 - event, event])
    return np.column_stack([outputs[f"probability_{label}"] for label in target.classes])
