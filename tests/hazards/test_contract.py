"""What every task and every model promises."""

import json
from pathlib import Path

import numpy as np
import pytest

from runout.core.catalog import Catalog
from runout.core.fields import DIMENSIONLESS, Choice, Number, Quantity
from runout.core.learned.applicability import Routing
from runout.core.learned.model import LearnedModel
from runout.core.model import Evidence, Query
from runout.core.scoring import score
from runout.core.target import feature_matrix
from runout.hazards import BUNDLED_MODELS, all_tasks
from runout.hazards.recipes import all_recipes
from runout.hazards.waves.impact import REACH

CATALOG = Catalog(all_tasks(), [BUNDLED_MODELS])
EXAMPLES = Path(__file__).parents[2] / "examples"
PAIRS = [(task, model) for task in all_tasks() for model in CATALOG.models(task).values()]
LEARNED = [(task, model) for task, model in PAIRS if isinstance(model, LearnedModel)]
# A slide that is taken to fail reaches the foot of its slope. On a gentle one, that raises this model's lower
# bound of the runout, and its value too. So only its median case must hold the level below, and its errors
# are laid above the law's own value: the upper bound is never lowered.
STOPS_AT_THE_FOOT = ("front-velocity", "mobility")
# The bounds of a slide of unknown material come from every material's law, not from this head's errors alone.
POOLED_HEAD = ("front-velocity", "mobility", 5)
# The heads whose task may add to both of their bounds.
WIDENED_BY_THE_TASK = {POOLED_HEAD, ("front-velocity-chute", "slide-or-roll", 0)}


def each(pairs):
    return pytest.mark.parametrize(("task", "model"), pairs, ids=[f"{t.name}/{m.name}" for t, m in pairs])


every_task = pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)


def scattered(task, spread, size=400):
    """Seeded rows around the example: each number times up to `spread`, and every choice."""
    random = np.random.default_rng(1)
    columns = {name: np.repeat(values, size) for name, values in task.columns_of(task.example).items()}
    for field in task.inputs:
        if isinstance(field, Choice):
            columns[field.name] = random.integers(len(field.labels), size=size).astype(float)
        else:
            varied = columns[field.name] * spread ** random.uniform(-1, 1, size)
            columns[field.name] = np.clip(varied, *field.bounds)
    return columns


def test_a_name_has_one_unit_in_every_task():
    units = {}
    for field in (field for task in all_tasks() for field in (*task.inputs, *task.outputs)):
        if isinstance(field, Number | Quantity):
            assert units.setdefault(field.name, field.unit) == field.unit, field.name


@every_task
def test_every_field_has_a_meaning_and_carries_its_unit_in_its_name(task):
    for field in (*task.inputs, *task.outputs):
        assert field.meaning.endswith("."), field.name
        if isinstance(field, Number | Quantity) and field.unit != DIMENSIONLESS and len(task.inputs) < 100:
            suffix = field.unit.lower().removeprefix("1/").replace("/", "_")
            assert field.name.endswith(f"_{suffix}"), field.name


@every_task
def test_the_headline_is_an_amount_and_the_verdict_a_class(task):
    amounts = {output.name for output in task.outputs if isinstance(output, Quantity)}
    assert task.headline and set(task.headline) <= amounts
    assert task.verdict in {None, *(output.name for output in task.outputs)} - amounts


@every_task
def test_the_description_says_which_outputs_are_probabilities(task, client):
    outputs = client.get(f"/v1/tasks/{task.name}").json()["outputs"]
    probabilities = {output["name"] for output in outputs if output["is_probability"]}
    assert probabilities >= {output["name"] for output in outputs if "probability" in output["name"]}
    learned = {target.name for target in task.targets if target.classes}
    for output in outputs:
        if output["probabilities"] or output["name"] in learned:
            assert len(output["probabilities"]) == len(output["labels"])
            assert set(output["probabilities"]) <= probabilities


@every_task
def test_the_example_file_is_the_declared_example(task):
    assert json.loads((EXAMPLES / f"{task.name}.json").read_text()) == task.example


@each(PAIRS)
def test_the_example_is_answered_with_every_output(task, model, client):
    reply = client.post(f"/v1/predict/{task.name}", params={"model": model.name}, json=task.example)
    assert reply.status_code == 200, reply.text
    answer = reply.json()
    assert tuple(answer["outputs"]) == task.output_columns
    assert (answer["model"], answer["model_version"], answer["evidence"]) == (
        model.name,
        model.version,
        model.evidence,
    )
    assert answer["in_range"] or model.name != task.default_model, answer["warnings"]


@each(PAIRS)
def test_a_row_gets_the_same_answer_alone_as_in_a_batch(task, model):
    columns = scattered(task, 1.5, size=30)
    batch = score(task, model, columns)
    for row in range(30):
        alone = score(task, model, {name: values[row : row + 1] for name, values in columns.items()})
        np.testing.assert_allclose(alone.matrix[:, 0], batch.matrix[:, row], rtol=1e-5, atol=1e-9)
        assert alone.findings.in_range[0] == batch.findings.in_range[row]


@each(PAIRS)
@pytest.mark.parametrize("spread", [1.2, 3, 1000])
def test_bounds_are_ordered_and_widen_with_the_level(task, model, spread):
    columns = scattered(task, spread)
    narrow, wide = score(task, model, columns, 0.5).outputs, score(task, model, columns, 0.95).outputs
    for output in task.outputs:
        if len(output.columns) == 3:
            value, low, high = output.columns
            ladder = np.array([wide[low], narrow[low], narrow[value], narrow[high], wide[high]])
            assert not (ladder[:-1] > ladder[1:] * (1 + 1e-9)).any(), output.name


@each(PAIRS)
def test_a_level_for_each_row_gives_what_each_level_gives(task, model):
    columns, levels = scattered(task, 1.2, size=20), np.tile([0.6, 0.9], 10)
    mixed = score(task, model, columns, levels).matrix
    for level in (0.6, 0.9):
        uniform = score(task, model, columns, level).matrix
        np.testing.assert_allclose(mixed[:, levels == level], uniform[:, levels == level], rtol=1e-9)


@each(PAIRS)
def test_rows_far_from_the_evidence_are_flagged_with_a_reason_or_refused(task, model):
    findings = score(task, model, scattered(task, 1000)).findings
    assert (~findings.in_range).mean() > 0.2
    explained = findings.refused.copy()
    for warning in findings.warnings:
        explained[warning.rows] = True
    assert explained[~findings.in_range].all()


@each([(task, model) for task, model in PAIRS if task.trends and model.evidence != Evidence.PUBLISHED])
@pytest.mark.parametrize("factor", [1.1, 2, 10])
def test_answers_follow_the_physical_trends(task, model, factor):
    columns = scattered(task, 3)
    for trend in task.trends:
        base = dict(columns)
        if np.isnan(base[trend.input]).all():
            span = next((r for d in model.domains for r in d.ranges if r.name == trend.input), None)
            if span is None:
                continue
            base[trend.input] = np.geomspace(span.low, span.high, len(base[trend.input]))
        before = score(task, model, base).outputs[trend.output]
        after = score(task, model, base | {trend.input: base[trend.input] * factor}).outputs[trend.output]
        less, more = (after, before) if trend.falls else (before, after)
        assert np.isfinite(before).any(), trend
        assert not (more < less * (1 - trend.slack - 1e-9)).any(), trend


@each([(task, model) for task, model in LEARNED if model.evidence == Evidence.MEASURED])
def test_validation_found_85_to_95_percent_of_held_out_measurements_covered(task, model):
    for head in model.manifest.heads:
        if not head.target.classes:
            assert 0.85 <= head.validation.coverage <= 0.95, head.target


def cases_of(task, model, index):
    """Seeded cases that lie in range, and that the model's head of this index answers."""
    head, random = model.manifest.heads[index], np.random.default_rng(1)
    near, far = scattered(task, 1.05, size=200), scattered(task, 3, size=2000)
    for span in head.ranges:
        if span.name in far:
            far[span.name] = random.uniform(span.low, span.high, 2000)
    columns = {name: np.concatenate([near[name], far[name]]) for name in near}
    # A head may serve only as a fallback, for cases that leave out an optional input.
    for field in task.inputs:
        if not field.required:
            columns[field.name][random.random(2200) < 0.3] = np.nan
    for name, label in head.target.when.items():
        columns[name][:] = task.fields[name].code(label)
    scored, routing = score(task, model, columns), Routing(task, model.manifest)
    with np.errstate(all="ignore"):
        missing = np.isnan(feature_matrix(scored.columns, model.manifest.inputs).T)
    heads = routing.heads[routing.names.index(head.target.name), routing.situations(scored.columns, missing)]
    kept = (heads == index) & scored.findings.in_range & ~np.isnan(scored.outputs[head.target.name])
    if REACH in head.target.features:
        # Inside the source zone the wave is the source's, with the bounds of the source's head.
        kept &= scored.columns[REACH.name] > 1
    assert kept.sum() >= 50
    return {name: values[kept] for name, values in columns.items()}


@pytest.mark.parametrize(
    ("task", "model", "index"),
    [
        pytest.param(task, model, index, id=f"{task.name}/{model.name}/{index}")
        for task, model in LEARNED
        for index, head in enumerate(model.manifest.heads)
        if head.errors
    ],
)
def test_served_bounds_hold_the_held_out_errors_at_the_stated_level(task, model, index):
    """Each stored error is laid on both sides of the served value, and counted if the bound holds it."""
    head, cases = model.manifest.heads[index], cases_of(task, model, index)
    target, errors = head.target, np.array(head.errors)[:, None]
    slack = 0.02 if (task.name, model.name, index) == POOLED_HEAD else 1 / len(errors)
    for level in (0.5, 0.9):
        scored = score(task, model, cases, level)
        value, low, high = (scored.outputs[target.name + end] for end in ("", "_low", "_high"))
        learned = target.to_learned(value, scored.columns)
        held_below = (target.from_learned(learned - errors, scored.columns) >= low).mean(axis=0)
        if (task.name, model.name) == STOPS_AT_THE_FOOT:
            held_below = np.median(held_below)
            with np.errstate(all="ignore"):
                learned = model.estimate(Query(scored.columns, level, scored.findings))[target.name].learned
        held_above = (target.from_learned(learned + errors, scored.columns) <= high).mean(axis=0)
        assert min(held_below.min(), held_above.min()) >= level - slack
        if (task.name, model.name, index) not in WIDENED_BY_THE_TASK:
            assert min(np.median(held_below), np.median(held_above)) <= level + slack


def test_every_bundled_model_has_a_recipe():
    bundled = {(folder.parent.name, folder.name) for folder in BUNDLED_MODELS.glob("[a-z]*/*")}
    assert {(recipe.task.name, recipe.name) for recipe in all_recipes()} == bundled
