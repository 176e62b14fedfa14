"""Draws a model's main plot and its report's charts, as small SVG files that are the same on every run.

The main plot sets what was observed against what was predicted without the row's group. Each chart is a
function that draws on one pair of axes.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter
from sklearn.metrics import confusion_matrix

from runout.core.fields import Array, Indices
from runout.core.measures import THIS_MODEL
from runout.core.target import Target
from runout.learn.dataset import with_or_without
from runout.learn.fitting import FittedHead
from runout.learn.inspection import HeldOutBehaviour
from runout.learn.methods.common import Scaling
from runout.learn.methods.wrappers import rank_correlations

INK, ACCENT, ALERT, MUTED = "#22303c", "#1f6f9f", "#c8501e", "#9aa7b1"

Panel = Callable[[Axes], None]

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "runout",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    # Otherwise a third of the drawing goes into finding that nothing lies above the axes.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_COORDINATES = re.compile(r' (?:d|x|y|transform)="[^"]*"')

_LEAST_GAP_POINTS = 4
_MOST_POINTS = 250
_RELIABILITY_BINS = 10

_MOST_BARS = 12
# The risk paper's test of a set of indicators.
_ENOUGH_CONTRIBUTION = 0.85


def draw(panels: Sequence[Panel], size: tuple[float, float] = (4.4, 4.0), across: int = 2) -> str:
    """Return one SVG with the panels in a grid. `size` is that of each panel, in inches."""
    across = min(across, len(panels))
    down = -(-len(panels) // across)
    # Starting from the defaults keeps a user's own matplotlibrc out of the file.
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(size[0] * across, size[1] * down), dpi=72)
        FigureCanvasSVG(figure)
        for place, panel in enumerate(panels, start=1):
            panel(figure.add_subplot(down, across, place))
        # A figure that has its own layout engine is drawn twice each time that it is saved.
        layout = ConstrainedLayoutEngine()
        layout.execute(figure)
        # Only a figure that has been laid out knows where its labels lie.
        if crowded := [axes for axes in figure.axes if _is_crowded(axes)]:
            for axes in crowded:
                axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
            layout.execute(figure)
        svg = _svg(figure)
    return _COORDINATES.sub(_shortened, svg[svg.index("<svg") :])


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()


def _is_crowded(axes: Axes) -> bool:
    """Return whether neighbouring labels on the horizontal axis overprint or run together."""
    low, high = sorted(axes.get_xlim())
    shown = (label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high)
    boxes = [label.get_window_extent() for label in shown]
    return any(right.x0 - left.x1 < _LEAST_GAP_POINTS for left, right in pairwise(boxes))


def _shortened(attribute: re.Match[str]) -> str:
    """Cut coordinates to a hundredth of a point, which is finer than any screen and halves the file."""
    return " " + " ".join(re.sub(r"(\.\d\d)\d+", r"\1", attribute[0]).split())


def main_plot(heads: Sequence[FittedHead], plotted_as: Mapping[str, str] = {}) -> str:
    """Return an SVG with a panel for each head. `plotted_as` replaces targets' names in the titles."""
    targets = [fitted.head.target for fitted in heads]
    return draw([partial(main_panel, fitted, beside=targets, plotted_as=plotted_as) for fitted in heads])


def main_panel(
    fitted: FittedHead, axes: Axes, beside: Sequence[Target] = (), plotted_as: Mapping[str, str] = {}
) -> None:
    """Draw a head's held-out amounts with their intervals, its reliability curve or its confusion matrix."""
    target = fitted.head.target
    if not target.classes:
        _amounts(fitted, axes)
    elif len(target.classes) == 2:
        _reliability(fitted, axes)
    else:
        confusion(fitted, axes)
    name = plotted_as.get(target.name, target.name)
    title = ", ".join([name, *target.when.values()]) + with_or_without(target, beside)
    axes.set_title(f"{title}\n{_caption(fitted)}")


def confusion(fitted: FittedHead, axes: Axes) -> None:
    """Draw how often each observed class was predicted as each class."""
    labels = fitted.head.target.classes
    codes = np.arange(len(labels))
    likeliest = fitted.predictions[THIS_MODEL].argmax(axis=1)
    counts = confusion_matrix(fitted.observed.astype(int), likeliest, labels=codes)
    axes.pcolormesh(codes, codes, counts, cmap="Blues", vmin=0, edgecolors="white")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else INK if count else MUTED
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(codes, labels)
    axes.set_yticks(codes, labels)
    axes.set(title="Confusion matrix\nof the likeliest class", xlabel="Predicted", ylabel="Observed")


def _shown_rows(predicted: Array) -> Indices:
    """Return every row, or for a large table an even sample along the predictions."""
    places = np.linspace(0, len(predicted) - 1, min(len(predicted), _MOST_POINTS)).round().astype(np.intp)
    return np.argsort(predicted, kind="stable")[places]


def _label_logarithmic(axis: Axis) -> None:
    """Put plain numbers on a logarithmic axis, with more of them where it spans few decades."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,), numticks=9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _plain(value)))


def _plain(value: float) -> str:
    return f"{value:g}" if value < 1e4 else f"{value:.0e}".replace("e+0", "e").replace("e+", "e")


def _caption(fitted: FittedHead) -> str:
    rows = len(fitted.data)
    sampled = not fitted.head.target.classes and rows > _MOST_POINTS
    return f"{rows:,} held-out rows" + (f" ({_MOST_POINTS} shown)" if sampled else "")


def _amounts(fitted: FittedHead, axes: Axes) -> None:
    target, held_out = fitted.head.target, fitted.held_out
    rows = _shown_rows(fitted.predictions[THIS_MODEL])
    observed, predicted = fitted.observed[rows], fitted.predictions[THIS_MODEL][rows]
    missed = np.zeros(len(rows), dtype=np.bool_)
    if fitted.head.errors is not None and held_out.half_width is not None:
        low, high = (
            target.from_learned(held_out.predicted + side * held_out.half_width, fitted.data.columns)[rows]
            for side in (-1, 1)
        )
        missed = (observed < low) | (observed > high)
        # One path, broken by NaN, is a fifth of the size of a line a row.
        bars = np.column_stack([low, high, np.full(len(rows), np.nan)]).ravel()
        axes.plot(predicted.repeat(3), bars, color=MUTED, alpha=0.5, linewidth=0.8, label="90% interval")
    axes.plot(predicted[~missed], observed[~missed], "o", color=ACCENT, markersize=3, markeredgewidth=0)
    if missed.any():
        axes.plot(predicted[missed], observed[missed], "x", color=ALERT, markersize=4, label="Outside it")
    span = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    axes.plot(span, span, color=INK, linewidth=0.8, label="Perfect prediction")
    if target.log and span[0] > 0 and span[1] > 10 * span[0]:
        axes.set(xscale="log", yscale="log")
        _label_logarithmic(axes.xaxis)
        _label_logarithmic(axes.yaxis)
    axes.set(xlabel="Predicted", ylabel="Observed")
    axes.legend(loc="upper left")


def _reliability(fitted: FittedHead, axes: Axes) -> None:
    probability = fitted.predictions[THIS_MODEL][:, 1]
    bins = np.array_split(np.argsort(probability, kind="stable"), min(_RELIABILITY_BINS, len(probability)))
    predicted, observed = (
        [values[rows].mean() for rows in bins] for values in (probability, fitted.observed)
    )
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.8, label="Perfect calibration")
    axes.plot(predicted, observed, "o-", color=ACCENT, markersize=4, label="Equal shares of the rows")
    axes.set(xlabel="Predicted probability", ylabel="Observed frequency")
    axes.legend(loc="upper left")


def residuals(fitted: FittedHead, axes: Axes) -> None:
    """Draw the held-out errors along the predictions, where a bias or a growing scatter shows."""
    rows = _shown_rows(fitted.predictions[THIS_MODEL])
    predicted, observed = fitted.predictions[THIS_MODEL][rows], fitted.observed[rows]
    log = fitted.head.target.log
    errors = observed / predicted if log else observed - predicted
    axes.axhline(1 if log else 0, color=INK, linewidth=0.8)
    axes.plot(predicted, errors, "o", color=ACCENT, markersize=3, markeredgewidth=0)
    if log and errors.max() > 5 * errors.min():
        axes.set_yscale("log")
        _label_logarithmic(axes.yaxis)
    if log and predicted.max() > 10 * predicted.min():
        axes.set_xscale("log")
        _label_logarithmic(axes.xaxis)
    axes.set(title="Residuals\nof the same rows", xlabel="Predicted")
    axes.set_ylabel("Observed / predicted" if log else "Observed - predicted")


def accuracies(fitted: FittedHead, axes: Axes) -> None:
    """Draw how often each method and baseline gave the right class."""
    scores = dict(reversed(fitted.head.validation.comparisons[0].scores.items()))
    colours = [ACCENT if name == THIS_MODEL else MUTED for name in scores]
    axes.barh(list(scores), [own["accuracy"] for own in scores.values()], color=colours, height=0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="Accuracy\non the same rows", xlim=(0, 1))


def importance(target: Target, behaviour: HeldOutBehaviour, axes: Axes) -> None:
    """Draw the permutation importance of the inputs that matter most."""
    order = np.argsort(behaviour.importance, kind="stable")[-_MOST_BARS:]
    names = [target.features[feature].name for feature in order]
    harm = behaviour.importance.clip(min=0)
    axes.barh(names, harm[order] / (harm.sum() or 1.0), color=ACCENT, height=0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.set(title="Importance", xlabel="Share of the harm done by shuffling")


def learning(behaviour: HeldOutBehaviour, axes: Axes) -> None:
    """Draw the learning curve: the held-out error by the number of training rows."""
    axes.plot(behaviour.rows, np.sqrt(behaviour.losses), "o-", color=ACCENT, markersize=4)
    axes.set(title="Would more rows help?", xlabel="Training rows", ylabel="Held-out RMS error, as learned")
    axes.set(xlim=(0, None), ylim=(0, 1.1 * np.sqrt(behaviour.losses.max()) or 1))


def convergence(method: str, curve: Sequence[float], step: str, error: str, axes: Axes) -> None:
    """Draw a search's error after each of its steps. `step` and `error` label the axes."""
    axes.plot(np.arange(1, len(curve) + 1), curve, color=ACCENT)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(title=method, xlabel=step, ylabel=error)


def hidden_sizes(scores: dict[int, float], axes: Axes) -> None:
    """Draw the score of each size of hidden layer that the network tried."""
    best = max(scores, key=scores.__getitem__)
    axes.plot(list(scores), list(scores.values()), "o-", color=ACCENT, markersize=4)
    axes.plot(best, scores[best], "o", color=ALERT)
    axes.set_xticks(list(scores))
    axes.set(title="ann: hidden size", xlabel="Hidden neurons", ylabel="R2 of what the line leaves")


def correlations(names: Sequence[str], features: Array, axes: Axes) -> None:
    """Draw Spearman's coefficient between each pair of indicators."""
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
    """Draw the share of the indicators' variance that their first principal components hold."""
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
