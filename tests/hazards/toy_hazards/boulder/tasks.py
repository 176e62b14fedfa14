"""The task `boulder-speed`: how fast a boulder lands."""

import numpy as np

from runout.core.fields import GRAVITY, Number, Quantity
from runout.core.model import Equation
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend

DROP = Number("drop_height_m", "m", "Height of the fall.", example=20, maximum=1000)
SPEED = Quantity("speed_m_s", "m/s", "Speed at the ground.")

FREE_FALL = Equation(
    "free-fall",
    "v = sqrt(2 g h).",
    "It leaves out drag and bounces.",
    lambda query: {SPEED.name: np.sqrt(2 * GRAVITY * query.columns[DROP.name])},
)

TASKS = (
    Task(
        name="boulder-speed",
        title="Boulder speed",
        summary="How fast a boulder lands.",
        inputs=(DROP,),
        outputs=(SPEED,),
        default_model=FREE_FALL.name,
        equations=(FREE_FALL,),
        targets=(Target(SPEED.name, (Feature(DROP.name),)),),
        conclude=lambda query, model: {SPEED.name: model.estimate(query)[SPEED.name].band()},
        trends=(Trend(DROP.name, SPEED.name),),
    ),
)
