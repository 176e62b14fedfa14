"""Chooses the probability (the cut) at which to warn of a triggered event, and scores its warnings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from runout.core.fields import Array, Choice, Mask
from runout.core.learned.manifest import Comparison
from runout.core.measures import comparison, measure, warning_measures
from runout.core.target import Response, Target, Trigger
from runout.learn.dataset import Dataset
from runout.learn.validation import Estimator, HeldOut, TrainingSet, predict

# Events of one group share their errors, so a cut that catches just enough of the known ones falls short
# on new groups more often than not. It must catch enough in this share of reweightings of the groups.
CONFIDENCE = 0.95
_REWEIGHTINGS = 2000


class AsServed(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier read through its target's trigger, so that validation scores what the service gives."""

    def __init__(self, estimator: Estimator, target: Target) -> None:
        self.estimator = estimator
        self.target = target

    def fit(self, X: Array, y: Array, groups: NDArray[Any]) -> Self:
        self.estimator_, self.classes_ = TrainingSet(X, y, groups, 2).fit(self.estimator), np.arange(2)
        return self

    def predict_proba(self, X: Array) -> Array:
        assert self.target.trigger is not None
        column = self.target.column_of(self.target.trigger.feature)
        response = Response(
            self.target.trigger, X, column, lambda rows: predict(self.estimator_, rows, 2)[:, 1]
        )
        probability = response.probability()
        return np.column_stack([1 - probability, probability])


def cut_for(probabilities: Array, groups: NDArray[Any], catch: float, seed: int) -> float:
    """Return the highest cut that catches the share `catch` of these events, by a Bayesian bootstrap."""
    order = probabilities.argsort()
    names, group = np.unique(groups[order], return_inverse=True)
    weights = np.random.default_rng(seed).exponential(size=(_REWEIGHTINGS, len(names)))
    missable = [np.searchsorted(s := w[group].cumsum(), (1 - catch) * s[-1], side="right") for w in weights]
    return float(probabilities[order][np.quantile(missable, 1 - CONFIDENCE, method="lower")])


@dataclass(frozen=True)
class WarningRule:
    """Fits and scores a cut for each label of the choice named `part`. `parts` has each label's rows."""

    training_set: TrainingSet
    parts: Mapping[str, Mask]
    catch: float
    seed: int
    part: str

    @classmethod
    def of(cls, trigger: Trigger, data: Dataset, training_set: TrainingSet, seed: int) -> "WarningRule":
        """Build the rule that a trigger asks for, on the labels that the data holds."""
        choice = data.task.fields[trigger.by]
        assert isinstance(choice, Choice)
        parts = {label: rows for label in choice.labels if (rows := choice.rows(data.columns, label)).any()}
        return cls(training_set, parts, trigger.catch, seed, choice.name)

    def cuts(self, probability: Array) -> dict[str, float]:
        """Return each part's cut from held-out probabilities, which are NaN at rows that must stay unseen.

        A part with no event has no cut.
        """
        known = (self.training_set.values == 1) & ~np.isnan(probability)
        return {
            label: cut_for(probability[events], self.training_set.groups[events], self.catch, self.seed)
            for label, rows in self.parts.items()
            if (events := rows & known).any()
        }

    def warned(self, held_out: HeldOut) -> Mask:
        """Return which rows get a warning from the cut that their fold chose on its own training rows."""
        warned = np.zeros(len(self.training_set.values), dtype=np.bool_)
        for fold in held_out.folds:
            inner = np.full(len(warned), np.nan)
            inner[fold.train] = fold.inner[:, 1]
            for label, cut in self.cuts(inner).items():
                warned[fold.test] |= self.parts[label][fold.test] & (held_out.predicted[fold.test, 1] >= cut)
        return warned

    def calibration(self, predictions: Mapping[str, Array]) -> Iterator[Comparison]:
        """Yield each part's scores, with the mean probability beside the share of rows with an event."""
        for label, rows in self.parts.items():
            happened = self.training_set.values[rows]
            scores = {
                name: measure(happened, predicted[rows])
                | {"mean_probability": predicted[rows, 1].mean(), "event_share": happened.mean()}
                for name, predicted in predictions.items()
            }
            yield comparison(f"Calibration in `{label}`", int(rows.sum()), scores)

    def warnings(
        self, name: str, warned: Mask, baselines: Mapping[str, Array], served: Mapping[str, Array]
    ) -> Iterator[Comparison]:
        """Yield catches and false alarms, beside baselines that are cut with hindsight to catch as many.

        Each baseline is also scored on its `served` warnings, or if it has none, cut at even odds.
        """
        events = self.training_set.values == 1
        rules = {name: warned}
        for baseline, predicted in baselines.items():
            matched = [
                _catching(predicted[:, 1], events & rows, warned) & rows for rows in self.parts.values()
            ]
            rules[f"{baseline}, cut for the same catch in each {self.part}"] = np.any(matched, axis=0)
            rules[f"{baseline}, one cut for the same total catch"] = _catching(
                predicted[:, 1], events, warned
            )
            if baseline in served:
                rules[f"{baseline}, as it warns"] = served[baseline] == 1
            else:
                rules[f"{baseline}, cut at 0.5"] = predicted[:, 1] >= 0.5
        titled = {f"Warnings in `{label}`": rows for label, rows in self.parts.items()}
        for title, rows in ({"Warnings in all rows": np.ones_like(events)} | titled).items():
            if (events & rows).any():
                scores = {
                    rule: warning_measures(raised[rows], events[rows]) for rule, raised in rules.items()
                }
                yield comparison(title, int(rows.sum()), scores)


def _catching(probability: Array, events: Mask, warned: Mask) -> Mask:
    """Return the fewest warnings by `probability` that catch as many of `events` as `warned` does."""
    caught = int(np.sum(warned & events))
    return probability >= (np.sort(probability[events])[-caught] if caught else np.inf)
