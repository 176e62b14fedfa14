"""How the bundled velocity models are made."""

from runout.hazards.velocity.chute import BOX_MODEL, FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.recipe.chute import train_chute
from runout.hazards.velocity.recipe.chute_box import train_box
from runout.hazards.velocity.recipe.chute_expression import train_expression
from runout.hazards.velocity.recipe.mobility import train_mobility
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(FRONT_VELOCITY, "mobility", train_mobility),
    Recipe(FRONT_VELOCITY_CHUTE, "soft-block", lambda data: train_chute()),
    Recipe(FRONT_VELOCITY_CHUTE, "mep", lambda data: train_expression()),
    Recipe(FRONT_VELOCITY_CHUTE, BOX_MODEL, lambda data: train_box()),
)
