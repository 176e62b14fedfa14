"""The wave tasks."""

from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from runout.hazards.waves.viscoplastic import AT_REST, MIXTURE, VISCOPLASTIC

TASKS = (WAVE_HEIGHT, SLIDE_TO_WAVE, VISCOPLASTIC, AT_REST, MIXTURE)
