"""Trains `western-us`, the default model of `risk-grade-postfire`."""

from pathlib import Path

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from runout.core.arrays import Array, Columns
from runout.core.model import Evidence
from runout.hazards.debris_flow.burn import RAIN_INTENSITY, REGION_FEATURES
from runout.hazards.risk.postfire import OCCURRENCE, POSTFIRE_RISK_TASK, STALEY, SUSCEPTIBILITY
from runout.hazards.risk.postfire_fields import staley_likelihood
from runout.hazards.risk.storms import CREDITS, read_storms
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import FittedHead, fit_head
from runout.learn.validation import Estimator


def _logistic() -> Estimator:
    names = (RAIN_INTENSITY.name, SUSCEPTIBILITY.name, *(feature.name for feature in REGION_FEATURES))
    read = ColumnTransformer([("read", "passthrough", [OCCURRENCE.column_of(name) for name in names])])
    return make_pipeline(read, LogisticRegression(solver="newton-cholesky"))


def _staley(columns: Columns) -> Array:
    likelihood = staley_likelihood(columns)
    return np.column_stack([1 - likelihood, likelihood])


def fit_occurrence(storms: Dataset, inner_folds: int) -> FittedHead:
    """The model, with one fire held out at a time."""
    candidates = {"logistic in the logarithms of rain and susceptibility": _logistic()}
    fires = len(np.unique(storms.groups))
    return fit_head(
        OCCURRENCE, storms, candidates, {STALEY.name: _staley}, folds=fires, inner_folds=inner_folds
    )


def train_postfire_risk(data: Path) -> Trained:
    """Fitted without repeated storms, and scored with them too, to show what leaving them out does."""
    storms = read_storms(data)
    # The served cuts come from one fire held out at a time, so each fold must find its own that way too.
    fitted = fit_occurrence(storms, inner_folds=len(np.unique(storms.groups)))
    repeated = fit_occurrence(read_storms(data, keep_repeats=True), inner_folds=2)
    fitted = fitted.with_comparisons(
        repeated.compare("Refitted with repeated storms left in", np.ones(len(repeated.data), dtype=np.bool_))
    )
    return Trained(
        task=POSTFIRE_RISK_TASK,
        name="western-us",
        evidence=Evidence.MEASURED,
        summary="A logistic model of rain and the basin's susceptibility, with a base rate for each region.",
        heads=[fitted],
        notes=[
            "Act on `warn`, not on a probability of 0.5, which would miss most flows.",
            "Most of its gain over `staley` is the regions' base rates. Within one region the two rank "
            "storms about equally well, and in `other_western_us` neither ranks them well.",
            "A probability is the share of flows among storms like those recorded. The two records sampled "
            "storms differently: the Southwest's lists many more for each basin, most without a flow, which "
            "lowers its rate and flatters the pooled scores.",
            "The susceptibility is M1's sum of its three basin terms, whose weights were fitted on southern "
            "Californian fires that are in this data. That favours both models there.",
            "Impossible rows are left out: four with a KF factor above 1, and the 20 of a badly burned "
            "basin with a dNBR of 0.44. A storm counts once on a basin, and a day on a fire that both "
            "records hold is taken from the later one.",
            "Twelve designs and five ways to set the cut were compared on these same fires, so the scores "
            "and the catch are slightly optimistic. A single new fire can fall well short of the catch.",
            "It knows the first years after a fire only, and does not model recovery.",
        ],
        credits=CREDITS,
    )
