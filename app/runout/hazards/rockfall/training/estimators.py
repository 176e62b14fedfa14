"""The paper's forest, a rival that suits many noisy features, and the learning curve that compares them."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV

from runout.core.fields import Array
from runout.core.learned.manifest import Comparison
from runout.core.measures import measure
from runout.core.target import Target
from runout.learn.comparison import CONSTANT
from runout.learn.dataset import Dataset
from runout.learn.methods.common import Groups, Regressor, Scaling
from runout.learn.methods.line import Line
from runout.learn.methods.wrappers import TrendExtended
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import Estimator, predict

PAPER_FOREST, BROAD_KERNEL = "paper-forest", "broad-kernel"
_MOST_CENTRES = 400
# Times the number of features. Two typical rows then have a kernel of 0.67: a line, gently bent.
_SHARPNESS = 0.2

SIZES = range(10, 101, 10)
_CURVE_FOLDS = 5


class PaperForest(Regressor):
    """A random forest on kilograms or m/s, not their logarithms, trying the root of the features at a split.

    The paper grows 1000 trees. A hundred already average away 99% of the variance between trees.
    """

    def __init__(self, trees: int = 100, random_state: int = 0) -> None:
        self.trees = trees
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        forest = RandomForestRegressor(self.trees, max_features="sqrt", random_state=self.random_state)
        self.forest_ = forest.fit(X, np.exp(y))

    def _predict(self, X: Array) -> Array:
        return np.asarray(np.log(self.forest_.predict(X)))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.op("Log", graph.estimator(self.forest_, features))


class BroadKernel(Regressor):
    """Ridge regression with a broad Gaussian kernel, centred on a sample of the rows (Nystrom's method)."""

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.scaling_, self.gamma_ = Scaling.standard(X), _SHARPNESS / X.shape[1]
        self.centres_ = np.random.default_rng(0).permutation(self.scaling_(X))[:_MOST_CENTRES]
        strengths, directions = np.linalg.eigh(self._kernel(self.centres_))
        whitening = directions / np.sqrt(np.maximum(strengths, 1e-9))
        ridge = RidgeCV(np.logspace(-3, 1, 9)).fit(self._kernel(self.scaling_(X)) @ whitening, y)
        self.weights_, self.intercept_ = whitening @ ridge.coef_, float(ridge.intercept_)

    def _kernel(self, scaled: Array) -> Array:
        return np.asarray(np.exp(-self.gamma_ * cdist(scaled, self.centres_, "sqeuclidean")))

    def _predict(self, X: Array) -> Array:
        return np.asarray(self._kernel(self.scaling_(X)) @ self.weights_ + self.intercept_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        scaled = self.scaling_.to_graph(graph, features)
        summed = graph.gaussian_sum(scaled, self.centres_, self.gamma_, self.weights_[:, None])
        return graph.op("Add", summed, self.intercept_)


def site_methods() -> dict[str, Estimator]:
    """Return the further methods that compete for a site's model. Beyond the data, both follow a line."""
    return {
        PAPER_FOREST: TrendExtended(PaperForest(), Line()),
        BROAD_KERNEL: TrendExtended(BroadKernel(), Line()),
    }


def learning_curve(target: Target, data: Dataset, seed: int) -> list[Comparison]:
    """Score each method on unseen blocks, after training on 10 to 100 impacts.

    The table has a row for each size and a column for each method. There is none if a fold has fewer than ten
    impacts to learn from.
    """
    training_set = data.training_set(target)
    random = np.random.default_rng(seed)
    splits = [(random.permutation(train), test) for train, test in training_set.splits(_CURVE_FOLDS, seed)]
    scores: dict[str, dict[str, float]] = {}
    for size in (size for size in SIZES if all(size <= len(train) for train, _ in splits)):
        row = scores[f"{size} impacts"] = {}
        for name, method in (site_methods() | {CONSTANT: DummyRegressor()}).items():
            learned = training_set.blank()
            for train, test in splits:
                learned[test] = predict(
                    training_set.take(train[:size]).fit(method), training_set.features[test]
                )
            error = measure(data.measured[target.name], target.from_learned(learned, data.columns))
            row[name] = round(error["median_percent"], 1)
    title = "Learning curve: median error in percent by the size of the training set, on held-out blocks"
    return [Comparison(title=title, rows=len(data), scores=scores)] if scores else []
