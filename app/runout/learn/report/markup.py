"""Pieces of HTML. Every function takes plain text, and escapes it."""

import base64
import re
from collections.abc import Collection, Iterable, Sequence
from html import escape

from runout.learn.figures import Panel, draw


def element(tag: str, text: str, style: str = "") -> str:
    """Text in an element, with `quoted` names set as code."""
    content = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    return f'<{tag} class="{style}">{content}</{tag}>' if style else f"<{tag}>{content}</{tag}>"


def bullets(items: Iterable[str]) -> str:
    """A list."""
    return f"<ul>{''.join(element('li', item) for item in items)}</ul>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], marked: Collection[str] = ()) -> str:
    """A table whose rows are named by their first cell. Those in `marked` stand out."""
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
    """A few headline figures, each under its label."""
    pairs = (f"<div>{element('dt', label)}{element('dd', value)}</div>" for label, value in figures.items())
    return f"<dl>{''.join(pairs)}</dl>"


def charts(panels: dict[str, Panel], size: tuple[float, float], style: str = "pair") -> str:
    """A row of charts, each by its description."""
    images = (
        f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(draw([panel], size).encode()).decode()}">'
        for description, panel in panels.items()
    )
    return f'<div class="{style}">{"".join(images)}</div>'
