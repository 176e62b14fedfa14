"""The bundled wave model."""

from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.training.flume import train_flume
from runout.learn.bundle import Recipe

RECIPES = (Recipe(WAVE_HEIGHT, "flume", train_flume),)
