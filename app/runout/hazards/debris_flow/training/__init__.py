"""The bundled debris-flow models."""

from runout.hazards.debris_flow.tasks import POSTFIRE_VOLUME_TASK, VOLUME_TASK
from runout.hazards.debris_flow.training.postfire import train_postfire_volume
from runout.hazards.debris_flow.training.volume import train_grey_wolf, train_surveys
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(VOLUME_TASK, "surveys", train_surveys),
    Recipe(VOLUME_TASK, "igwo-svr", train_grey_wolf),
    Recipe(POSTFIRE_VOLUME_TASK, "western-us", train_postfire_volume),
)
