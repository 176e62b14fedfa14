"""Compares IGWO-SVR with mealpy's grey wolf driving scikit-learn's SVR, in CPU time on one thread.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install . pandas tqdm
    /tmp/peers/bin/pip install --no-deps mealpy opfunu      # mealpy pins a numpy older than Runout's
    /tmp/peers/bin/python benchmarks/grey_wolf.py [--data FOLDER] [--seeds 10]

Every pack has 10 wolves, 20 rounds, the same bounds and the same five folds. mealpy's fitness is a bare
loop over the folds, which is quicker than `cross_val_score`. `--data` adds the Longmenshan gullies.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from mealpy import GWO, FloatVar
from scipy.stats import wilcoxon
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import GroupShuffleSplit
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from runout.hazards.debris_flow.tasks import volume_target
from runout.hazards.debris_flow.training.volume import read_longmenshan
from runout.learn.methods.common import tuning_folds
from runout.learn.methods.svr import SEARCH_HIGH, SEARCH_LOW, GreyWolfSVR
from runout.learn.validation import TrainingSet

WOLVES, ROUNDS, FOLDS = 10, 20, 5
# A search has reached an error once it is this close to it.
TOLERANCE = 1.005


class MealpySVR(GreyWolfSVR):
    """Runout's scaling and final fit, with mealpy's search between them."""

    def _settings(self, X, y, groups):
        random = np.random.default_rng(self.random_state)
        random.permutation(len(y))  # Runout draws its sample of rows before its folds.
        folds = tuning_folds(len(y), groups, FOLDS, random)

        def error(settings):
            svr = SVR(C=10 ** settings[0], gamma=10 ** settings[1])
            misses = [svr.fit(X[~test], y[~test]).predict(X[test]) - y[test] for test in folds]
            return np.sqrt(np.mean(np.concatenate(misses) ** 2))

        bounds = FloatVar(lb=SEARCH_LOW, ub=SEARCH_HIGH)
        # Its first pack is costed before its first epoch.
        pack = GWO.OriginalGWO(epoch=ROUNDS - 1, pop_size=WOLVES)
        best = pack.solve(
            {"obj_func": error, "bounds": bounds, "minmax": "min", "log_to": None}, seed=self.random_state
        )
        self.convergence_ = np.array(pack.history.list_global_best_fit) * self.spread_
        return best.solution


def tables(data):
    X, y = make_friedman1(100, 5, noise=1.0, random_state=0)
    yield "Friedman 1, 100 simulated rows", TrainingSet(X, y, np.arange(100))
    X, y = load_diabetes(return_X_y=True)
    yield "Diabetes, first 200 rows", TrainingSet(X[:200], y[:200], np.arange(200))
    if data:
        yield "Longmenshan, 60 gullies", read_longmenshan(data).training_set(volume_target("post_earthquake"))


def run(estimator, training_set, seed):
    """Return the tuned error, the error on the 30% of groups that the search never saw, and the seconds."""
    splitter = GroupShuffleSplit(1, test_size=0.3, random_state=seed)
    known, unseen = map(
        training_set.take, next(splitter.split(training_set.features, groups=training_set.groups))
    )
    start = time.process_time()
    fitted = known.fit(estimator.set_params(wolves=WOLVES, rounds=ROUNDS, folds=FOLDS, random_state=seed))
    seconds = time.process_time() - start
    return fitted.convergence_[-1], unseen.loss(fitted.predict(unseen.features)) ** 0.5, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the folder of training data")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    packs = {"mealpy": MealpySVR(), "igwo-svr": GreyWolfSVR(), "gwo-svr": GreyWolfSVR(levy=False)}
    levy_gains = []
    for title, training_set in tables(options.data):
        runs = {
            name: np.array([run(pack, training_set, seed) for seed in range(options.seeds)]).T
            for name, pack in packs.items()
        }
        print(f"\n{title:32}{'tuned RMSE':>11}{'test RMSE':>11}{'seconds':>9}{'share':>7}  reached mealpy's")
        for name, (tuned, test, seconds) in runs.items():
            reached = np.sum(tuned <= TOLERANCE * runs["mealpy"][0])
            share = seconds.sum() / runs["mealpy"][2].sum()
            print(
                f"{name:32}{tuned.mean():11.4g}{test.mean():11.4g}{seconds.mean():9.2f}{share:7.2f}", end=""
            )
            print(f"  {reached} of {options.seeds}", flush=True)
        levy_gains.extend(1 - runs["igwo-svr"][0] / runs["gwo-svr"][0])
    gains = np.array(levy_gains)
    print(
        f"\nThe Levy flight lowered the tuned error in {np.sum(gains > 0)} runs and raised it in "
        f"{np.sum(gains < 0)} of {len(gains)}; mean gain {gains.mean():.3%}, "
        f"Wilcoxon p {wilcoxon(gains).pvalue:.2f}."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
