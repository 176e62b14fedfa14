"""The chute model: a sliding block with a soft threshold of motion, fitted to the paper's printed runs."""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy.optimize import least_squares
from sklearn.base import BaseEstimator, RegressorMixin

from runout.core.arrays import Array, Columns
from runout.core.constants import GRAVITY
from runout.core.model import Evidence
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.learn.graph import Graph, Tensor

RUNS_FILE = Path(__file__).with_name("simulated_chute_runs.csv")
CREDIT = (
    "Simulated (discrete element) runs: the 29 distinct rows printed in Table 4 of 'Machine learning-based "
    "landslide velocity prediction model: incorporating multi-expression programming and discrete element "
    "modeling', doi:10.21203/rs.3.rs-4643461/v1. They ship with Runout."
)

# Length stands for the four inputs that rise with it through the runs.
_READ = [
    [feature.name for feature in CHUTE_SPEED.features].index(name)
    for name in ("slope_angle_deg", "slope_length_m", "static_friction")
]


class SoftBlock(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """v = efficiency sqrt(2 g L^exponent softplus(sin a - share mu_s cos a)), by least squares.

    Grains still roll where a block would stick, so the threshold of motion is rounded over a fitted
    `softness`. The speed rises with angle and length, and falls with friction, however far from the runs.
    """

    def fit(self, X: Array, y: Array) -> Self:
        # The search starts from a plain block, with a slightly rounded threshold.
        self.coefficients_ = least_squares(lambda c: _soft_speed(X, *c) - y, [0.8, 1.0, 0.4, 0.05]).x
        return self

    def predict(self, X: Array) -> Array:
        return _soft_speed(X, *self.coefficients_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        efficiency, exponent, share, softness = self.coefficients_
        degrees, length, friction = (graph.columns(features, [index]) for index in _READ)
        angle = graph.op("Mul", degrees, np.pi / 180)
        held = graph.op("Mul", graph.op("Mul", friction, share), graph.op("Cos", angle))
        drive = graph.op("Div", graph.op("Sub", graph.op("Sin", angle), held), softness)
        softplus = graph.op("Log", graph.op("Add", graph.op("Exp", drive), 1.0))
        stretch = graph.op("Pow", graph.op("Max", length, 0.0), exponent)
        root = graph.op("Sqrt", graph.op("Mul", stretch, softplus))
        return graph.op("Mul", root, efficiency * np.sqrt(2 * GRAVITY * softness))


def _soft_speed(features: Array, efficiency: float, exponent: float, share: float, softness: float) -> Array:
    degrees, length, friction = features[:, _READ].T
    rounded = softness * np.logaddexp(0, drive(degrees, share * friction) / softness)
    # The export's check also probes impossible lengths.
    speed: Array = efficiency * np.sqrt(2 * GRAVITY * np.maximum(length, 0) ** exponent * rounded)
    return speed


def drive(degrees: Array, friction: Array) -> Array:
    """The share of gravity that friction leaves on a slope."""
    return np.sin(np.radians(degrees)) - friction * np.cos(np.radians(degrees))


def plain_block(columns: Columns) -> Array:
    """The baseline: a block that sticks. Its two coefficients have seen every run, which favours it."""
    moving = np.maximum(drive(columns["slope_angle_deg"], 0.436 * columns["static_friction"]), 0)
    return 0.80 * np.sqrt(2 * GRAVITY * columns["slope_length_m"] * moving)


def printed_runs() -> Dataset:
    """The paper's simulated runs, each a group of its own."""
    columns = {column.name: column.to_numpy().astype(np.float64) for column in pl.read_csv(RUNS_FILE)}
    speed = columns.pop(CHUTE_SPEED.name)
    return Dataset.of(FRONT_VELOCITY_CHUTE, columns, {CHUTE_SPEED.name: speed}, np.arange(len(speed)), "run")


def train_chute() -> Trained:
    """Leave one run out, refitting all four coefficients in every fold."""
    runs = printed_runs()
    candidates, baselines = {"soft sliding block": SoftBlock()}, {"plain sliding block": plain_block}
    fitted = fit_head(CHUTE_SPEED, runs, candidates, baselines, folds=len(runs), inner_folds=len(runs))
    efficiency, exponent, share, softness = fitted.estimator.coefficients_
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="soft-block",
        evidence=Evidence.SIMULATED,
        summary="A sliding block with a soft threshold of motion, fitted to 29 simulated chute runs.",
        heads=[fitted],
        notes=[
            "The runs are simulations of a chute up to 3 m long. Nothing here holds for a real slope.",
            f"v = {efficiency:.3f} sqrt(2 g L^{exponent:.3f} s ln(1 + exp((sin a - {share:.3f} mu_s cos a) "
            f"/ s))), with s = {softness:.4f}, in metres and seconds.",
            "Length, volume, restitution and rolling friction rise together in every printed run. The model "
            "reads length for all four, so the other three move only its bounds, and a query off that line "
            "is out of range.",
            "All four coefficients are refitted in every fold. The form was the best of 17 designs tried on "
            "these same folds, so its score is optimistic.",
            "The paper's own expression is no baseline: as printed, it does not reproduce the paper's "
            "table. The paper reports an RMSE of 0.20 m/s for it, after training on 105 runs.",
        ],
        credits=[CREDIT],
    )
