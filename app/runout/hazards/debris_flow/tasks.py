"""The debris-flow tasks."""

from runout.hazards.debris_flow.postfire import POSTFIRE_VOLUME_TASK
from runout.hazards.debris_flow.volume import VOLUME_TASK

TASKS = (VOLUME_TASK, POSTFIRE_VOLUME_TASK)
