"""The analysis against functions whose answers are known."""

import numpy as np
import pytest
from scipy import stats

from runout.core.errors import InvalidInputError
from runout.core.fields import Band, Number, Quantity
from runout.core.model import Equation
from runout.core.task import Task
from runout.core.uncertainty.distributions import Distribution
from runout.service.uncertainty import SamplingOptions, analyse

UNIT = Distribution(min=0, max=1)


def analysed(formula, inputs, **options):
    """Analyse `formula`, which takes a query and its columns a, b and c."""
    fields = tuple(Number(name, "1", "A number.", example=1, minimum=-1e9, maximum=1e9) for name in "abc")
    model = Equation(
        "known", "", "", lambda query: {"y": formula(query, *(query.columns[name] for name in "abc"))}
    )
    task = Task(
        name="known",
        title="",
        summary="",
        inputs=fields,
        outputs=(Quantity("y", "1", "It."),),
        default_model=None,
    )
    return analyse(task, model, dict.fromkeys("abc", 1.0) | inputs, SamplingOptions(**options), 0.9)


def indices(analysis):
    return {index.factor: (index.first_order, index.total) for index in analysis.sobol}


def ishigami(query, a, b, c):
    # Raised, since no output is negative.
    return 20 + np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"seed": 2}, {"samples": 10_000}], ids=str)
def test_sobol_indices_match_ishigamis(options):
    found = indices(analysed(ishigami, dict.fromkeys("abc", Distribution(min=-np.pi, max=np.pi)), **options))
    known = {"a": (0.3139, 0.5576), "b": (0.4424, 0.4424), "c": (0, 0.2437), "model_error": (0, 0)}
    for factor, expected in known.items():
        assert found[factor] == pytest.approx(expected, abs=0.02), factor


def test_quantiles_and_exceedance_hold_the_inputs_spread_and_the_models_error_together():
    def with_error(query, a, b, c):
        factor = np.exp(0.4 * stats.norm.ppf((1 + query.level) / 2))
        return Band(a, a / factor, a * factor)

    inputs = {"a": Distribution(distribution="lognormal", median=10, sd_ln=0.3)}
    analysis, truth = (
        analysed(with_error, inputs, threshold=20, sensitivity="log"),
        stats.lognorm(0.5, scale=10),
    )
    spread = analysis.outputs["y"]
    assert spread.includes_model_error
    assert [spread.low, spread.median, spread.high, spread.quantiles["p75"], spread.mean] == pytest.approx(
        [*truth.ppf([0.05, 0.5, 0.95, 0.75]), truth.mean()], rel=0.02
    )
    assert analysis.exceedance_probability == pytest.approx(truth.sf(20), abs=0.005)
    assert indices(analysis)["model_error"] == pytest.approx((0.64, 0.64), abs=0.02)


def test_one_at_a_time_shares_are_each_inputs_swing_over_their_sum():
    analysis = analysed(lambda query, a, b, c: a + 3 * b, {"a": UNIT, "b": UNIT})
    assert [(curve.input, curve.share) for curve in analysis.one_at_a_time] == [("b", 0.75), ("a", 0.25)]
    assert analysis.one_at_a_time[0].outputs == pytest.approx(np.linspace(0.5, 3.5, 21))
    assert [warning.code for warning in analysis.warnings] == ["no_model_error"]


def test_the_share_outside_the_fitted_range_is_told():
    def fitted_below_a_limit(query, a, b, c):
        query.findings.flag_out_of_range(a > 0.75, "a", "a is {}, too high.", a)
        return a

    analysis = analysed(fitted_below_a_limit, {"a": UNIT})
    assert (analysis.in_range, analysis.out_of_range_share) == (False, 0.25)
    assert analysis.warnings[0].message.startswith("In 25% of the samples")


@pytest.mark.parametrize(("limit", "has_indices"), [(1 / 64, True), (0.25, False)])
def test_refused_samples_are_counted_and_left_out(limit, has_indices):
    analysis = analysed(lambda query, a, b, c: a - limit, {"a": UNIT})
    assert analysis.refused_share == limit
    assert analysis.outputs["y"].median == pytest.approx((1 - limit) / 2, abs=0.001)
    assert analysis.warnings[0].code == "no_answer"
    assert (analysis.sobol is not None) == has_indices


def test_mostly_refused_samples_are_no_answer():
    with pytest.raises(InvalidInputError, match="No answer for 75% of the samples"):
        analysed(lambda query, a, b, c: a - 0.75, {"a": UNIT})


def test_an_output_that_nothing_moves_has_no_sensitivity():
    analysis = analysed(lambda query, a, b, c: b, {"a": UNIT})
    assert indices(analysis) == {"a": (0, 0), "model_error": (0, 0)}
    assert analysis.one_at_a_time[0].share == 0


def test_a_slide_that_never_arrives_has_no_arrival_time(catalog):
    task = catalog.task("front-velocity")

    def arrival(**changes):
        inputs, options = task.example | changes, SamplingOptions(sensitivity="none")
        return analyse(task, catalog.model(task), inputs, options, 0.9)

    runout = arrival().outputs["runout_m"].quantiles
    for percentile in (25, 75):
        analysis = arrival(distance_m=runout[f"p{percentile}"])
        spread = analysis.outputs["arrival_time_s"]
        assert spread.share_of_cases == pytest.approx(1 - percentile / 100, abs=0.01)
        assert spread.includes_model_error
        assert len(set(spread.quantiles.values())) == len(spread.quantiles)
        assert ("partial_output", "arrival_time_s") in {(w.code, w.field) for w in analysis.warnings}


@pytest.mark.parametrize("water_body", ["channel", "lake"])
def test_waves_too_large_for_any_trend_count_as_the_worst_outcome(catalog, water_body):
    task = catalog.task("wave-height")
    inputs = task.example | {
        "impact_velocity_m_s": Distribution(min=20, max=120),
        "slide_thickness_m": 40,
        "slide_volume_m3": 2e6,
        "water_body": water_body,
        "freeboard_m": 4000,
    }
    analysis = analyse(task, catalog.model(task), inputs, SamplingOptions(samples=512, threshold=4000), 0.9)
    refused, runup = analysis.refused_share, analysis.outputs["runup_m"]
    assert 0.25 < refused < 0.5
    assert refused <= analysis.exceedance_probability == analysis.classes["overtops"]["yes"]
    assert analysis.outputs["overtopping_probability"].mean > refused
    assert (runup.high, runup.quantiles["p75"]) == (None, None)
    assert runup.low < runup.median == runup.quantiles["p50"] < 4000
    assert runup.includes_model_error
    assert analysis.outputs["wave_arrival_s"].high > 0
    codes = {warning.code for warning in analysis.warnings}
    assert "counted_as_worst" in codes
    assert "partial_output" not in codes


def test_a_friction_that_holds_the_slide_is_not_counted_as_overtopping(catalog):
    task = catalog.task("slide-to-wave")
    inputs = task.example | {"bed_friction_angle_deg": Distribution(min=25, max=45), "freeboard_m": 100}
    analysis = analyse(
        task, catalog.model(task), inputs, SamplingOptions(samples=256, sensitivity="none"), 0.9
    )
    assert analysis.refused_share == pytest.approx(0.25, abs=0.01)
    assert analysis.classes["overtops"]["yes"] < 0.05


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("wave-height", "overtopping_probability"),
        ("risk-grade", "probability_high"),
        ("risk-grade-postfire", "debris_flow_probability"),
    ],
)
def test_a_threshold_above_1_on_a_probability_is_refused(catalog, name, output):
    task = catalog.task(name)

    def exceedance(threshold):
        options = SamplingOptions(samples=64, sensitivity="none", output=output, threshold=threshold)
        return analyse(task, catalog.model(task), task.example, options, 0.9).exceedance_probability

    assert exceedance(1) == 0
    with pytest.raises(InvalidInputError, match=f"threshold: 50 is not possible: {output} is a probability"):
        exceedance(50)
