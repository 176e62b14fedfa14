"""Trains `dbn`, the deep belief network that learns the index on simulated gullies."""

from pathlib import Path

import numpy as np

from runout.core.fields import Array
from runout.core.learned.manifest import Comparison
from runout.core.measures import THIS_MODEL, measure
from runout.core.model import Evidence
from runout.hazards.risk.grade import GRADE, GRADE_TARGET, GRADE_TASK
from runout.hazards.risk.training.index import graded_by_index, on_class_limits, simulated_survey
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, fit_head
from runout.learn.methods.dbn import DeepBeliefNetwork
from runout.learn.validation import ValidationProtocol, predict

_GULLIES = 5_000
_FRESH_GULLIES = 20_000
# An agency has about as few as the paper, which trained on 10.
_FEW_GRADES = (15, 100)
_DRAWS = 10


def _agreement(network: DeepBeliefNetwork, fresh: Dataset) -> dict[str, float]:
    grades = fresh.measured[GRADE.name]
    probabilities = predict(network, fresh.features(GRADE_TARGET), GRADE_TARGET.width)
    off = probabilities.argmax(axis=1) - grades
    return measure(grades, probabilities) | {
        "Share too low": float(np.mean(off < 0)),
        "Share two grades off": float(np.mean(np.abs(off) >= 2)),
    }


def _beside_guessing(title: str, network: DeepBeliefNetwork, known: Dataset, fresh: Dataset) -> Comparison:
    shares = np.bincount(known.measured[GRADE.name].astype(int)) / len(known)
    guessed = measure(fresh.measured[GRADE.name], np.tile(shares, (len(fresh), 1)))
    scores = {THIS_MODEL: _agreement(network, fresh), "the grades' frequencies alone": guessed}
    return Comparison(title=title, rows=len(fresh), scores=scores)


def _pretraining(known: Dataset, fresh: Dataset, graded: int) -> tuple[Comparison, Array]:
    """Score the network with and without pre-training on `graded` rows, and return each draw's gain too."""
    features, grades = known.features(GRADE_TARGET), known.measured[GRADE.name].astype(int)
    runs: dict[str, list[dict[str, float]]] = {"pre-trained": [], "not pre-trained": []}
    for draw in range(_DRAWS):
        rows = np.random.default_rng(draw).permutation(len(known))
        network = DeepBeliefNetwork(monotonic=True, ungraded=features[rows[graded:]], random_state=draw)
        for scores, epochs in zip(runs.values(), (network.pretrain_epochs, 0), strict=True):
            network.set_params(pretrain_epochs=epochs).fit(features[rows[:graded]], grades[rows[:graded]])
            scores.append(_agreement(network, fresh))
    means = {
        name: {key: round(float(np.mean([run[key] for run in scores])), 5) for key in scores[0]}
        for name, scores in runs.items()
    }
    title = f"Fresh gullies, after fine-tuning on {graded:,} grades; mean of {_DRAWS} draws"
    with_it, without = ([run["accuracy"] for run in scores] for scores in runs.values())
    return Comparison(title=title, rows=len(fresh), scores=means), 100 * np.subtract(with_it, without)


def train_dbn(data: Path) -> Trained:
    """Train on simulated gullies, and score on fresh ones drawn with another seed. No data is read."""
    known, fresh = simulated_survey(_GULLIES, SEED), simulated_survey(_FRESH_GULLIES, SEED + 1)
    candidates = {"deep belief network": DeepBeliefNetwork(monotonic=True)}
    # The network is slow to train on thousands of rows, and fresh gullies test it further below.
    fitted = fit_head(GRADE_TARGET, known, candidates, {}, ValidationProtocol(folds=3, inner_folds=2))
    trials = {
        "Fresh simulated gullies": fresh,
        "The same, with every value on a class limit": graded_by_index(on_class_limits(fresh.columns)),
    }
    comparisons = [_beside_guessing(title, fitted.estimator, known, rows) for title, rows in trials.items()]
    gains = []
    for graded in (*_FEW_GRADES, _GULLIES):
        comparison, gain = _pretraining(known, fresh, graded)
        comparisons.append(comparison)
        gains.append(f"{gain.mean():+.2f} ± {gain.std(ddof=1) / _DRAWS**0.5:.2f} with {graded:,} grades")
    return Trained(
        task=GRADE_TASK,
        name="dbn",
        evidence=Evidence.SIMULATED,
        summary="A deep belief network that learned the index on simulated gullies: a start for your own.",
        heads=[fitted.with_comparisons(*comparisons)],
        notes=[
            "It knows nothing that `index` does not. Its accuracy is agreement with the index, and its "
            "probabilities say how likely the index is to give each grade. Its use is to be fine-tuned on "
            "expert grades with `runout train`.",
            "It reads each indicator as its class in the index, and hardly sees where a value lies inside "
            "its class. That makes the index easy to learn. If your experts draw other limits, write them "
            "down for `runout index`, or let `runout train` try a forest too.",
            "Where several values sit exactly on class limits, its few errors are one grade too low, which "
            "is the unsafe side. The table of such gullies below gives their share.",
            "Eight designs of those inputs were compared on these same fresh gullies.",
            "No weight is negative, so raising an indicator never lowers the grade.",
            f"What pre-training on {_GULLIES:,} gullies gained over none, in points of accuracy with the "
            f"standard error: {'; '.join(gains)}.",
        ],
        credits=[f"{_GULLIES:,} simulated gullies, graded by the bundled index. No measurement was used."],
    )
