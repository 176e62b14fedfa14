"""The bundled rockfall models, and the way to train one for a site."""

from runout.hazards.rockfall.campaign import WORKFLOW
from runout.hazards.rockfall.impact_task import ROCKFALL
from runout.hazards.rockfall.simulated_recipe import train_simulated_soil
from runout.hazards.rockfall.volume_recipe import train_esec
from runout.hazards.rockfall.volume_task import ROCKFALL_VOLUME
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(ROCKFALL, "simulated-soil", train_simulated_soil),
    Recipe(ROCKFALL_VOLUME, "esec", train_esec),
)
WORKFLOWS = (WORKFLOW,)
