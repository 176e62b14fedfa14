"""The errors that Runout explains to its users, and helpers to word them. Their messages are safe to show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning or an error about one row or request."""

    code: str
    field: str | None
    message: str


class RunoutError(Exception):
    """A failure whose message names its cause."""


class InvalidInputError(RunoutError):
    """The input cannot be answered as it stands."""

    def __init__(self, message: str, notices: Sequence[Notice] = ()) -> None:
        super().__init__(message)
        self.notices = tuple(notices)

    @classmethod
    def of(cls, *notices: Notice) -> "InvalidInputError":
        """Return an error that lists these faults, each after the field that it concerns."""
        return cls(" ".join(f"{n.field}: {n.message}" if n.field else n.message for n in notices), notices)


def refusal(code: str, field: str | None, message: str) -> InvalidInputError:
    """Return the error for a request that has one fault."""
    return InvalidInputError.of(Notice(code, field, message))


class NotFoundError(RunoutError):
    """No task, model or record has that name."""


class TooLargeError(RunoutError):
    """The input passes a stated limit of size."""


class UnavailableError(RunoutError):
    """The request cannot be answered now, but may be if it is sent again."""


class ModelError(RunoutError):
    """A model cannot be trained, exported or loaded."""


class NotInstalledError(RunoutError):
    """The request needs libraries that this installation lacks."""


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Turn a missing library, in the imports of this block, into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NotInstalledError(
            f"{what} needs {error.name}, which is not installed. Install Runout with its {extra} extra: "
            f"run make setup, or pip install '.[{extra}]' in its folder (runout[{extra}])."
        ) from None


def without_repeats(pairs: list[tuple[str, Any]], message: str = "It is given twice.") -> dict[str, Any]:
    """Return the members of a JSON object or a query as a dict.

    A name that is given twice is refused, since keeping either value would be a guess.
    """
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise refusal("repeated", name, message)
    return members


def rounded(number: float, digits: int) -> float:
    """Round a number to `digits` significant digits."""
    return float(f"{number:.{digits}g}")
