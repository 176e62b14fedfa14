"""The chute's `mep`: an expression evolved as the paper evolves its own, from the runs that it prints."""

from itertools import permutations, product

import numpy as np

from runout.core.arrays import Array
from runout.core.model import Evidence
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.recipe.chute import CREDIT, SoftBlock, plain_block, printed_runs
from runout.learn.bundle import Trained
from runout.learn.fitting import fit_head
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor
from runout.learn.methods.mep import MultiExpressionRegressor

# The angle in radians, as tan needs it. Length stands for the four inputs that rise with it through the runs.
_TERMINALS = {
    "slope_angle_deg": ("a", np.pi / 180),
    "slope_length_m": ("L", 1.0),
    "static_friction": ("mu_s", 1.0),
}
_READ = [CHUTE_SPEED.column_of(name) for name in _TERMINALS]
_SYMBOLS = [symbol for symbol, _ in _TERMINALS.values()]
_FACTORS = np.array([factor for _, factor in _TERMINALS.values()])
# A factor for each input by itself keeps the expression's trends in the others.
_EACH_ALONE = np.eye(len(CHUTE_SPEED.features), dtype=np.bool_)[_READ]


class ChuteExpression(Regressor):
    """An evolved expression inside the runs' range. Beyond it, the speed scales as a sliding block's does.

    Unless `physical`, it may break the task's trends, as the paper's own search may.
    """

    def __init__(self, physical: bool = True, random_state: int = 0) -> None:
        self.physical = physical
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.low_, self.high_ = X.min(axis=0), X.max(axis=0)
        self.middle_ = (self.low_ + self.high_) / 2
        self.block_ = SoftBlock().fit(X, y)
        terminals = X[:, _READ] * _FACTORS
        self.expression_ = MultiExpressionRegressor(
            code_length=30,
            generations=200,
            parsimony=0.002,
            rising=_edges(terminals) if self.physical else None,
            random_state=self.random_state,
        ).fit(terminals, y)

    def _predict(self, X: Array) -> Array:
        inside = X.clip(self.low_, self.high_)
        speed: Array = self.expression_.predict(inside[:, _READ] * _FACTORS)
        for alone in _EACH_ALONE:
            beyond, edge = (self.block_.predict(np.where(alone, rows, self.middle_)) for rows in (X, inside))
            speed *= beyond / edge
        return speed

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        inside = graph.clip(features, self.low_, self.high_)
        speed = graph.estimator(self.expression_, graph.op("Mul", graph.columns(inside, _READ), _FACTORS))
        for alone in _EACH_ALONE:
            moved = (graph.op("Where", alone, rows, self.middle_) for rows in (features, inside))
            speed = graph.op(
                "Mul", speed, graph.op("Div", *(graph.estimator(self.block_, rows) for rows in moved))
            )
        return speed


def _edges(terminals: Array) -> Array:
    """The twelve edges of the range, each towards a steeper, longer or smoother chute."""
    low, high = terminals.min(axis=0), terminals.max(axis=0)
    corners = np.array(list(product(*zip(low, high, strict=True))))
    slowest = np.array([*low[:2], high[2]])
    progress = (corners != slowest).sum(axis=1)
    return np.array(
        [
            np.linspace(corners[start], corners[end], 4)
            for start, end in permutations(range(len(corners)), 2)
            if (corners[start] != corners[end]).sum() == 1 and progress[end] > progress[start]
        ]
    )


def train_expression() -> Trained:
    """Every fold evolves an expression of its own."""
    candidates, baselines = {"mep": ChuteExpression()}, {"plain sliding block": plain_block}
    fitted = fit_head(CHUTE_SPEED, printed_runs(), candidates, baselines, folds=10, inner_folds=3)
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="mep",
        evidence=Evidence.SIMULATED,
        summary="A formula evolved by multi-expression programming from 29 simulated chute runs.",
        heads=[fitted],
        notes=[
            "The runs are simulations of a chute up to 3 m long. Nothing here holds for a real slope.",
            f"Inside the fitted range, `v = {fitted.estimator.expression_.formula(_SYMBOLS)}`, with the "
            "angle a in radians, the length L in metres and the static friction mu_s. It has no singularity "
            "there. Beyond that range the speed scales as that of `soft-block`.",
            "Only expressions that rise with angle and length, and fall with friction, could evolve. Two "
            "printed runs at 8 degrees break that rule, so a freer formula fits the table better.",
            "Length stands for volume, restitution and rolling friction, which rise with it in every run.",
            "This is not the paper's expression, which as printed does not reproduce its table. The paper "
            "reports an RMSE of 0.20 m/s, after training on 105 runs.",
            "Each fold evolved its own expression, so the scores are those of the method. Five designs were "
            "compared on these runs, and another seed gives another formula and score.",
        ],
        credits=[CREDIT],
    )
