"""The indicators as a trained model reads them: dimensionless, from 0 to 1.

Min-max scaling would press most gullies against zero, since outflows span five orders of magnitude. A rank
is the indicator's class in the bundled index, plus a little for its way towards the next limit. That keeps
the order of values inside a class, so a forest can still learn limits that lie elsewhere.
"""

import numpy as np

from runout.core.arrays import Array
from runout.hazards.risk.index import BUNDLED_INDEX, TOP_CLASS
from runout.hazards.risk.indicators import NAMES

RANKS = tuple(f"rank_of_{name}" for name in NAMES)
# A network takes the way as part of the class, so a round value on a limit, which has come no way, looks
# milder than its class by half of this. Stored models were fitted with it: it must never change.
_WITHIN_CLASS = 0.02

# The first and the last class are open-ended; each is taken to be as wide as its neighbour.
_EDGES = np.pad(np.log(BUNDLED_INDEX.limits), ((0, 0), (1, 1)), mode="reflect", reflect_type="odd")
_STARTS, _WIDTHS = _EDGES[:, :-1].ravel(), np.diff(_EDGES).ravel()
_FIRST_CELL = np.arange(len(NAMES))[:, None] * (TOP_CLASS + 1)


def ranks(values: Array) -> Array:
    """The ranks of a matrix with a row an indicator."""
    classes = BUNDLED_INDEX.classes(values)
    cells = _FIRST_CELL + classes.astype(np.intp)
    way = ((np.log(values) - _STARTS[cells]) / _WIDTHS[cells]).clip(0.0, 1.0)
    return np.asarray((classes + _WITHIN_CLASS * way) / (TOP_CLASS + _WITHIN_CLASS))
