"""The debris-flow tasks."""

from runout.hazards.debris_flow.volume import VOLUME_TASK

TASKS = (VOLUME_TASK,)
