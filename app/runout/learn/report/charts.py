"""The report's charts, beside the main plot. Each draws on one pair of axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from runout.core.arrays import Array
from runout.learn.figures import ACCENT, ALERT, INK, MUTED
from runout.learn.fitting import THIS_MODEL
from runout.learn.methods.common import Scaling
from runout.learn.methods.screening import rank_correlations
from runout.learn.plots import label_logarithmic, shown_rows
from runout.learn.study import Study

_MOST_BARS = 12
# The risk paper's test of a set of indicators.
_ENOUGH_CONTRIBUTION = 0.85


def residuals(study: Study, axes: Axes) -> None:
    """Held-out errors along the predictions, where a bias or a growing scatter shows."""
    fitted = study.fitted
    rows = shown_rows(fitted.predictions[THIS_MODEL])
    predicted, observed = fitted.predictions[THIS_MODEL][rows], fitted.observed[rows]
    log = fitted.head.target.log
    errors = observed / predicted if log else observed - predicted
    axes.axhline(1 if log else 0, color=INK, linewidth=0.8)
    axes.plot(predicted, errors, "o", color=ACCENT, markersize=3, markeredgewidth=0)
    if log and errors.max() > 5 * errors.min():
        axes.set_yscale("log")
        label_logarithmic(axes.yaxis)
    if log and predicted.max() > 10 * predicted.min():
        axes.set_xscale("log")
        label_logarithmic(axes.xaxis)
    axes.set(title="Residuals\nof the same rows", xlabel="Predicted")
    axes.set_ylabel("Observed / predicted" if log else "Observed - predicted")


def accuracies(study: Study, axes: Axes) -> None:
    """How often each method and baseline gave the right class."""
    scores = dict(reversed(study.fitted.head.validation.comparisons[0].scores.items()))
    colours = [ACCENT if name == THIS_MODEL else MUTED for name in scores]
    axes.barh(list(scores), [own["accuracy"] for own in scores.values()], color=colours, height=0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="Accuracy\non the same rows", xlim=(0, 1))


def importance(study: Study, axes: Axes) -> None:
    """The inputs whose shuffling costs the most."""
    order = np.argsort(study.probe.importance, kind="stable")[-_MOST_BARS:]
    names = [study.fitted.head.target.features[feature].name for feature in order]
    harm = study.probe.importance.clip(min=0)
    axes.barh(names, harm[order] / (harm.sum() or 1.0), color=ACCENT, height=0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.set(title="Importance", xlabel="Share of the harm done by shuffling")


def learning(study: Study, axes: Axes) -> None:
    """Held-out error by the number of rows learned from."""
    axes.plot(study.probe.rows, np.sqrt(study.probe.losses), "o-", color=ACCENT, markersize=4)
    axes.set(title="Would more rows help?", xlabel="Training rows", ylabel="Held-out RMS error, as learned")
    axes.set(xlim=(0, None), ylim=(0, 1.1 * np.sqrt(study.probe.losses.max()) or 1))


def convergence(method: str, curve: Sequence[float], step: str, error: str, axes: Axes) -> None:
    """A search's error after each of its steps."""
    axes.plot(np.arange(1, len(curve) + 1), curve, color=ACCENT)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(title=method, xlabel=step, ylabel=error)


def hidden_sizes(scores: dict[int, float], axes: Axes) -> None:
    """The network's search for its size."""
    best = max(scores, key=scores.__getitem__)
    axes.plot(list(scores), list(scores.values()), "o-", color=ACCENT, markersize=4)
    axes.plot(best, scores[best], "o", color=ALERT)
    axes.set_xticks(list(scores))
    axes.set(title="ann: hidden size", xlabel="Hidden neurons", ylabel="R2 of what the line leaves")


def correlations(names: Sequence[str], features: Array, axes: Axes) -> None:
    """Spearman's coefficient between each pair of indicators."""
    places, matrix = np.arange(len(names)), rank_correlations(features)
    axes.pcolormesh(places, places, matrix, cmap="RdBu", vmin=-1, vmax=1, edgecolors="white")
    for (row, column), rho in np.ndenumerate(matrix):
        colour = "white" if abs(rho) > 0.6 else INK
        axes.text(column, row, f"{round(rho, 1) + 0:.1f}", ha="center", va="center", size=6.5, color=colour)
    axes.set_xticks(places, [str(place + 1) for place in places])
    axes.set_yticks(places, [f"{name}  {place + 1}" for place, name in enumerate(names)], size=7.5)
    axes.invert_yaxis()
    axes.set_title("Rank correlations")


def contribution(features: Array, axes: Axes) -> None:
    """The share of the indicators' variance that their first principal components hold."""
    variances = np.linalg.svd(Scaling.standard(features)(features), compute_uv=False) ** 2
    shares, counts = variances.cumsum() / variances.sum(), np.arange(1, len(variances) + 1)
    enough = int(np.argmax(shares >= _ENOUGH_CONTRIBUTION)) + 1
    axes.bar(counts, variances / variances.sum(), color=MUTED)
    axes.plot(counts, shares, "o-", color=ACCENT, markersize=4)
    axes.axhline(_ENOUGH_CONTRIBUTION, color=ALERT, linewidth=0.8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xticks(counts)
    axes.set_title(f"Cumulative contribution: {enough} reach {_ENOUGH_CONTRIBUTION:.0%}")
    axes.set(xlabel="Principal components", ylabel="Share of variance")
