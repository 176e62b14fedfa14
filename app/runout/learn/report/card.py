"""Writes a model's card, which presents its manifest to people."""

import math
from collections.abc import Iterable, Iterator, Sequence

from runout.core.errors import rounded
from runout.core.learned.intervals import WIDENING_PER_RANGE, Calibration
from runout.core.learned.manifest import PLOT_FILE, Comparison, Head, Manifest
from runout.core.measures import LABELS
from runout.core.model import DEFAULT_LEVEL
from runout.core.target import Target
from runout.learn.dataset import with_or_without
from runout.learn.warning import CONFIDENCE


def write_card(manifest: Manifest) -> str:
    """Return the model's card in Markdown."""
    validated = [head for head in manifest.heads if head.validation.groups]
    targets = [head.target for head in validated]
    blocks = [
        f"# {manifest.task}: {manifest.name}",
        manifest.summary,
        f"Evidence: `{manifest.evidence}`. {manifest.evidence.meaning} Version `{manifest.version}`.",
        *(["## Before you rely on it", _bullets(manifest.notes)] if manifest.notes else []),
        *(["## Scores on held-out groups"] if manifest.overall else []),
        *_comparisons(manifest.overall),
        *([f"![Observed against predicted, on held-out groups]({PLOT_FILE})"] if validated else []),
        *(block for head in validated for block in _head(head, targets)),
        "## Data",
        _bullets(manifest.credits),
        f"Trained with seed {manifest.seed} and "
        f"{', '.join(f'{name} {version}' for name, version in manifest.libraries.items())}.",
    ]
    return "\n\n".join(blocks) + "\n"


def _head(head: Head, targets: Sequence[Target]) -> Iterator[str]:
    target, validation = head.target, head.validation
    case = ", ".join(f"{name} `{label}`" for name, label in target.when.items())
    yield f"## `{target.name}`" + (f" for {case}" if case else "") + with_or_without(target, targets, "`")
    inputs = "1 input" if len(target.features) == 1 else f"{len(target.features)} inputs"
    yield (
        f"Method: {head.method}, on {inputs}. Validation: {validation.scheme} "
        f"({validation.groups} groups). The scores of this model include the choice of method, "
        "which each fold made from its own training rows."
    )
    yield from _comparisons(validation.comparisons)
    if target.trigger:
        yield (
            f"The warning's cut is set to catch {target.trigger.catch:.0%} of events, with {CONFIDENCE:.0%} "
            "confidence over the groups. In the tables above, each fold set it from its own training rows, "
            "while the baselines' cuts had hindsight. The cuts that are served:"
        )
        cuts = [(f"`{label}`", printed(cut)) for label, cut in head.cuts.items()]
        yield _table((f"`{target.trigger.by}`", "Warn from a probability of"), cuts)
    if not target.classes:
        yield _interval(head)
    if head.interval_note:
        yield head.interval_note
    yield _table(
        ("Fitted range", "From", "To"),
        [(f"`{r.name}`", printed(r.low), printed(r.high)) for r in head.ranges],
    )


def interval_size(head: Head) -> str | None:
    """Return, as text, how far the 90% interval reaches to each side, or None if the head has none."""
    if head.errors is None:
        return None
    width = float(Calibration(head.errors).half_width(DEFAULT_LEVEL))
    return f"a factor of {math.exp(width):.2f}" if head.target.log else printed(width)


def _interval(head: Head) -> str:
    if (size := interval_size(head)) is None or head.validation.coverage is None:
        return "There are too few held-out rows to calibrate an interval, so the bounds are null."
    return (
        f"The 90% interval is {size} either way, and covered {head.validation.coverage:.1%} of held-out "
        f"measurements. Outside the fitted range it grows by up to {WIDENING_PER_RANGE:g} times that "
        "width for each range's width of distance: a rule, which no data can check."
    )


def _comparisons(comparisons: Iterable[Comparison]) -> Iterator[str]:
    for comparison in comparisons:
        yield f"{comparison.title} ({comparison.rows}):"
        yield _table(*score_table(comparison))


def score_table(comparison: Comparison) -> tuple[Sequence[str], Sequence[Sequence[str]]]:
    """Return a comparison's header and rows as text."""
    measures = list(dict.fromkeys(name for scores in comparison.scores.values() for name in scores))
    rows = [
        (name, *(printed(scores[measure]) if measure in scores else "-" for measure in measures))
        for name, scores in comparison.scores.items()
    ]
    return ("", *(LABELS.get(measure, measure) for measure in measures)), rows


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def printed(number: float) -> str:
    """Format a score to three significant digits, with thousands separators."""
    return f"{rounded(number, 3):,.12g}"
