"""The chute's `mep`: evolved from Runout's own simulations, and scored beside the other methods on them."""

from runout.core.arrays import Array
from runout.core.manifest import Comparison
from runout.core.model import Evidence
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE, SOURCE_AREA
from runout.hazards.velocity.recipe.chute_runs import (
    CREDITS,
    LIMITS,
    box_runs,
    printed_runs,
    repeated_runs,
)
from runout.hazards.velocity.recipe.evolved_speed import TERMINALS, EvolvedSpeed, search
from runout.hazards.velocity.recipe.slide_or_roll import SlideOrRoll
from runout.hazards.velocity.simulation.rig import SOURCE_AREA_M2
from runout.learn.bundle import Trained
from runout.learn.candidates import Setup, candidates
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, THIS_MODEL, compare, fit_head
from runout.learn.methods.trend import TrendCorrected
from runout.learn.nudging import physical_line
from runout.learn.validation import Estimator, cross_predict

_FOLDS = 5
_FORMULA = "formula from mechanics"
_CORRECTIONS = ("mep", "ann", "svr", "forest")


def train_mep() -> Trained:
    """Every fold evolves and tunes expressions of its own."""
    runs = box_runs()
    # Evolution is slow, and with one candidate the inner folds only serve to measure the coverage.
    fitted = fit_head(CHUTE_SPEED, runs, {"mep": EvolvedSpeed()}, {}, folds=_FOLDS, inner_folds=2)
    final = {THIS_MODEL: fitted.estimator, _FORMULA: runs.problem(CHUTE_SPEED).fit(SlideOrRoll())}
    fitted = fitted.with_comparisons(
        compare("Other methods, on the same folds", fitted.observed, _rivals(runs)),
        _unseen("Runout's runs of the paper's designs, used in no fit", repeated_runs(), final),
        _unseen("The paper's velocities for the same designs", printed_runs(), final),
    )
    heads = "; ".join(f"`{head.formula()}`" for head in fitted.estimator.heads_)
    symbols = "; ".join(f"{symbol} = {meaning}" for symbol, meaning in TERMINALS.items())
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="mep",
        evidence=Evidence.SIMULATED,
        summary=f"Formulas evolved by multi-expression programming from {len(runs)} of Runout's simulations.",
        heads=[fitted],
        facts={SOURCE_AREA: SOURCE_AREA_M2},
        notes=[
            *LIMITS,
            "The bounds hold the error against Runout's simulations, with their source box, their front and "
            "one pack of grains. The paper's differ by several times as much: see the last scores below.",
            "The runs fill the box of inputs but not its corners, which are out of range. For a large heap "
            "on a gentle, smooth bed, further runs were faster than this model's bounds allow.",
            "This is not plain MEP. It evolves v^2 / 2g from terms of mechanics, with rising functions only "
            "(among them max and min), tunes the constants, and averages five evolutions. So it keeps every "
            "trend. It does not read restitution, which hardly moves these runs.",
            f"The speed is the mean of sqrt(2 g h) over five heads h, each held between 0 and H + L z: "
            f"{heads}. In metres, {symbols}.",
            "Each fold evolved and tuned its own expressions. But 26 designs of MEP were scored on these "
            "runs, so that score is optimistic. Runout's runs of the paper's designs are a harder test, "
            "as many lie on the box's edges, but not a fresh one: the design before this one was scored on "
            "them too, with an RMSE of 0.114 m/s.",
            "`plain mep` is one evolution from the six inputs, with the paper's functions. The other methods "
            "are those of `runout train`, as corrections to a line or to the formula of `slide-or-roll`, "
            "here fitted to these runs alone. Its form was the better of two, compared on 65 of them.",
        ],
        credits=CREDITS,
    )


def _rivals(runs: Dataset) -> dict[str, Array]:
    line = physical_line(CHUTE_SPEED, runs, None)
    offered = candidates(Setup(target=CHUTE_SPEED, line=line), _CORRECTIONS, len(runs))
    methods = {
        "plain mep": search(),
        "line": line,
        **{f"line + {name}": offered[name] for name in _CORRECTIONS},
        _FORMULA: SlideOrRoll(),
        **{f"formula + {n}": TrendCorrected(offered[n].correction, SlideOrRoll()) for n in _CORRECTIONS},
    }
    problem = runs.problem(CHUTE_SPEED)
    return {
        name: CHUTE_SPEED.from_learned(cross_predict(method, problem, _FOLDS, SEED), runs.columns)
        for name, method in methods.items()
    }


def _unseen(title: str, runs: Dataset, models: dict[str, Estimator]) -> Comparison:
    problem = runs.problem(CHUTE_SPEED)
    return compare(title, problem.values, {name: m.predict(problem.features) for name, m in models.items()})
