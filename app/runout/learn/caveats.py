"""What the user of a newly trained head must know, in sentences for its card."""

from collections.abc import Iterator

import numpy as np

from runout.core.manifest import Head
from runout.learn.fitting import FEWEST_ROWS_TO_CALIBRATE, THIS_MODEL, FittedHead
from runout.learn.inspection import formula
from runout.learn.methods.common import varies
from runout.learn.study import AGAINST_PHYSICS

_LONGEST_FORMULA = 1000
_LEAST_COVERAGE = 0.8


def deciding_measure(head: Head) -> str:
    """The measure by which a head's methods are ranked; less is better."""
    return "brier" if head.target.classes else "rmse_ln" if head.target.log else "rmse"


def caveats(title: str, fitted: FittedHead) -> Iterator[str]:
    """Weak calibration, rivals that did better, gaps in the data, and the formula if there is one."""
    head = fitted.head
    yield from (f"{title}: {doubt}" for doubt in (*_of_interval(fitted), *_of_rivals(fitted)))
    fixed = np.array([feature.name for feature in head.target.features])[
        ~varies(fitted.data.features(head.target))
    ]
    if len(fixed):
        borrowed = fitted.data.task.default_model and not head.target.classes
        yield (
            f"{title}: every row has the same {', '.join(fixed)}, so other values are out of range."
            + (" A number's effect there is taken from the task's default model." if borrowed else "")
        )
    if unseen := [label for code, label in enumerate(head.target.classes) if code not in fitted.observed]:
        yield f"{title}: no row is {' or '.join(unseen)}, so these rows say nothing about such cases."
    if (text := formula(fitted.estimator, head.target)) and len(text) <= _LONGEST_FORMULA:
        yield f"{title}: inside the fitted range, `{text}`."


def _of_interval(fitted: FittedHead) -> Iterator[str]:
    head, validation = fitted.head, fitted.head.validation
    if head.target.classes:
        return
    if validation.coverage is None:
        yield (
            f"{len(fitted.data)} rows are too few to calibrate an interval, so its bounds will be null. "
            f"At least {FEWEST_ROWS_TO_CALIBRATE} are needed."
        )
    elif validation.coverage < _LEAST_COVERAGE:
        yield f"its 90% intervals covered only {validation.coverage:.0%} of held-out rows."
    elif validation.groups < FEWEST_ROWS_TO_CALIBRATE:
        yield (
            f"its intervals rest on only {validation.groups} groups. They allow for that, "
            "but a new group may still fall outside them more often than stated."
        )


def _of_rivals(fitted: FittedHead) -> Iterator[str]:
    measure = deciding_measure(fitted.head)
    better = [
        name
        for comparison in fitted.head.validation.comparisons
        for name, scores in comparison.scores.items()
        if name not in fitted.held_out.by_candidate
        and AGAINST_PHYSICS not in name
        and scores.get(measure, np.inf) < comparison.scores.get(THIS_MODEL, {}).get(measure, -np.inf)
    ]
    if better:
        yield f"{' and '.join(dict.fromkeys(better))} did better than this model on your rows."
