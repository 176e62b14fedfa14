"""The risk tasks."""

from runout.hazards.risk.grade import GRADE_TASK

TASKS = (GRADE_TASK,)
