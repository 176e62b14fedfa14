import numpy as np
import pytest

from runout.core.findings import notices_by_row
from runout.core.scoring import score
from runout.service.profile import Survey, answer_profile


@pytest.fixture
def ask(catalog):
    """One row's outputs, `in_range`, warning codes and errors. Keywords change the example."""

    def answer(task="front-velocity", model=None, level=0.9, **changes):
        task = catalog.task(task)
        scored = score(task, catalog.model(task, model), task.columns_of(task.example | changes), level)
        findings = scored.findings
        return scored.rows()[0] | {
            "in_range": bool(findings.in_range[0]),
            "warnings": {notice.code for notice in notices_by_row(findings.warnings).get(0, [])},
            "errors": notices_by_row(findings.errors).get(0, []),
        }

    return answer


@pytest.fixture
def along(catalog):
    """The answer along a survey. Keywords are the other inputs."""
    task = catalog.task("front-velocity")

    def answer(distance, elevation, model=None, **inputs):
        points = [{"distance_m": x, "elevation_m": z} for x, z in zip(distance, elevation, strict=True)]
        survey = Survey.of(task.profile, inputs, points)
        return answer_profile(task.profile, catalog.model(task, model), survey, 0.9)

    return answer


@pytest.fixture
def sweep(catalog):
    """The outputs of front-velocity as columns, where keywords are arrays, numbers or a material."""
    task = catalog.task("front-velocity")

    def answer(model=None, level=0.9, **changes):
        inputs = task.example | changes
        inputs["material"] = task.columns_of({"material": inputs["material"]})["material"]
        columns = dict(zip(inputs, np.array(np.broadcast_arrays(*inputs.values()), dtype=float), strict=True))
        return score(task, catalog.model(task, model), columns, level).outputs

    return answer
