"""Draws figures as small SVG files that come out the same, byte for byte, on every run."""

import io
import re
from collections.abc import Callable, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_COORDINATES = re.compile(r' (?:d|x|y|transform)="[^"]*"')


def draw(panels: Sequence[Panel], size: tuple[float, float] = (4.4, 4.0), across: int = 2) -> str:
    """One SVG with the panels in a grid. `size` is that of each, in inches."""
    across = min(across, len(panels))
    down = -(-len(panels) // across)
    # Starting from the defaults keeps a user's own matplotlibrc out of the file.
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
        for place, panel in enumerate(panels, start=1):
            panel(figure.add_subplot(down, across, place))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    return _COORDINATES.sub(_shortened, svg[svg.index("<svg") :])


def _shortened(attribute: re.Match[str]) -> str:
    """A hundredth of a point is finer than any screen, and halves the file."""
    return " " + " ".join(re.sub(r"(\.\d\d)\d+", r"\1", attribute[0]).split())
