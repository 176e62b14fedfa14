"""The paper's learning curve: the error on unseen blocks, after training on 10 to 100 impacts."""

import numpy as np
from sklearn.dummy import DummyRegressor

from runout.core.manifest import Comparison
from runout.core.target import Target
from runout.hazards.rockfall.learners import site_methods
from runout.learn.baselines import CONSTANT
from runout.learn.dataset import Dataset
from runout.learn.measures import measure
from runout.learn.validation import predict

SIZES = range(10, 101, 10)
_FOLDS = 5


def learning_curve(target: Target, data: Dataset, seed: int) -> list[Comparison]:
    """A table with a row a size and a column a method, unless a fold has under ten impacts to learn from."""
    problem = data.problem(target)
    random = np.random.default_rng(seed)
    splits = [(random.permutation(train), test) for train, test in problem.splits(_FOLDS, seed)]
    scores: dict[str, dict[str, float]] = {}
    for size in (size for size in SIZES if all(size <= len(train) for train, _ in splits)):
        row = scores[f"{size} impacts"] = {}
        for name, method in (site_methods() | {CONSTANT: DummyRegressor()}).items():
            learned = problem.blank()
            for train, test in splits:
                learned[test] = predict(problem.take(train[:size]).fit(method), problem.features[test])
            error = measure(data.measured[target.name], target.from_learned(learned, data.columns))
            row[name] = round(error["median_percent"], 1)
    title = "Learning curve: median error in percent by the size of the training set, on held-out blocks"
    return [Comparison(title=title, rows=len(data), scores=scores)] if scores else []
