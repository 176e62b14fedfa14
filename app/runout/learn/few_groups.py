"""Widens an interval whose errors come from only a few groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from runout.core.arrays import Array
from runout.core.calibration import DEFAULT_LEVEL


def few_groups_factor(errors: Array, groups: NDArray[Any]) -> float:
    """By how much signed held-out errors understate those of a new group: 1 if each row is its own group.

    Conformal bounds count every row as a separate case, but the part of the errors that a group shares is
    seen only once a group. This is the ratio of Student's t at Satterthwaite's degrees of freedom for the
    two parts together, to t at one for each row.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, errors) / sizes
    shared, own = sizes @ means**2, np.sum((errors - means[group]) ** 2)
    if not shared or len(sizes) == len(errors):
        return 1.0
    freedom = (shared + own) ** 2 / (shared**2 / (len(sizes) - 1) + own**2 / (len(errors) - len(sizes)))
    by_group, by_row = stdtrit([freedom, len(errors) - 1], (1 + DEFAULT_LEVEL) / 2)
    return float(by_group / by_row)
