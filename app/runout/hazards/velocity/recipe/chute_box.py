"""The chute's `slide-or-roll`: fitted to Runout's own simulations, in which all six inputs vary freely."""

from dataclasses import replace

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from runout.core.arrays import Array
from runout.core.model import Evidence
from runout.hazards.velocity.chute import BOX_MODEL, CHUTE_SPEED, FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.recipe.chute import CREDIT, SoftBlock, drive, printed_runs
from runout.hazards.velocity.recipe.slide_or_roll import PARTS, TERMS, SlideOrRoll
from runout.hazards.velocity.simulation.campaign import finished
from runout.hazards.velocity.simulation.designs import BOX_TABLE, REPEATED_RUNS, printed
from runout.hazards.velocity.simulation.rig import RESOLUTIONS, Design
from runout.learn.bundle import Trained
from runout.learn.candidates import Setup, candidates
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, THIS_MODEL, FittedHead, compare, fit_head
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.nudging import physical_line
from runout.learn.validation import cross_predict

# These runs fill the box, so the line of the printed runs is no limit.
BOX_SPEED = replace(CHUTE_SPEED, also_checked=())
_FOLDS = 5
# Errors are largest near the threshold of motion.
_SLOW_M_S = 1.5
_RIVALS = ("linear", "svr", "mep", "ann", "forest")
_SOFT_BLOCK = "soft-block, fitted to the printed runs"


def simulated_runs() -> Dataset:
    """The independent designs, then the repeats of the printed ones, which add the box's corners."""
    box, repeats = (finished(table, RESOLUTIONS["standard"]) for table in (BOX_TABLE, REPEATED_RUNS))
    runs = box | {design: repeats[design] for design in printed()}
    columns = dict(zip(Design._fields, np.array(list(runs)).T, strict=True))
    speed = np.array([speeds.front_velocity_m_s for speeds in runs.values()])
    return Dataset.of(FRONT_VELOCITY_CHUTE, columns, {BOX_SPEED.name: speed}, np.arange(len(speed)), "run")


def fit_box() -> FittedHead:
    """Every coefficient is refitted in every fold."""
    return fit_head(BOX_SPEED, simulated_runs(), {"slide or roll": SlideOrRoll()}, {}, folds=_FOLDS)


def train_box() -> Trained:
    """The formula, beside the common methods on the same folds, and against the paper's own velocities."""
    fitted, papers = fit_box(), printed_runs().problem(BOX_SPEED)
    held_out = fitted.predictions | _rivals(fitted.data)
    held_out[_SOFT_BLOCK] = papers.fit(SoftBlock()).predict(fitted.data.features(BOX_SPEED))
    box = slice(len(fitted.data) - len(papers.values))
    fitted = fitted.with_comparisons(
        fitted.compare(f"Runs predicted below {_SLOW_M_S} m/s", held_out[THIS_MODEL] < _SLOW_M_S),
        compare("Independent designs", fitted.observed[box], {name: v[box] for name, v in held_out.items()}),
        compare(
            "The paper's printed velocities, none of which it learned from",
            papers.values,
            {
                THIS_MODEL: fitted.estimator.predict(papers.features),
                "Runout's simulations of the same runs": fitted.observed[box.stop :],
            },
        ),
    )
    parts = "; ".join(map(_written, PARTS, fitted.estimator.weights_))
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name=BOX_MODEL,
        evidence=Evidence.SIMULATED,
        summary=f"A formula in all six inputs, fitted to {len(fitted.data)} simulated runs of Runout's own.",
        heads=[fitted],
        notes=[
            "The runs are simulations of a chute up to 3 m long. Nothing here holds for a real slope.",
            "The bounds hold the error against Runout's simulations, with their source box, their front and "
            "one pack of grains. The paper's differ by several times as much: see the last scores below.",
            "The velocity is the front's greatest on its way to the foot. On a gentle, rough bed that is the "
            "speed of the heap's collapse, and the grains then stop short.",
            "v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), in metres and seconds, "
            f"with {parts}.",
            "The form was the better of two, compared on the first 65 independent designs. The other methods "
            "are those of `runout train`, each a correction to a line. The second `mep` corrects nothing, "
            "and reads sin a - mu cos a for each friction.",
        ],
        credits=["Runout's own simulated runs, made by `runout simulate chute` on LIGGGHTS 3.8.", CREDIT],
    )


def _rivals(runs: Dataset) -> dict[str, Array]:
    setup = Setup(target=BOX_SPEED, line=physical_line(BOX_SPEED, runs, None))
    offered, problem = candidates(setup, _RIVALS, len(runs)), runs.problem(BOX_SPEED)
    methods = {name: offered[name] for name in _RIVALS}
    methods["mep, given the two drives"] = make_pipeline(
        FunctionTransformer(_with_drives),
        MultiExpressionRegressor(code_length=30, generations=200, parsimony=0.002),
    )
    return {
        name: BOX_SPEED.from_learned(cross_predict(method, problem, _FOLDS, SEED), runs.columns)
        for name, method in methods.items()
    }


def _with_drives(features: Array) -> Array:
    """A lone grain's drives in rolling and in sliding, in place of the angle and the two frictions."""
    return np.hstack([drive(features[:, :1], features[:, 4:]), features[:, 1:4]])


def _written(part: str, weights: Array) -> str:
    products = (
        f"{weight:+.3f} ({term})" for weight, term in zip(weights, TERMS, strict=True) if round(weight, 3)
    )
    return f"{part} = `{' '.join(products).replace(' (1)', '')}`"
