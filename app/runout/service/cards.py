"""Model cards as trees of elements. A card may hold a user's text, so it never becomes HTML."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import BaseModel

from runout.core.errors import NotFoundError
from runout.core.learned import LearnedModel
from runout.core.model import Model

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode


class Element(BaseModel):
    """`target` is a link's address, or a picture's file."""

    tag: str
    children: list["Element | str"]
    target: str | None = None


def card_tree(model: Model) -> list[Element | str]:
    """The blocks of a model's card."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return list(_content(SyntaxTreeNode(parser.parse(model.card))))


def card_plot(model: Model) -> bytes:
    """The plot that a model's card shows."""
    if isinstance(model, LearnedModel) and model.plot:
        return model.plot
    raise NotFoundError(f"The model {model.name} has no plot.")


def _content(parent: "SyntaxTreeNode") -> Iterator[Element | str]:
    for node in parent.children:
        if node.type == "text":
            yield node.content
        elif node.type == "softbreak":
            yield " "
        elif node.type == "inline" or node.hidden:
            yield from _content(node)
        elif node.tag == "code":
            yield Element(tag="code" if node.type == "code_inline" else "pre", children=[node.content])
        else:
            target = node.attrs.get("href") or node.attrs.get("src")
            yield Element(tag=node.tag, children=list(_content(node)), target=str(target) if target else None)
