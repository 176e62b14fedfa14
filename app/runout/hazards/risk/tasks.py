"""The risk tasks."""

from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.postfire import POSTFIRE_RISK_TASK

TASKS = (GRADE_TASK, POSTFIRE_RISK_TASK)
