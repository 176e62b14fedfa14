"""Writes the training report: one HTML file that needs nothing else. All text in it is escaped."""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from importlib.resources import files
from itertools import chain

import numpy as np

from runout.core.learned.manifest import Comparison, Manifest
from runout.core.measures import LABELS, THIS_MODEL, papers_measures
from runout.core.task import Task
from runout.learn.comparison import MethodSelection, deciding_measure
from runout.learn.fitting import FittedHead
from runout.learn.inspection import formula, inner_attribute
from runout.learn.methods.common import varies
from runout.learn.methods.wrappers import (
    MOST_INFLATION,
    SIGNIFICANCE,
    inflation_factors,
    screen,
    spearman,
)
from runout.learn.report import plots
from runout.learn.report.card import interval_size, printed, score_table
from runout.learn.report.plots import Panel, confusion, draw, main_panel
from runout.learn.train import Training
from runout.learn.workers import spread

REPORT_FILE = "report.html"

# A line of the page: its text, or its parts in turn, some of which may still be being drawn.
Block = Iterable[str]

_LARGE, _WIDE, _SMALL = (4.6, 3.9), (4.6, 3.0), (3.2, 2.4)
_MOST_INPUTS_LISTED = 15
# For each method that searches: what it counts, and the error that it follows.
_SEARCHES = {
    "gwo-svr": ("Round", "Cross-validated RMSE"),
    "igwo-svr": ("Round", "Cross-validated RMSE"),
    "mep": ("Generation", "Training MAE"),
    "ann": ("Epoch", "Early-stopping RMSE"),
}


def begin_sections(training: Training) -> list[Block]:
    """Return the report's section for each head, without waiting for workers to draw the charts."""
    return [block for selection in training.selections for block in _section(selection)]


def write_report(task: Task, manifest: Manifest, sections: Iterable[Block]) -> str:
    """Return the report's HTML, which holds no script and loads nothing."""
    libraries = ", ".join(f"{name} {version}" for name, version in manifest.libraries.items())
    warnings = f"<aside><h3>Before you rely on it</h3>{bullets(manifest.notes)}</aside>"
    blocks = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        element("title", f"{manifest.name}: training report"),
        f"<style>{files(__package__).joinpath('style.css').read_text(encoding='utf-8')}</style>",
        element("p", f"Runout training report for `{manifest.task}`, version `{manifest.version}`", "aside"),
        element("h1", f"{task.title}: {manifest.name}"),
        element("p", f"{' '.join(manifest.credits)} {manifest.evidence.meaning}"),
        warnings if manifest.notes else "",
        *sections,
        element("footer", f"Trained with seed {manifest.seed} and {libraries}."),
    ]
    return "\n".join(map("".join, blocks)) + "\n"


def _section(selection: MethodSelection) -> Iterator[Block]:
    fitted, head = selection.fitted, selection.fitted.head
    yield element("h2", selection.title)
    yield tiles(_headlines(fitted))
    panels: dict[str, Panel] = {"Observed against predicted": partial(main_panel, fitted)}
    if not head.target.classes:
        panels["Residuals"] = partial(plots.residuals, fitted)
    elif len(head.target.classes) == 2:
        panels["Confusion matrix, cut at 0.5"] = partial(confusion, fitted)
    else:
        panels["Accuracy of each method"] = partial(plots.accuracies, fitted)
    yield charts(panels, _LARGE)

    yield element("h3", "Methods and baselines")
    yield element(
        "p",
        f"Validation: {head.validation.scheme}. The first line includes the choice of method, which each "
        "fold made from its own training rows, so it is the score to quote. A method marked as against "
        "physics broke one of the task's trends, and could not be chosen. A bundled model or a published "
        "equation is flattered if it was fitted to these same rows.",
        "aside",
    )
    first, *others = head.validation.comparisons
    yield table(*score_table(_with_papers_measures(first, fitted)), marked=[THIS_MODEL])
    for comparison in others:
        yield element("p", f"{comparison.title} ({comparison.rows}):", "aside")
        yield table(*score_table(comparison), marked=[THIS_MODEL])

    yield element("h3", "Inputs")
    panels = {
        "Importance": partial(plots.importance, head.target, selection.behaviour),
        "Learning curve": partial(plots.learning, selection.behaviour),
    }
    yield charts(panels, _WIDE)
    yield from _indicators(fitted) if head.target.classes else _screening(fitted)
    yield from _convergence(selection)
    texts = {name: formula(method, head.target) for name, method in selection.methods.items()}
    if formulas := [f"{name}: `{text}`" for name, text in texts.items() if text]:
        yield element("h3", "Formulas")
        yield element("p", "Each holds inside the fitted range. Angles in tan and atan are radians.", "aside")
        yield bullets(formulas)


def _headlines(fitted: FittedHead) -> dict[str, str]:
    head = fitted.head
    scores, measure = head.validation.comparisons[0].scores[THIS_MODEL], deciding_measure(head)
    figures = {"Method": head.method, "Rows, groups": f"{len(fitted.data):,}, {head.validation.groups:,}"}
    figures[f"Held-out {LABELS[measure]}"] = printed(scores[measure])
    if head.target.classes:
        return figures | {"Held-out accuracy": f"{scores['accuracy']:.0%}"}
    if (size := interval_size(head)) is None:
        return figures | {"90% interval": "too few rows"}
    size = (
        size.replace("a factor of", "\N{MULTIPLICATION SIGN} or \N{DIVISION SIGN}")
        if head.target.log
        else f"\N{PLUS-MINUS SIGN} {size}"
    )
    return figures | {
        "90% interval": size,
        "Its held-out coverage": f"{head.validation.coverage:.0%}",
    }


def _with_papers_measures(comparison: Comparison, fitted: FittedHead) -> Comparison:
    if fitted.head.target.classes:
        return comparison
    scores = {
        name: {key: own[key] for key in ("rmse_ln", "rmse", "mape_percent") if key in own}
        | papers_measures(fitted.observed, fitted.predictions[name])
        for name, own in comparison.scores.items()
    }
    return comparison.model_copy(update={"scores": scores})


def _screening(fitted: FittedHead) -> Iterator[str]:
    target = fitted.head.target
    features, values = fitted.data.features(target), fitted.data.learned(target)
    (rho, p_values), inflation = spearman(features, values), inflation_factors(features)
    verdicts = np.where(varies(features), np.where(screen(features, values), "keeps", "drops"), "constant")
    rows = [
        (
            target.features[place].name,
            f"{rho[place]:.2f}",
            f"{p_values[place]:.3f}" if p_values[place] >= 0.001 else "below 0.001",
            printed(inflation[place]) if inflation[place] < 1000 else "above 1,000",
            verdicts[place],
        )
        for place in np.argsort(-np.abs(rho), kind="stable")[:_MOST_INPUTS_LISTED]
    ]
    yield table(("Input", "Spearman's rho", "p", "Variance inflation", "Screening"), rows)
    yield element(
        "p",
        f"A screened method takes inputs with p below {SIGNIFICANCE:g}, strongest first, while no variance "
        f"inflation factor among them passes {MOST_INFLATION:g}. The other methods read every input.",
        "aside",
    )


def _indicators(fitted: FittedHead) -> Iterator[Block]:
    target = fitted.head.target
    names, features = [feature.name for feature in target.features], fitted.data.features(target)
    panels: dict[str, Panel] = {
        "Correlations of the indicators": partial(plots.correlations, names, features),
        "Cumulative contribution": partial(plots.contribution, features),
    }
    yield charts(panels, _LARGE)


def _convergence(selection: MethodSelection) -> Iterator[Block]:
    panels: dict[str, Panel] = {}
    for name, method in selection.methods.items():
        if (curve := inner_attribute(method, "loss_curve_")) is not None:
            panels[name] = partial(plots.convergence, name, curve, "Iteration", "Training loss")
        elif name in _SEARCHES:
            panels[name] = partial(
                plots.convergence, name, inner_attribute(method, "convergence_"), *_SEARCHES[name]
            )
        if search := inner_attribute(method, "search_"):
            panels["Search for the hidden size"] = partial(plots.hidden_sizes, search)
    yield element("h3", "Convergence")
    if panels:
        yield element("p", "Each search as it ran on all rows, on the scale where it learns.", "aside")
        yield charts(panels, _SMALL, "trio")
    else:
        yield element(
            "p", "These methods run no search. The curve above shows how they settle with more rows.", "aside"
        )


def element(tag: str, text: str, style: str = "") -> str:
    """Return an element that holds the escaped text, with `quoted` names set as code."""
    content = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    return f'<{tag} class="{style}">{content}</{tag}>' if style else f"<{tag}>{content}</{tag}>"


def bullets(items: Iterable[str]) -> str:
    """Return a bulleted list of the items."""
    return f"<ul>{''.join(element('li', item) for item in items)}</ul>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], marked: Collection[str] = ()) -> str:
    """Return a table whose rows are named by their first cell. The rows named in `marked` stand out."""
    body = "".join(
        ('<tr class="marked">' if name in marked else "<tr>")
        + element("th", name)
        + "".join(element("td", cell) for cell in cells)
        + "</tr>"
        for name, *cells in rows
    )
    head = "".join(element("th", label) for label in header)
    return f'<div class="scrolls"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def tiles(figures: dict[str, str]) -> str:
    """Return a row of headline figures, each under its label."""
    pairs = (f"<div>{element('dt', label)}{element('dd', value)}</div>" for label, value in figures.items())
    return f"<dl>{''.join(pairs)}</dl>"


def charts(panels: dict[str, Panel], size: tuple[float, float], style: str = "pair") -> Block:
    """Return a row of embedded charts. Each key is its chart's alternative text; `size` is in inches."""
    drawn = spread(partial(draw, [panel], size) for panel in panels.values())
    images = (
        f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(svg.encode()).decode()}">'
        for description, svg in zip(panels, drawn, strict=True)
    )
    return chain([f'<div class="{style}">'], images, ["</div>"])
