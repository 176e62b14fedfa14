"""Compares multi-expression programming with gplearn, at equal CPU time on one thread.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install . gplearn
    /tmp/peers/bin/python benchmarks/mep.py [--seconds 1.4] [--seeds 10]

Both get the same rows and the velocity paper's ten functions. Runout scores an expression after its best
offset and scale, so gplearn also runs with that help: evolving by correlation, then scaled.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
from gplearn.functions import make_function
from gplearn.genetic import SymbolicRegressor
from threadpoolctl import threadpool_limits

from runout.hazards.velocity.chute import CHUTE_SPEED
from runout.hazards.velocity.training.chute import printed_runs
from runout.hazards.velocity.training.chute_mep import search
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.validation import cross_predict


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def keijzer_6(random):
    harmonic = np.cumsum(1 / np.arange(1, 121))
    return lambda X: harmonic[X[:, 0].astype(int) - 1], grid(np.arange(1.0, 51)), grid(np.arange(1.0, 121))


def korns_12(random):
    train, test = random.uniform(-50, 50, (2, 1000, 5))
    return lambda X: 2 - 2.1 * np.cos(9.8 * X[:, 0]) * np.sin(1.3 * X[:, 4]), train, test


def vladislavleva_4(random):
    train, test = random.uniform(0.05, 6.05, (1024, 5)), random.uniform(-0.25, 6.35, (5000, 5))
    return lambda X: 10 / (5 + ((X - 3) ** 2).sum(axis=1)), train, test


def nguyen_7(random):
    train, test = random.uniform(0, 2, (20, 1)), random.uniform(0, 2, (1000, 1))
    return lambda X: np.log(X[:, 0] + 1) + np.log(X[:, 0] ** 2 + 1), train, test


def pagie_1(random):
    axis = np.linspace(-5, 5, 26)
    return lambda X: (X**4 / (1 + X**4)).sum(axis=1), grid(axis, axis), random.uniform(-5, 5, (1000, 2))


PROBLEMS = (keijzer_6, korns_12, vladislavleva_4, nguyen_7, pagie_1)


def protected(function, name, arity):
    """Wrap a function so that it is finite everywhere, as gplearn requires."""

    def unary(x):
        return np.nan_to_num(function(x), posinf=0, neginf=0).clip(-1e12, 1e12)

    def binary(x, y):
        return np.nan_to_num(function(np.abs(x), y), posinf=0, neginf=0).clip(-1e12, 1e12)

    return make_function(function=unary if arity == 1 else binary, name=name, arity=arity, wrap=False)


def runout(X, y, seed, deadline):
    evolved = MultiExpressionRegressor(
        generations=10**6, until=lambda: time.process_time() >= deadline, random_state=seed
    )
    return evolved.fit(X, y).predict


def gplearn(X, y, seed, deadline, metric="mean absolute error"):
    """Evolve with gplearn until the deadline, which its last generation may overrun.

    A quarter of its usual population leaves time for more generations.
    """
    extra = [protected(np.power, "pow", 2), protected(np.exp, "exp", 1), protected(np.arctan, "atan", 1)]
    evolved = SymbolicRegressor(
        population_size=250,
        generations=0,
        function_set=["add", "sub", "mul", "div", "sqrt", "log", "tan", *extra],
        metric=metric,
        stopping_criteria=1.0 if metric == "pearson" else 0.0,
        warm_start=True,
        low_memory=True,
        random_state=seed,
    )
    while time.process_time() < deadline:
        evolved.set_params(generations=evolved.generations + 1).fit(X, y)
    return evolved.predict


def gplearn_scaled(X, y, seed, deadline):
    predict = gplearn(X, y, seed, deadline, metric="pearson")
    line = np.polyfit(predict(X), y, 1)
    return lambda unseen: np.polyval(line, predict(unseen))


def chute():
    """Print the error over ten folds of the paper's 29 distinct runs.

    Length stands for the four inputs that rise with it.
    """
    runs = printed_runs().training_set(CHUTE_SPEED)
    degrees, length, *_, static = runs.features.T
    runs = replace(runs, features=np.column_stack([np.radians(degrees), length, static]))
    error = runs.loss(cross_predict(search(), runs, 10, 0)) ** 0.5
    print(f"\nChute, cross-validated RMSE of a free expression: {error:.3f} m/s (the paper: 0.20)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=1.4, help="of CPU time for each fit")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    contestants = (runout, gplearn, gplearn_scaled)
    print(f"Median test RMSE over {options.seeds} seeds (and mean CPU seconds a fit)")
    print(f"{'':16}", *(f"{c.__name__:>18}" for c in contestants), f"{'ratio':>8} {'to scaled':>10}")
    for problem in PROBLEMS:
        errors, seconds = np.zeros((2, len(contestants), options.seeds))
        for seed in range(options.seeds):
            truth, train, test = problem(np.random.default_rng(seed))
            for place, contestant in enumerate(contestants):
                start = time.process_time()
                predict = contestant(train, truth(train), seed, start + options.seconds)
                seconds[place, seed] = time.process_time() - start
                errors[place, seed] = np.sqrt(np.mean((predict(test) - truth(test)) ** 2))
        medians = np.median(np.nan_to_num(errors, nan=np.inf), axis=1)
        cells = (
            f"{error:>11.3g} ({spent:.2f})"
            for error, spent in zip(medians, seconds.mean(axis=1), strict=True)
        )
        ratios = medians[0] / medians[1:]
        print(f"{problem.__name__:16}", *cells, f"{ratios[0]:>8.2f} {ratios[1]:>10.2f}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
        chute()
