"""The default model: accurate on held-out tests, physical everywhere, and one coherent wave."""

import numpy as np
import pytest

from runout.core.findings import Findings
from runout.core.model import Query
from runout.hazards.waves import manual
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.training.flume import amplitude_estimator
from runout.hazards.waves.training.lab import read_gauges, read_maxima
from runout.learn.validation import TrainingSet
from tests.hazards.waves.cases import outputs_of, predict, random_slides, scaled, warned

KINDS = pytest.mark.parametrize("kind", ["granular", "block"])
BODIES = pytest.mark.parametrize("body", ["channel", "basin"])


@pytest.fixture(scope="module")
def flume(catalog):
    return catalog.model(WAVE_HEIGHT)


def sweep(model, inputs, name, values):
    return outputs_of(model, WAVE_HEIGHT.columns_of(*(inputs | {name: value} for value in values)))


def test_it_beats_the_manual_on_held_out_tests_with_honest_intervals(flume):
    assert [comparison.rows for comparison in flume.manifest.overall] == [326, 167, 493]
    for comparison in flume.manifest.overall:
        own, published = comparison.scores["this model"], comparison.scores["vaw"]
        assert own["mape_percent"] < 0.6 * published["mape_percent"]
        assert 85 <= own["coverage_percent"] <= 95
    for head in flume.manifest.heads:
        scores = head.validation.comparisons[0].scores
        assert scores["this model"]["rmse_ln"] < scores["vaw"]["rmse_ln"], head.target


def test_the_scored_heads_are_served_unchanged_at_the_tests(flume, shared):
    tests = read_maxima(shared / "data")
    served = outputs_of(flume, tests.columns)
    estimates = flume.estimate(Query(tests.columns, 0.9, Findings(len(tests))))
    for name, measured in tests.measured.items():
        rows = ~np.isnan(measured)
        np.testing.assert_allclose(served[name][rows], estimates[name].band().value[rows], rtol=1e-6)


def test_a_decay_record_is_grouped_with_the_test_that_it_repeats(shared):
    maxima, gauges = read_maxima(shared / "data"), read_gauges(shared / "data")
    for group in np.unique(gauges.groups):
        first = gauges.measured["wave_height_at_distance_m"][gauges.groups == group].max()
        same = maxima.where(maxima.groups == group).measured
        highest = np.fmax(same["wave_height_m"], same["wave_height_at_distance_m"])
        assert np.abs(highest / first - 1).min() < 0.1, group


def test_a_share_of_the_height_never_sees_a_held_out_test():
    random = np.random.default_rng(0)
    features, groups = random.normal(size=(40, 3)), np.arange(40)
    heights, known = features @ [0.8, 0.4, 0.2] + random.normal(0, 0.05, 40), np.arange(15)

    def held_out(values):
        estimator = amplitude_estimator(TrainingSet(features, values, groups), groups[:20])
        return (
            TrainingSet(features, heights - 0.3, groups).take(known).fit(estimator).predict(features[15:20])
        )

    np.testing.assert_array_equal(held_out(heights), held_out(heights + np.isin(groups, range(15, 20))))
    assert not np.array_equal(held_out(heights), held_out(heights + (groups >= 20)))


@pytest.mark.parametrize("spread", [2.5, 7])
def test_no_change_in_the_slide_breaks_a_trend_by_more_than_the_scatter(flume, spread):
    columns = random_slides(3000, spread)
    before = outputs_of(flume, columns)
    for name in {trend.input for trend in WAVE_HEIGHT.trends}:
        for factor in (1.05, 1.2, 1.5, 3):
            after = outputs_of(flume, columns | {name: columns[name] * factor})
            for trend in (trend for trend in WAVE_HEIGHT.trends if trend.input == name):
                less, more = (after, before) if trend.falls else (before, after)
                assert not (more[trend.output] < less[trend.output] * (1 - trend.slack - 1e-9)).any(), (
                    trend,
                    factor,
                )


def test_twice_the_speed_always_gives_a_higher_wave(flume):
    columns = random_slides(3000, 3.5)
    faster = outputs_of(flume, columns | {"impact_velocity_m_s": 2 * columns["impact_velocity_m_s"]})
    growth = faster["wave_height_m"] / outputs_of(flume, columns)["wave_height_m"]
    assert np.isnan(growth).mean() < 0.05
    assert np.nanmin(growth) > 1


@KINDS
def test_far_outside_its_range_it_gives_the_manuals_wave_with_wider_bounds(client, kind):
    cases = [scaled(froude, 0.35, 0.9, depth=10, slide_type=kind) for froude in (1.8, 8, 16)]
    inside, far, further = (predict(client, case) for case in cases)
    assert [answer["in_range"] for answer in (inside, far, further)] == [True, False, False]
    by_manual = predict(client, cases[-1], model="vaw")["outputs"]
    for name in ("wave_height_m", "wave_amplitude_m"):
        assert further["outputs"][name] == pytest.approx(by_manual[name])
    widths = [
        a["outputs"]["wave_height_m_high"] / a["outputs"]["wave_height_m"] for a in (inside, far, further)
    ]
    assert widths[0] < widths[1] < widths[2]


@pytest.mark.parametrize("spread", [2.5, 7])
@pytest.mark.parametrize("side", ["", "_low", "_high"])
def test_every_output_describes_the_same_wave(flume, spread, side):
    columns = random_slides(3000, spread)
    outputs = outputs_of(flume, columns)
    height, amplitude, there, crest, runup = (
        outputs[f"{name}_m{side}"]
        for name in (
            "wave_height",
            "wave_amplitude",
            "wave_height_at_distance",
            "wave_amplitude_at_distance",
            "runup",
        )
    )
    assert np.isfinite(runup).mean() > 0.9
    for smaller, larger in ((amplitude, height), (there, height), (crest, amplitude)):
        assert not (smaller > larger * (1 + 1e-12)).any()
    assert not (crest > there * (1 + 1e-12))[columns["water_body"] == 0].any()
    # The bounds of the run-up lie further out than the crest's, by that equation's own scatter.
    further = runup / (40 * manual.runup(crest / 40, columns["shore_slope_deg"]))
    sides = np.sign(np.round(further[np.isfinite(runup)] - 1, 5))
    assert set(sides) == {{"": 0, "_low": -1, "_high": 1}[side]}


@pytest.mark.parametrize(("bound", "probability"), [("_low", 0.9), ("", 0.5), ("_high", 0.1)])
@pytest.mark.parametrize("body", [0, 1, 2], ids=["channel", "basin", "lake"])
def test_the_probability_of_overtopping_agrees_with_the_bounds(flume, bound, probability, body):
    columns = random_slides(1000, 2) | {"water_body": np.full(1000, float(body))}
    freeboard = outputs_of(flume, columns, level=0.8)[f"runup_m{bound}"]
    found = outputs_of(flume, columns | {"freeboard_m": freeboard})["overtopping_probability"]
    np.testing.assert_allclose(found[freeboard < 5000], probability, atol=0.001)


def test_a_basins_source_and_runup_are_never_below_the_manuals(flume, catalog):
    columns = random_slides(3000, 4) | {"water_body": np.ones(3000)}
    own, published = outputs_of(flume, columns), outputs_of(catalog.model(WAVE_HEIGHT, "vaw"), columns)
    for name in ("wave_height_m", "runup_m"):
        assert not (own[name] < published[name] * (1 - 1e-9)).any(), name


@KINDS
@BODIES
@pytest.mark.parametrize("direction", [0, 80])
def test_the_wave_leaves_the_source_zone_without_a_step_and_then_fades(flume, kind, body, direction):
    inputs = scaled(1.4, 0.35, 0.8, slide_type=kind, water_body=body, direction_deg=direction)
    distances = np.geomspace(20, 4000, 3000)
    outputs = sweep(flume, inputs, "distance_m", distances)
    there, inside = outputs["wave_height_at_distance_m"], distances <= outputs["source_extent_m"]
    assert inside.any()
    np.testing.assert_allclose(there[inside], outputs["wave_height_m"][inside])
    assert np.ptp(outputs["wave_height_m"]) < 1e-9
    assert np.abs(np.diff(there)).max() < 0.01 * there[0]
    assert there[-1] < 0.6 * there[0]


@KINDS
def test_a_basins_wave_is_highest_on_the_slides_axis_and_alike_to_both_sides(flume, kind):
    inputs = scaled(1.4, 0.35, 0.8, slide_type=kind, water_body="basin", distance_m=300)
    heights = sweep(flume, inputs, "direction_deg", np.linspace(-90, 90, 13))["wave_height_at_distance_m"]
    np.testing.assert_allclose(heights, heights[::-1])
    assert (np.diff(heights[6:]) < 0).all()


def test_a_basins_source_is_said_to_be_unmeasured(client):
    at_source, at_gauge = (
        predict(client, scaled(1.4, 0.35, 0.8, water_body="basin", distance_m=d)) for d in (None, 200)
    )
    assert (warned(at_source), warned(at_gauge)) == ({("source_not_measured", "wave_height_m")}, set())
    assert at_source["outputs"]["wave_height_at_distance_m"] is None
    assert at_source["outputs"]["wave_height_m"] == pytest.approx(at_gauge["outputs"]["wave_height_m"])


def test_the_interval_holds_the_scale_model_of_lituya_bay(client):
    outputs = predict(client, scaled(3.18, 0.75, 6.6, depth=122, shore_slope_deg=45))["outputs"]
    assert outputs["wave_amplitude_m_low"] < 152 < outputs["wave_amplitude_m_high"]
    assert outputs["runup_m_low"] < 524 < outputs["runup_m_high"]


def test_a_row_alone_and_in_a_batch_agree_to_a_millionth(flume):
    columns = random_slides(600, 4)
    batch = outputs_of(flume, columns)
    for row in range(0, 600, 15):
        alone = outputs_of(flume, {name: values[row : row + 1] for name, values in columns.items()})
        assert [values[0] for values in alone.values()] == pytest.approx(
            [values[row] for values in batch.values()], rel=1e-6, nan_ok=True
        )


@KINDS
@pytest.mark.parametrize(
    ("name", "growing"),
    [
        ("slide_thickness_m", np.geomspace(0.1, 400, 60)),
        ("slide_volume_m3", np.geomspace(10, 1e8, 60)),
        ("impact_velocity_m_s", np.geomspace(0.1, 300, 60)),
        ("distance_m", np.geomspace(1e5, 300, 60)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_far_outside_its_range_the_bounds_still_follow_the_trend(flume, kind, name, growing):
    outputs = sweep(flume, WAVE_HEIGHT.example | {"slide_type": kind}, name, growing)
    for side in ("_low", "_high"):
        bound = outputs[f"wave_height_at_distance_m{side}"]
        assert (bound > 0.7 * np.maximum.accumulate(bound)).all(), side
    probability = outputs["overtopping_probability"]
    assert (probability > np.maximum.accumulate(probability) - 0.1).all()


@KINDS
@BODIES
def test_a_boulders_upper_bounds_do_not_dwarf_a_landslides(client, kind, body):
    slide = WAVE_HEIGHT.example | {"slide_type": kind, "water_body": body}
    boulder = slide | {"slide_volume_m3": 1, "slide_thickness_m": 0.3, "slide_width_m": 2}
    small, large = predict(client, boulder)["outputs"], predict(client, slide)["outputs"]
    assert small["wave_height_m_high"] < large["wave_height_m_high"] / 2
    assert small["runup_m_high"] < 1.1 * large["runup_m_high"]
