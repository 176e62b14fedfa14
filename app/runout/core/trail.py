"""How one row came by its answer. It is kept only for a caller who asks."""

from dataclasses import dataclass, field

from runout.core.manifest import Head
from runout.core.ranges import Range


@dataclass(frozen=True, slots=True)
class Trail:
    """The learned heads that answered, and each range that was checked: the value, and whether it was in."""

    heads: list[Head] = field(default_factory=list)
    ranges: list[tuple[Range, float, bool]] = field(default_factory=list)
