"""Looks inside a fitted head: its formula, what its inputs are worth, and whether more rows would help."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from runout.core.arrays import Array
from runout.core.target import Target
from runout.learn.methods.line import Line
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.methods.units import InNaturalUnits
from runout.learn.validation import Estimator, Problem, predict

_SHARES_OF_ROWS = (0.25, 0.5, 1.0)
_SHUFFLED_ROWS = 200


def layers(fitted: Estimator) -> Iterator[Estimator]:
    """A fitted estimator and those that it wraps, outermost first."""
    yield fitted
    for name in ("trend_", "correction_", "estimator_"):
        # A forest's `estimator_` is only the pattern for its trees.
        if hasattr(inner := getattr(fitted, name, None), "n_features_in_"):
            yield from layers(inner)


def inner_attribute(fitted: Estimator, attribute: str) -> Any:
    """An attribute of whichever layer has it, or None."""
    return next((getattr(layer, attribute) for layer in layers(fitted) if hasattr(layer, attribute)), None)


def formula(fitted: Estimator, target: Target) -> str | None:
    """The whole model inside its fitted range, or None unless it is made of lines and expressions."""
    names = [f"ln({feature.name})" if feature.log else feature.name for feature in target.features]
    terms, log = [], target.log
    for layer in layers(fitted):
        if isinstance(layer, InNaturalUnits):
            names, log = [feature.name for feature in target.features], log and not layer.log_target
        elif isinstance(layer, Line | MultiExpressionRegressor):
            terms.append(layer.formula(names))
        elif len(list(layers(layer))) == 1:
            return None
    subject = f"{target.name} / {target.per}" if target.per else target.name
    return f"{f'ln({subject})' if log else subject} = {' + '.join(terms).replace('+ -', '- ')}"


@dataclass(frozen=True)
class Probe:
    """A method's held-out behaviour. A loss is the mean squared error on the learned scale.

    Attributes:
        importance: For each feature, how much the loss grows, as a share, when its values are shuffled.
        rows: Sizes of the training set.
        losses: The loss at each of those sizes.
    """

    importance: Array
    rows: Array
    losses: Array


def probe(estimator: Estimator, problem: Problem, folds: int, seed: int) -> Probe:
    """Refit the estimator on parts of each fold, and shuffle each feature in the rows that it held out."""
    random, splits = np.random.default_rng(seed), problem.splits(folds, seed)
    rows, losses = np.zeros((2, len(_SHARES_OF_ROWS)))
    shuffled = np.zeros(problem.features.shape[1])
    for train, test in splits:
        unseen, weight = problem.take(test), len(test) / len(problem.values)
        # Whole groups join in turn, as they would in a longer campaign.
        names, codes = np.unique(problem.groups[train], return_inverse=True)
        order = train[np.argsort(random.permutation(len(names))[codes], kind="stable")]
        for step, share in enumerate(_SHARES_OF_ROWS):
            known = order[: max(round(share * len(order)), 2)]
            fitted = problem.take(known).fit(estimator)
            rows[step] += len(known) / len(splits)
            losses[step] += weight * unseen.loss(predict(fitted, unseen.features, problem.classes))
        repeated = problem.take(np.tile(test, -(-_SHUFFLED_ROWS // len(test))))
        variants = np.tile(repeated.features, (len(shuffled), 1, 1))
        for feature, variant in enumerate(variants):
            variant[:, feature] = random.choice(problem.features[:, feature], len(variant))
        predicted = predict(fitted, np.vstack(list(variants)), problem.classes)
        shuffled += weight * np.array([repeated.loss(part) for part in np.split(predicted, len(shuffled))])
    return Probe(shuffled / max(losses[-1], 1e-12) - 1, rows, losses)
