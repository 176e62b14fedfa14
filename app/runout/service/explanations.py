"""Where one case lies in its model's ranges, and how the parts that answered it were validated."""

import math
from collections.abc import Mapping
from dataclasses import asdict

from pydantic import BaseModel, Field

from runout.core.findings import Findings
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.task import Task, Value
from runout.core.trail import Trail
from runout.service.descriptions import TargetValidation


class CheckedRange(BaseModel):
    """An input or a derived number, beside the span in which the model has evidence."""

    name: str
    value: float | None
    low: float | None
    high: float | None = Field(description="Null if there is no upper limit.")
    log: bool = Field(description="Whether distances beyond it are factors.")
    inside: bool


class Explanation(BaseModel):
    ranges: list[CheckedRange]
    validation: list[TargetValidation] = Field(description="Of the learned parts that answered this case.")


def explain(task: Task, model: Model, inputs: Mapping[str, Value]) -> Explanation:
    """Scores the case again, alone, so that predictions which do not ask pay nothing for it."""
    trail = Trail()
    score(task, model, task.columns_of(inputs), findings=Findings(1, trail))
    return Explanation(
        ranges=[
            CheckedRange(**asdict(span), value=value, inside=inside)
            for span, value, inside in dict.fromkeys(trail.ranges)
            if not math.isnan(value)
        ],
        validation=[TargetValidation.of(head) for head in trail.heads],
    )
