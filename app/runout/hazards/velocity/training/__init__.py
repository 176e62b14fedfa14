"""How the bundled velocity models are made."""

from runout.hazards.velocity.chute import FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.hazards.velocity.training.chute import train_chute
from runout.hazards.velocity.training.chute_mep import train_mep
from runout.hazards.velocity.training.mobility import train_mobility
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(FRONT_VELOCITY, "mobility", train_mobility),
    Recipe(FRONT_VELOCITY_CHUTE, "slide-or-roll", lambda data: train_chute()),
    Recipe(FRONT_VELOCITY_CHUTE, "mep", lambda data: train_mep()),
)
