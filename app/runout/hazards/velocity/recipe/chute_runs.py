"""The chute's three sets of simulated runs, and the terms of mechanics that its models read from them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from runout.core.arrays import Array
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.simulation.campaign import finished
from runout.hazards.velocity.simulation.designs import BOX_TABLE, REPEATED_RUNS, printed
from runout.hazards.velocity.simulation.rig import RESOLUTIONS, Design
from runout.learn.dataset import Dataset
from runout.learn.graph import Graph, Tensor

# For a model that covers the whole box: each input's own range is the only limit.
BOX_SPEED = replace(CHUTE_SPEED, joint_range=False)
# The columns of its features.
ANGLE, LENGTH, VOLUME, RESTITUTION, ROLLING, STATIC = range(len(Design._fields))

LIMITS = (
    "The runs are simulations of a chute up to 3 m long. Nothing here holds for a real slope.",
    "The velocity is the front's greatest on its way to the foot. On a gentle, rough bed that is the speed "
    "of the heap's collapse, and the grains then stop short.",
    "Out of range, the speed is held to that of a free fall from the top of the heap, and its upper bound to "
    "that of a frictionless dam break.",
)
CREDITS = (
    "Runout's own simulated runs, made by `runout simulate chute` on LIGGGHTS 3.8.",
    "Simulated (discrete element) runs: the 29 distinct rows printed in Table 4 of 'Machine learning-based "
    "landslide velocity prediction model: incorporating multi-expression programming and discrete element "
    "modeling', doi:10.21203/rs.3.rs-4643461/v1. They ship with Runout.",
)


def printed_runs() -> Dataset:
    """The paper's runs, in which four inputs rise together."""
    return _as_dataset(printed())


def box_runs() -> Dataset:
    """Runout's runs, in which all six vary independently."""
    runs = finished(BOX_TABLE, RESOLUTIONS["standard"])
    return _as_dataset({design: speeds.front_velocity_m_s for design, speeds in runs.items()})


def repeated_runs() -> Dataset:
    """Runout's runs of the paper's designs."""
    runs = finished(REPEATED_RUNS, RESOLUTIONS["standard"])
    return _as_dataset({design: runs[design].front_velocity_m_s for design in printed()})


def _as_dataset(runs: Mapping[Design, float]) -> Dataset:
    columns = dict(zip(Design._fields, np.array(list(runs)).T, strict=True))
    measured = {BOX_SPEED.name: np.array(list(runs.values()))}
    return Dataset.of(FRONT_VELOCITY_CHUTE, columns, measured, np.arange(len(runs)), "run")


def forces(features: Array) -> tuple[Array, Array]:
    """Along the bed, as shares of a grain's weight: sin a; and -mu cos a, in rolling and in sliding."""
    angle = np.radians(features[:, [ANGLE]])
    return np.sin(angle), -features[:, [ROLLING, STATIC]] * np.cos(angle)


def write_forces(graph: Graph, features: Tensor) -> tuple[Tensor, Tensor]:
    """`forces`, in a graph."""
    angle = graph.op("Mul", graph.columns(features, [ANGLE]), np.pi / 180)
    frictions = graph.columns(features, [ROLLING, STATIC])
    return graph.op("Sin", angle), graph.op("Mul", frictions, graph.op("Neg", graph.op("Cos", angle)))
