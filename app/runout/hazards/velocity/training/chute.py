"""Trains `slide-or-roll`, the default model of `front-velocity-chute`.

It is a formula from mechanics: the heap collapses, then its grains slide or roll, whichever is easier. It is
fitted to the paper's printed runs, and to Runout's simulations for what those omit. The other chute model
shares the sets of runs and the forces that are defined here.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from runout.core.fields import GRAVITY, Array, Columns
from runout.core.learned.intervals import Calibration
from runout.core.measures import THIS_MODEL
from runout.core.model import DEFAULT_LEVEL, Evidence
from runout.core.target import feature_matrix
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE, OFF_LINE_WIDENING, SOURCE_AREA
from runout.hazards.velocity.training.liggghts import finished
from runout.hazards.velocity.training.rig import (
    BOX_TABLE,
    REPEATED_RUNS,
    RESOLUTIONS,
    SOURCE_AREA_M2,
    Design,
    printed,
)
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import compare, fit_head
from runout.learn.methods.common import Groups, Regressor
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import EVERY_GROUP, TrainingSet, ValidationProtocol, best_of

# For a model that covers the whole box: each input's own range is the only limit.
BOX_SPEED = replace(CHUTE_SPEED, joint_range=False)
# The columns of its features.
ANGLE, LENGTH, VOLUME, RESTITUTION, ROLLING, STATIC = range(len(Design._fields))

LIMITS = (
    "The runs are simulations of a chute up to 3 m long. Nothing here holds for a real slope.",
    "The velocity is the front's greatest on its way to the foot. On a gentle, rough bed that is the speed "
    "of the heap's collapse, and the grains then stop short.",
    "Out of range, the speed is held to that of a free fall from the top of the heap, and its upper bound to "
    "that of a frictionless dam break.",
)
CREDITS = (
    "Runout's own simulated runs, made by `runout simulate chute` on LIGGGHTS 3.8.",
    "Simulated (discrete element) runs: the 29 distinct rows printed in Table 4 of 'Machine learning-based "
    "landslide velocity prediction model: incorporating multi-expression programming and discrete element "
    "modeling', doi:10.21203/rs.3.rs-4643461/v1. They ship with Runout.",
)

_TERMS = ("1", "sin a", "-mu_r cos a", "-mu_s cos a", "ln(L / 2.2)", "ln(V / 0.075)", "e")
_PARTS = ("reach", "slide", "roll", "collapse")
_MIDDLE = np.array([2.2, 0.075])
# The export's check also probes impossible sizes.
_LEAST_SIZE = 1e-3

# A row a part and a column a term. The search starts near a lone grain, whose drives are
# sin a - mu_s cos a and 5/7 (sin a - mu_r cos a), and a collapse whose energy follows the heap's height.
_START = np.array(
    [
        [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 35.0, 0.0, 35.0, 0.0, 0.0, 0.0],
        [0.0, 25.0, 25.0, 0.0, 0.0, 0.0, 0.0],
        [-1.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0],
    ]
)
# These keep the trends in angle, both frictions and length, however far from the runs.
_LEAST = np.array([-np.inf, 0, 0, 0, 0, -np.inf, -np.inf])
# A slight penalty on leaving the start settles coefficients that the runs leave free.
_RIDGE_PENALTY = 0.02

# What all of Runout's runs weigh, against all the printed ones.
_SHARES = (1.0, 0.3, 0.1)
_UNCORRECTED = "the formula on Runout's runs alone"


def printed_runs() -> Dataset:
    """Return the paper's runs, in which four inputs rise together."""
    return _as_dataset(printed())


def box_runs() -> Dataset:
    """Return Runout's runs, in which all six inputs vary independently."""
    runs = finished(BOX_TABLE, RESOLUTIONS["standard"])
    return _as_dataset({design: speeds.front_velocity_m_s for design, speeds in runs.items()})


def repeated_runs() -> Dataset:
    """Return Runout's runs of the paper's designs."""
    runs = finished(REPEATED_RUNS, RESOLUTIONS["standard"])
    return _as_dataset({design: runs[design].front_velocity_m_s for design in printed()})


def _as_dataset(runs: Mapping[Design, float]) -> Dataset:
    columns = dict(zip(Design._fields, np.array(list(runs)).T, strict=True))
    measured = {BOX_SPEED.name: np.array(list(runs.values()))}
    return Dataset.of(FRONT_VELOCITY_CHUTE, columns, measured, np.arange(len(runs)), "run")


def forces(features: Array) -> tuple[Array, Array]:
    """Return the forces along the bed as shares of weight: sin a, and -mu cos a for rolling and sliding."""
    angle = np.radians(features[:, [ANGLE]])
    return np.sin(angle), -features[:, [ROLLING, STATIC]] * np.cos(angle)


def write_forces(graph: Graph, features: Tensor) -> tuple[Tensor, Tensor]:
    """Add the computation of `forces` to an ONNX graph."""
    angle = graph.op("Mul", graph.columns(features, [ANGLE]), np.pi / 180)
    frictions = graph.columns(features, [ROLLING, STATIC])
    return graph.op("Sin", angle), graph.op("Mul", frictions, graph.op("Neg", graph.op("Cos", angle)))


class SlideOrRoll(Regressor):
    """v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), each part linear in seven terms."""

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.weights_ = _best_weights(_terms(X), y, np.ones(len(y)), _START, len(_TERMS))

    def _predict(self, X: Array) -> Array:
        return _speed(_terms(X), self.weights_)[0]

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        sizes = graph.op("Max", graph.columns(features, [LENGTH, VOLUME]), _LEAST_SIZE)
        logs = graph.op("Log", graph.op("Div", sizes, _MIDDLE))
        terms = (*write_forces(graph, features), logs, graph.columns(features, [RESTITUTION]))
        parts = graph.op("Gemm", graph.op("Concat", *terms, axis=1), self.weights_.T[1:], self.weights_.T[0])
        reach, slide, roll, collapse = (graph.columns(graph.op("Exp", parts), [i]) for i in range(4))
        drive = graph.op("Log", graph.op("Sum", slide, roll, 1.0))
        return graph.op("Sqrt", graph.op("Add", graph.op("Mul", reach, drive), collapse))

    def formula(self) -> str:
        """Return the fitted formula, in Markdown."""
        parts = []
        for part, (constant, *weights) in zip(_PARTS, self.weights_.round(3), strict=True):
            products = (f" {w:+g} ({term})" for w, term in zip(weights, _TERMS[1:], strict=True) if w)
            parts.append(f"{part} = `{constant:g}{''.join(products)}`")
        return f"v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), with {'; '.join(parts)}"


class Refitted(SlideOrRoll):
    """The formula for runs that leave some effects open, which it takes from other runs, the `prior`.

    Those weigh `share` as much, all together, as the runs that it is given. Restitution keeps its
    coefficients in `start`, the fit to the prior alone: it has no sign to hold it, so it would take the
    blame for whatever the inputs that rise with it may not.
    """

    def __init__(self, prior: TrainingSet, start: Array, share: float) -> None:
        self.prior = prior
        self.start = start
        self.share = share

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        count = len(self.prior.values)
        trust = np.append(np.full(len(y), count / (self.share * len(y))), np.ones(count))
        terms, speeds = _terms(np.vstack([X, self.prior.features])), np.append(y, self.prior.values)
        self.weights_ = _best_weights(terms, speeds, trust, self.start, _TERMS.index("e"))


def _best_weights(terms: Array, speeds: Array, trust: Array, start: Array, free: int) -> Array:
    """Fit the first `free` terms of each part by least squares, with the runs weighted by `trust`."""
    origin, least, root = start[:, :free].ravel(), np.tile(_LEAST[:free], len(_PARTS)), np.sqrt(trust)

    def weights(flat: Array) -> Array:
        return np.hstack([flat.reshape(len(_PARTS), free), start[:, free:]])

    def misfit(flat: Array) -> Array:
        return np.append(root * (_speed(terms, weights(flat))[0] - speeds), _RIDGE_PENALTY * (flat - origin))

    def jacobian(flat: Array) -> Array:
        slopes = np.einsum("pr,rt->rpt", root * _speed(terms, weights(flat))[1], terms[:, :free])
        return np.vstack([slopes.reshape(len(terms), -1), _RIDGE_PENALTY * np.eye(len(flat))])

    inside = np.maximum(origin, least + 0.01)
    return weights(least_squares(misfit, inside, jacobian, bounds=(least, np.inf), ftol=1e-5).x)


def _terms(features: Array) -> Array:
    logs = np.log(np.maximum(features[:, [LENGTH, VOLUME]], _LEAST_SIZE) / _MIDDLE)
    return np.column_stack([np.ones(len(features)), *forces(features), logs, features[:, RESTITUTION]])


def _speed(terms: Array, weights: Array) -> tuple[Array, Array]:
    """Return each run's speed, and its derivative with respect to each part."""
    reach, slide, roll, collapse = weights @ terms.T
    drive = np.logaddexp(0, np.logaddexp(slide, roll))
    travelling, collapsing = np.exp(reach) * drive, np.exp(collapse)
    speed = np.sqrt(travelling + collapsing)
    slopes = [travelling, np.exp(reach + slide - drive), np.exp(reach + roll - drive), collapsing]
    return speed, np.array(slopes) / (2 * speed)


def train_chute() -> Trained:
    """Train with one printed run left out at a time.

    Each fold refits, and chooses what Runout's runs weigh.
    """
    runs, box = printed_runs(), box_runs().training_set(BOX_SPEED)
    uncorrected = box.fit(SlideOrRoll())
    candidates = {
        f"joint fit, Runout's runs at weight {share:g}": Refitted(box, uncorrected.weights_, share)
        for share in _SHARES
    }
    baselines = {
        _UNCORRECTED: lambda columns: uncorrected.predict(feature_matrix(columns, BOX_SPEED.features)),
        "plain sliding block": _plain_block,
    }
    # The printed runs are too few to spare a fifth. No weight is simpler than another, so none is favoured.
    protocol = ValidationProtocol(folds=EVERY_GROUP, inner_folds=7, choose=best_of)
    fitted = fit_head(BOX_SPEED, runs, candidates, baselines, protocol)
    near, gap = (
        float(Calibration(fitted.predictions[name] - fitted.observed).half_width(DEFAULT_LEVEL))
        for name in (THIS_MODEL, _UNCORRECTED)
    )
    # Away from the printed runs, the simulations' error is added to that of the fit, as an independent one.
    away = math.hypot(near, gap)
    title = "Not held out, and no score: how far the printed runs pull it from Runout's own"
    pulled = compare(title, box.values, {THIS_MODEL: fitted.estimator.predict(box.features)})
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="slide-or-roll",
        evidence=Evidence.SIMULATED,
        summary=f"A formula from mechanics in all six inputs, fitted to the paper's {len(runs)} printed "
        f"simulations and {len(box.values)} of Runout's own.",
        heads=[fitted.with_comparisons(pulled)],
        facts={OFF_LINE_WIDENING: round(away / near, 3), SOURCE_AREA: SOURCE_AREA_M2},
        notes=[
            *LIMITS,
            "Length, volume, restitution and rolling friction rise together in every printed run, and static "
            "friction never falls behind them. What each of the four does by itself, and what a smoother bed "
            "does, rests on Runout's simulations alone: the printed runs fix only their joint effect.",
            f"The scores and the 90% interval of {near:.2f} m/s either way hold on that line of runs. Off it "
            f"the interval grows, to {away:.2f} m/s at one step between runs and beyond. That adds, as an "
            f"independent error, the {gap:.2f} m/s within which the formula on Runout's runs alone meets 90% "
            "of the printed ones. It is a rule, which no printed run can check.",
            f"In metres and seconds, {fitted.estimator.formula()}. The speed rises with angle and length, "
            "and falls with both frictions, however far from the runs.",
            "Each fold refitted the formula, and chose what Runout's runs weigh against the printed ones. "
            "But 32 designs have been scored on these same folds, 10 of them joint fits like this one, so "
            "the score is optimistic.",
            "The paper's own expression is no baseline: as printed, it does not reproduce the paper's "
            "table. The paper reports an RMSE of 0.20 m/s for it, after training on 105 runs.",
        ],
        credits=CREDITS,
    )


def _plain_block(columns: Columns) -> Array:
    """A block that sticks. Its two coefficients have seen every printed run, which favours it."""
    angle = np.radians(columns["slope_angle_deg"])
    drive = np.maximum(np.sin(angle) - 0.436 * columns["static_friction"] * np.cos(angle), 0)
    return 0.80 * np.sqrt(2 * GRAVITY * columns["slope_length_m"] * drive)
