"""The bundled rockfall models, and the way to train one for a site."""

from runout.hazards.rockfall.tasks import ROCKFALL, ROCKFALL_VOLUME
from runout.hazards.rockfall.training.campaign import WORKFLOW
from runout.hazards.rockfall.training.simulated import train_simulated_soil
from runout.hazards.rockfall.training.volume import train_esec
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(ROCKFALL, "simulated-soil", train_simulated_soil),
    Recipe(ROCKFALL_VOLUME, "esec", train_esec),
)
WORKFLOWS = (WORKFLOW,)
