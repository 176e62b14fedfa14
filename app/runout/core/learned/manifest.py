"""`manifest.json`: all that is known about a trained model. Users keep these, so the format is stable."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints, field_validator

from runout.core.model import Evidence
from runout.core.ranges import Envelope, Range
from runout.core.target import Feature, Target

MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
CARD_FILE = "card.md"
PLOT_FILE = "plot.svg"
# A task's replaced models are kept in this folder, as `NAME/VERSION/`. The catalog serves no hidden folder.
EARLIER_VERSIONS = ".versions"
GRAPH_INPUT = "features"
GRAPH_OUTPUT = "estimates"
MODEL_NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,63}$"


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Comparison(_Part):
    """Scores on the same held-out rows: for each model or baseline, its measures by name."""

    title: str
    rows: int
    scores: dict[str, dict[str, float]]


class Validation(_Part):
    """How a head did on groups that it had not seen. `coverage` is that of its 90% intervals."""

    scheme: str
    groups: int
    coverage: float | None
    comparisons: list[Comparison]


class Head(_Part):
    """One learned target. `errors` are its absolute held-out errors, or None if too few to calibrate.

    They are widened if they came from few groups (see `learn.validation`).
    For a triggered event, `cuts` holds the probability at which to warn, by label of the trigger's choice.
    `interval_note` tells the card's reader how the task's own rules change the interval that `errors` give.
    """

    target: Target
    method: str
    ranges: tuple[Range, ...]
    envelope: Envelope | None = None
    errors: list[float] | None
    interval_note: str = ""
    cuts: dict[str, float] = {}
    validation: Validation


class Manifest(_Part):
    """The graph reads `inputs` as the columns of one matrix, and gives the heads' columns in their order.

    `overall` scores several heads together.
    `facts` holds what only the model's own task understands, such as a sampling rate.
    """

    format: Literal[1] = 1
    task: str
    name: Annotated[str, StringConstraints(pattern=MODEL_NAME_PATTERN)]
    version: str
    evidence: Evidence
    summary: str
    sha256: str
    inputs: tuple[Feature, ...]
    heads: list[Head]
    overall: list[Comparison] = []
    facts: dict[str, JsonValue] = {}
    notes: list[str]
    credits: list[str]
    seed: int
    libraries: dict[str, str]

    @field_validator("heads")
    @classmethod
    def _one_scale_a_column(cls, heads: list[Head]) -> list[Head]:
        scales = {(head.target.name, head.target.per, head.target.log) for head in heads}
        if len(scales) > len({head.target.name for head in heads}):
            raise ValueError("the heads of one column must be learned on one scale")
        return heads
