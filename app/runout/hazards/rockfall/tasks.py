"""The questions that seismic records answer: one block's mass and speed, and a large fall's volume."""

from runout.hazards.rockfall.impact_task import ROCKFALL
from runout.hazards.rockfall.volume_task import ROCKFALL_VOLUME

TASKS = (ROCKFALL, ROCKFALL_VOLUME)
