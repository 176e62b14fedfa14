"""A model's main plot: what was observed, against what was predicted without the row's group."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from sklearn.metrics import confusion_matrix

from runout.core.arrays import Array, Indices
from runout.core.target import Target
from runout.learn.figures import ACCENT, ALERT, INK, MUTED, draw
from runout.learn.fitting import THIS_MODEL, FittedHead
from runout.learn.readiness import with_or_without

_MOST_POINTS = 250
_RELIABILITY_BINS = 10


def main_plot(heads: Sequence[FittedHead]) -> str:
    """An SVG with a panel a head."""
    targets = [fitted.head.target for fitted in heads]
    return draw([partial(main_panel, fitted, beside=targets) for fitted in heads])


def main_panel(fitted: FittedHead, axes: Axes, beside: Sequence[Target] = ()) -> None:
    """Amounts with their intervals, an event's frequency by its probability, or grades against grades."""
    target = fitted.head.target
    if not target.classes:
        _amounts(fitted, axes)
    elif len(target.classes) == 2:
        _reliability(fitted, axes)
    else:
        confusion(fitted, axes)
    # Measurements that were published as ratios are fitted with a divisor of 1, and have no unit.
    as_ratio = target.per and (fitted.data.columns[target.per] == 1).all()
    name = f"{target.name} / {target.per}" if as_ratio else target.name
    title = ", ".join([name, *target.when.values()]) + with_or_without(target, beside)
    axes.set_title(f"{title}\n{_caption(fitted)}")


def confusion(fitted: FittedHead, axes: Axes) -> None:
    """How often each observed class was given each class."""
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


def shown_rows(predicted: Array) -> Indices:
    """Every row, or of a large table an even sample along the predictions."""
    places = np.linspace(0, len(predicted) - 1, min(len(predicted), _MOST_POINTS)).round().astype(np.intp)
    return np.argsort(predicted, kind="stable")[places]


def label_logarithmic(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, with more of them where it spans few decades."""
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
    rows = shown_rows(fitted.predictions[THIS_MODEL])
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
        label_logarithmic(axes.xaxis)
        label_logarithmic(axes.yaxis)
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
