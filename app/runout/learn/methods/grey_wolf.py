"""The grey wolf optimiser, and the volume paper's Levy flight."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array

# The cost at a position. It may give up, and return infinity, once that is sure to pass the second argument.
Cost = Callable[[Array, float], float]

_LEADERS = 3
# The paper draws the exponent from [0, 3], but its Eq. 12 has no real value above 2 and overflows near 0.
_LEVY_EXPONENTS = (0.3, 2.0)
_LEVY_SCALE = 0.01


@dataclass(frozen=True)
class Hunt:
    """The best position found, and the least cost after each round."""

    best: Array
    costs: Array


def hunt(cost: Cost, grain: Array, wolves: int, rounds: int, levy: bool, random: np.random.Generator) -> Hunt:
    """Minimise a cost over the cube from -1 to 1, on a grid whose step in each dimension is `grain`.

    Only the three leaders steer the pack, so a wolf's cost matters only if it could be among them, and
    no cell of the grid is costed twice. A closing pack therefore costs almost nothing.
    """
    pack = random.uniform(-1, 1, (wolves, len(grain)))
    visited: set[tuple[int, ...]] = set()
    ranking: list[tuple[float, tuple[int, ...]]] = []
    costs = []
    for reach in np.linspace(2, 0, rounds):
        for cell in map(tuple, np.rint(pack / grain).astype(int).tolist()):
            if cell not in visited:
                visited.add(cell)
                to_beat = ranking[-1][0] if len(ranking) == _LEADERS else math.inf
                ranking = sorted([*ranking, (cost(grain * cell, to_beat), cell)])[:_LEADERS]
        costs.append(ranking[0][0])
        leaders = grain * np.array([cell for _, cell in ranking])[:, None]
        # Eqs. 4 to 8, where each leader has its own A and C.
        a, c = random.random((2, len(leaders), *pack.shape))
        pack = (leaders - reach * (2 * a - 1) * np.abs(2 * c * leaders - pack)).mean(axis=0)
        if levy:
            pack -= _LEVY_SCALE * levy_steps(pack.shape, random) * (pack - leaders[0])
        pack = pack.clip(-1, 1)
    return Hunt(grain * ranking[0][1], np.array(costs))


def levy_steps(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Heavy-tailed steps (Eqs. 10 to 12), with one random exponent for them all."""
    beta = random.uniform(*_LEVY_EXPONENTS)
    above = math.gamma(1 + beta) * math.sin(math.pi * beta / 2)
    below = math.gamma((1 + beta) / 2) * beta * 2 ** ((beta - 1) / 2)
    u, v = random.standard_normal((2, *shape))
    return np.asarray(u * (above / below / np.abs(v)) ** (1 / beta))
