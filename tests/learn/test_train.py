"""Whatever the method, a trained model keeps the product's promises."""

import numpy as np
import pytest

from runout.core.measures import papers_measures
from runout.core.scoring import score
from runout.hazards.debris_flow.tasks import VOLUME_TASK, volume_target
from runout.learn.candidates import FOR_AMOUNTS, MethodSettings, candidates
from runout.learn.comparison import TrainingPlan
from runout.learn.dataset import Dataset
from runout.learn.inspection import formula, keeps_trends, measure_behaviour, physical_line
from runout.learn.methods.line import Line
from runout.learn.report.plots import main_plot
from runout.learn.train import train
from runout.learn.validation import TrainingSet, first_unless_beaten
from tests.support.training import GULLY, gullies

TARGET = volume_target("post_earthquake")


def dataset(table):
    inputs = {name: np.asarray(table[name], dtype=float) for name in GULLY if name != "setting"}
    inputs["setting"] = np.zeros(len(table["valley"]))
    return Dataset.of(
        VOLUME_TASK, inputs, {"volume_m3": table["volume_m3"]}, np.array(table["valley"]), "valley"
    )


DATA = dataset(gullies())
EVERY_METHOD = candidates(MethodSettings(target=TARGET, thorough=False), list(FOR_AMOUNTS), len(DATA))


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_far_beyond_the_data_every_method_follows_the_power_law(method):
    fitted = DATA.training_set(TARGET).fit(EVERY_METHOD[method])

    large, huge = fitted.predict(np.log([[100, 1, 3], [1000, 1, 3]]))

    assert (huge - large) / np.log(10) == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize("method", ["power-law", "power-law, screened", "linear", "mep"])
def test_a_models_printed_formula_gives_its_answers(method):
    fitted = DATA.training_set(TARGET).fit(EVERY_METHOD[method])
    subject, expression = formula(fitted, TARGET).split(" = ")
    functions = {name: getattr(np, name) for name in ("sqrt", "exp", "log10", "tan", "atan")} | {"ln": np.log}

    printed = eval(expression.replace("^", "**"), functions | DATA.columns)

    if subject == "volume_m3":
        printed = np.log(printed.clip(min=DATA.measured["volume_m3"].min()))
    np.testing.assert_allclose(printed, fitted.predict(DATA.features(TARGET)), atol=1e-3)


def test_data_that_contradicts_physics_cannot_turn_the_trend_around():
    table = gullies()
    data = dataset(table | {"volume_m3": table["volume_m3"] / table["basin_area_km2"] ** 2})

    free, bound = (
        data.training_set(TARGET).fit(line) for line in (Line(), physical_line(TARGET, data, None))
    )

    assert not keeps_trends(free, TARGET, data)
    assert keeps_trends(bound, TARGET, data)


def test_a_method_that_breaks_a_trend_is_scored_but_not_chosen():
    table = gullies(noise=0.01)
    hump = np.exp(-((np.log(table["basin_area_km2"]) - 1.5) ** 2) * 2)
    data = dataset(table | {"volume_m3": table["volume_m3"] * (0.2 + hump)})

    head = (
        train(data, TrainingPlan(name="mine", source="", methods=["power-law", "svr"]))
        .selections[0]
        .fitted.head
    )

    scores = head.validation.comparisons[0].scores
    assert scores["svr (against physics)"]["rmse_ln"] < scores["this model"]["rmse_ln"]
    assert head.method.startswith("power-law")


def test_an_input_that_never_varied_takes_its_effect_from_the_reference_model(catalog):
    data, equation = (
        dataset(gullies() | {"basin_relief_km": np.ones(40)}),
        catalog.model(VOLUME_TASK, "beichuan-power"),
    )

    trained = train(
        data, TrainingPlan(name="mine", source="", methods=["power-law"], rivals=[equation])
    ).trained

    rows = VOLUME_TASK.columns_of(GULLY, GULLY | {"basin_relief_km": 2})
    scored = score(VOLUME_TASK, trained.model(), rows)
    low, high = scored.outputs["volume_m3"]
    assert high / low == pytest.approx(2**0.382748483)
    assert scored.findings.in_range.tolist() == [True, False]
    assert any("every row has the same basin_relief_km" in note for note in trained.notes)


def test_an_interval_from_a_few_unlike_valleys_is_wider_than_their_errors_alone_give():
    valley, table = np.arange(40) % 4, gullies()
    data = dataset(table | {"valley": valley, "volume_m3": table["volume_m3"] * 2.0**valley})
    fitted = train(data, TrainingPlan(name="mine", source="", methods=["power-law"])).selections[0].fitted
    worst = np.abs(fitted.held_out.predicted - data.learned(TARGET)).max()
    assert fitted.head.errors[-1] > 1.25 * worst


def test_the_main_plot_is_small_repeatable_and_can_be_retitled():
    heads = train(DATA, TrainingPlan(name="mine", source="", methods=["power-law"])).trained.heads

    plot = main_plot(heads)

    assert plot == main_plot(heads)
    assert len(plot) < 30_000
    assert "volume_m3" not in main_plot(heads, {"volume_m3": "Volume / area"})


def test_importance_ranks_the_inputs_as_the_true_law_does():
    area, relief, length = measure_behaviour(Line(), DATA.training_set(TARGET), 5, 0).importance

    assert area > relief > 1 > abs(length)


def test_a_lucky_method_does_not_displace_the_first_but_a_better_one_does():
    training_set = TrainingSet(np.zeros((6, 1)), np.zeros(6), np.arange(6))
    first, lucky = np.ones(6), np.array([0, 0, 0, 1.3, 1.3, 1.3])

    assert first_unless_beaten({"first": first, "lucky": lucky}, training_set) == "first"
    assert first_unless_beaten({"first": first, "better": first * 0.9}, training_set) == "better"


def test_the_papers_measures_match_a_calculation_by_their_formulas():
    scores = papers_measures(np.array([1.0, 2, 3, 6]), np.array([2.0, 2, 3, 5]))

    rrmse, correlation = 0.5**0.5 / 3, 9 / (14 * 6) ** 0.5
    expected = {"mae": 0.5, "r2": 6 / 7, "nse": 6 / 7, "rrmse": rrmse, "correlation": correlation}
    assert scores == pytest.approx(expected | {"performance_index": rrmse / (1 + correlation)})
