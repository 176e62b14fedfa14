import asyncio

import pytest

from runout.core.errors import InvalidInputError
from runout.service import predict as singles
from runout.service.predict import Question, shared_inference
from tests.support.gully import GULLY


def ask_together(questions):
    async def ask():
        inference = shared_inference()
        return await asyncio.gather(*map(inference.submit, questions), return_exceptions=True)

    return asyncio.run(ask())


@pytest.fixture
def question(catalog):
    task = catalog.task("debris-flow-volume")
    return lambda level=0.9, model=None, **inputs: Question(
        task, catalog.model(task, model), GULLY | inputs, level
    )


def test_concurrent_questions_share_one_inference_and_each_gets_its_own_answer(question, monkeypatch):
    questions = [
        question(basin_area_km2=1),
        question(basin_area_km2=-1),
        question(basin_area_km2=900, level=0.5),
        question(model="beichuan-power"),
        question(setting="rainfall"),
    ]
    alone = [ask_together([each])[0] for each in questions]
    calls, score = [], singles.score
    monkeypatch.setattr(singles, "score", lambda *arguments: calls.append(arguments) or score(*arguments))
    together = ask_together(questions)

    assert len(calls) == 2
    assert isinstance(together.pop(1), InvalidInputError)
    for shared, own in zip(together, alone[:1] + alone[2:], strict=True):
        assert shared.outputs == pytest.approx(own.outputs, nan_ok=True)
        assert (shared.in_range, shared.warnings) == (own.in_range, own.warnings)


def test_a_row_that_breaks_the_model_fails_alone(question, monkeypatch):
    score = singles.score
    monkeypatch.setattr(
        singles,
        "score",
        lambda *arguments: 1 / 0 if 13 in arguments[2]["basin_area_km2"] else score(*arguments),
    )
    sound, broken = ask_together([question(), question(basin_area_km2=13)])
    assert sound.in_range
    assert isinstance(broken, ZeroDivisionError)
