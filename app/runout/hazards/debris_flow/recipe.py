"""The bundled debris-flow models."""

from runout.hazards.debris_flow.grey_wolf_recipe import train_grey_wolf
from runout.hazards.debris_flow.postfire import POSTFIRE_VOLUME_TASK
from runout.hazards.debris_flow.postfire_recipe import train_postfire_volume
from runout.hazards.debris_flow.volume import VOLUME_TASK
from runout.hazards.debris_flow.volume_recipe import train_surveys
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(VOLUME_TASK, "surveys", train_surveys),
    Recipe(VOLUME_TASK, "igwo-svr", train_grey_wolf),
    Recipe(POSTFIRE_VOLUME_TASK, "western-us", train_postfire_volume),
)
