"""The bundled risk models."""

from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.postfire import POSTFIRE_RISK_TASK
from runout.hazards.risk.training.dbn import train_dbn
from runout.hazards.risk.training.postfire import train_postfire_risk
from runout.learn.bundle import Recipe

RECIPES = (
    Recipe(GRADE_TASK, "dbn", train_dbn),
    Recipe(POSTFIRE_RISK_TASK, "western-us", train_postfire_risk),
)
