from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from runout.core.learned.model import LearnedModel
from runout.core.scoring import score
from runout.core.signals import ExtractionRequest, Seismogram, Trace, Window
from runout.hazards.rockfall.tasks import GREATEST_ENERGY, LOUDNESS, ROCKFALL, ROCKFALL_VOLUME
from runout.hazards.rockfall.training.simulated import dataset_of, picked_launches
from runout.hazards.rockfall.training.volume import train_esec
from tests.support.seismic import SITE, launch

TIME = np.arange(25_000) / 1000


@pytest.fixture(scope="module")
def soil(catalog):
    return catalog.model(ROCKFALL, "simulated-soil")


def answer(task, model, traces, windows=None, **given):
    extraction = task.extractor.extract(
        ExtractionRequest(Seismogram([traces], windows=windows), given=given, facts=model.manifest.facts)
    )
    assert extraction.events
    return score(task, model, extraction.columns(list(task.fields)))


def shaking(band_hz, envelope):
    """The array's noise, plus band-limited shaking whose envelope depends on the station."""
    random, sections = np.random.default_rng(3), butter(4, band_hz, "band", fs=1000, output="sos")
    traces = SITE.record([], 25, random)
    for number, trace in enumerate(traces):
        wave = sosfilt(sections, random.standard_normal(len(TIME)))
        trace.velocity[:] += envelope(number) * wave / wave.std()
    return traces


def test_the_bundled_model_is_small_and_says_that_it_is_simulated(soil):
    assert soil.evidence == "simulated"
    assert sum(path.stat().st_size for path in soil.folder.iterdir()) < 3e6
    for head in soil.manifest.heads:
        assert list(head.validation.comparisons[-1].scores) == [f"{n} impacts" for n in range(10, 101, 10)]


def test_new_simulated_blocks_are_in_range_and_weighed_as_the_card_says(soil):
    data = dataset_of(list(picked_launches(SITE, 12, seed=555)))
    scored = score(ROCKFALL, soil, data.columns)
    outputs = scored.outputs
    assert scored.findings.in_range.mean() > 0.9
    for name, most in (("mass_kg", 0.253), ("velocity_m_s", 0.13)):
        truth = data.measured[name]
        assert np.nanmedian(np.abs(outputs[name] / truth - 1)) < most
        assert np.mean((outputs[f"{name}_low"] < truth) & (truth < outputs[f"{name}_high"])) > 0.8
    energy = data.measured["mass_kg"] * data.measured["velocity_m_s"] ** 2 / 2000
    assert (
        np.mean((outputs["kinetic_energy_kj_low"] < energy) & (energy < outputs["kinetic_energy_kj_high"]))
        > 0.85
    )
    np.testing.assert_allclose(
        outputs["kinetic_energy_kj"], outputs["mass_kg"] * outputs["velocity_m_s"] ** 2 / 2000, rtol=2e-6
    )
    weighed = ~np.isnan(outputs["mass_kg"])
    assert (outputs["intensity_class"] == (outputs["kinetic_energy_kj"] > 30))[weighed].all()


@pytest.mark.parametrize("size", [1e-5, 1e-4, 1e-3])
def test_an_earthquake_gets_no_mass(soil, size):
    waves = 0.4 * (TIME > 8) * np.exp(-np.abs(TIME - 8) / 1.5) + (TIME > 12) * np.exp(-np.abs(TIME - 12) / 3)
    scored = answer(ROCKFALL, soil, shaking((1, 15), lambda _: size * waves))
    assert np.isnan(scored.outputs["mass_kg"]).all()
    assert not scored.findings.in_range.any()


@pytest.mark.parametrize("size", [0, 1e-5, 1e-4, 1e-3])
def test_noise_and_a_truck_get_no_mass_even_in_windows_of_an_impacts_length(soil, size):
    truck = shaking((8, 25), lambda station: size * np.exp(-(((TIME - 10 - 0.4 * station) / 2) ** 2)))
    scored = answer(ROCKFALL, soil, truck, [Window(start, start + 0.9) for start in range(8, 17)])
    assert np.isnan(scored.outputs["mass_kg"]).all()
    assert "not_an_impact" in [warning.code for warning in scored.findings.warnings]


def test_a_record_left_in_counts_gets_no_mass(soil):
    counts = [replace(trace, velocity=trace.velocity * 2e7) for trace in launch()[1]]
    assert np.isnan(answer(ROCKFALL, soil, counts).outputs["mass_kg"]).all()


def test_a_block_of_five_tonnes_is_out_of_range_and_is_never_called_small(soil):
    impacts = [replace(impact, mass_kg=5000) for impact in launch()[0]]
    scored = answer(ROCKFALL, soil, SITE.record(impacts, 25, np.random.default_rng(0)))
    assert not scored.findings.in_range.any()
    assert not (scored.outputs["mass_kg"] < 468).any()


def as_first_released(model):
    """The model without the fact that the first release did not keep."""
    facts = {name: fact for name, fact in model.manifest.facts.items() if name != GREATEST_ENERGY}
    graph = (model.folder / "model.onnx").read_bytes()
    return LearnedModel(ROCKFALL, model.manifest.model_copy(update={"facts": facts}), graph, model.card)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("gain", [10, 100, 10_000])
def test_an_impact_louder_than_any_in_training_is_never_low_nor_without_a_class(soil, gain, released):
    traces = [replace(trace, velocity=trace.velocity * gain) for trace in launch()[1]]
    scored = answer(ROCKFALL, as_first_released(soil) if released else soil, traces)
    edge = next(span.high for span in soil.domains[0].ranges if span.name == LOUDNESS)
    excess, classes = scored.columns[LOUDNESS] / edge, scored.outputs["intensity_class"]
    assert (excess > 1).any()
    assert (classes[excess > 1] >= 1).all()
    assert (classes[excess > 30] == 2).all()
    assert not scored.findings.in_range[excess > 1].any()


def sampled(client, inputs):
    url = "/v1/uncertainty/rockfall?model=simulated-soil&samples=128&sensitivity=none"
    return client.post(url, json=inputs)


def test_a_loud_impact_keeps_its_class_when_the_models_error_is_sampled(client, soil):
    traces = launch()[1]
    edge = next(span.high for span in soil.domains[0].ranges if span.name == LOUDNESS)
    # The loudest impact is put just past the edge of training, where it still gets a mass.
    gain = 1.05 * edge / answer(ROCKFALL, soil, traces).columns[LOUDNESS].max()
    scored = answer(ROCKFALL, soil, [replace(trace, velocity=trace.velocity * gain) for trace in traces])
    [row, *_] = np.flatnonzero((scored.columns[LOUDNESS] > edge) & (scored.outputs["mass_kg"] > 0))
    reply = sampled(client, {name: scored.columns[name][row] for name in ROCKFALL.example})
    assert reply.json()["classes"]["intensity_class"]["low"] == 0


def test_a_signal_with_no_mass_is_refused_a_spread(client):
    reply = sampled(client, ROCKFALL.example | {LOUDNESS: 1000 * ROCKFALL.example[LOUDNESS]})
    assert (reply.status_code, "Every amount is null" in reply.text) == (422, True)


def test_features_of_another_rate_are_refused(client):
    reply = client.post(
        "/v1/predict/rockfall?model=simulated-soil", json=ROCKFALL.example | {"sampling_rate_hz": 500}
    )
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "sampling_rate_hz")


def regional(name, amplitude, distance_km):
    time = np.arange(8000) / 40
    burst = np.exp(-0.5 * ((time - 100) / 10) ** 2) * (
        np.sin(2 * np.pi * 2.5 * time) + np.sin(2 * np.pi * 0.7 * time)
    )
    noise = np.random.default_rng(0).normal(0, 1e-9, len(time))
    return Trace(
        name, 40.0, 0.0, (amplitude * burst + noise).astype(np.float32), distance_m=distance_km * 1000
    )


def test_regional_stations_combine_into_the_geometric_mean_of_their_answers(catalog):
    model, stations = catalog.model(ROCKFALL_VOLUME), [regional("A", 2e-6, 15), regional("B", 4e-7, 45)]
    alone = [answer(ROCKFALL_VOLUME, model, [station]) for station in stations]
    assert alone[0].columns["envelope_area_m"] == pytest.approx(2e-6 * 10 * np.sqrt(2 * np.pi), rel=0.03)
    [together] = answer(ROCKFALL_VOLUME, model, [*stations, regional("quiet", 0, 30)]).outputs["volume_m3"]
    assert together == pytest.approx(np.sqrt(np.prod([a.outputs["volume_m3"] for a in alone])), rel=0.05)


@pytest.mark.parametrize("name", ["envelope_area_m", "low_envelope_area_m", "distance_km"])
def test_more_shaking_in_either_band_or_from_farther_is_a_larger_fall(catalog, name):
    row = ROCKFALL_VOLUME.example | {"low_envelope_area_m": 2e-5}
    columns = ROCKFALL_VOLUME.columns_of(row, row | {name: 1.5 * row[name]})
    outputs = score(ROCKFALL_VOLUME, catalog.model(ROCKFALL_VOLUME), columns).outputs
    assert outputs["volume_m3"][0] < outputs["volume_m3"][1]
    assert outputs["mass_kg"] == pytest.approx(2500 * outputs["volume_m3"])


def part(trace, start_s, end_s, name="part"):
    return replace(trace, name=name, start_s=start_s, velocity=trace.velocity[start_s * 40 : end_s * 40])


WHOLE = regional("A", 2e-6, 15)
RESUMED = replace(WHOLE, velocity=WHOLE.velocity + 0.5 * np.roll(WHOLE.velocity, 70 * 40))
TAPERED = part(WHOLE, 0, 105)
TAPERED = replace(TAPERED, velocity=TAPERED.velocity * np.minimum(np.arange(4200)[::-1] / 200, 1) ** 4)
CUT_SHORT = {
    "at the end": ([part(WHOLE, 0, 100)], None),
    "at the start": ([part(WHOLE, 95, 200)], None),
    "under a taper": ([TAPERED], None),
    "after a lull": ([part(RESUMED, 0, 165)], None),
    "at one of two stations": ([WHOLE, part(WHOLE, 0, 95)], None),
    "in a given window": ([part(WHOLE, 0, 100)], [Window(70, 100)]),
    "in a window past the end": ([part(WHOLE, 0, 100)], [Window(70, 130)]),
}


@pytest.mark.parametrize(("traces", "windows"), CUT_SHORT.values(), ids=CUT_SHORT)
def test_a_signal_that_runs_to_an_end_of_the_record_gives_only_a_lower_limit(catalog, traces, windows):
    scored = answer(ROCKFALL_VOLUME, catalog.model(ROCKFALL_VOLUME), traces, windows)
    assert not scored.findings.in_range.any()
    assert "event_cut_short" in [warning.code for warning in scored.findings.warnings]
    for name in ("volume_m3", "mass_kg"):
        assert scored.outputs[f"{name}_low"] < scored.outputs[name]
        assert np.isnan(scored.outputs[f"{name}_high"])


@pytest.mark.parametrize(
    ("traces", "windows"),
    [([WHOLE], None), ([WHOLE], [Window(0, 200)]), ([WHOLE, part(WHOLE, 0, 120)], None)],
)
def test_a_signal_that_the_record_holds_whole_has_both_bounds(catalog, traces, windows):
    scored = answer(ROCKFALL_VOLUME, catalog.model(ROCKFALL_VOLUME), traces, windows)
    assert "event_cut_short" not in [warning.code for warning in scored.findings.warnings]
    assert scored.outputs["volume_m3_high"] > scored.outputs["volume_m3"]


def test_a_lower_limit_is_given_no_spread_that_would_pass_for_an_upper_bound(client):
    reply = client.post(
        "/v1/uncertainty/rockfall-volume", json=ROCKFALL_VOLUME.example | {"signal_cut_short": "yes"}
    )
    assert (reply.status_code, "no upper bound" in reply.text) == (422, True)


def test_real_volumes_beat_a_constant_and_their_bounds_hold_with_sites_held_out(shared, catalog):
    validation = train_esec(shared / "data").heads[0].head.validation
    [comparison] = validation.comparisons
    errors = {name: scores["rmse_ln"] for name, scores in comparison.scores.items()}
    assert comparison.rows >= 55
    # The two-term law was fixed beforehand, so no choice of design can have flattered it.
    assert max(errors["this model"], errors["two-term least squares"]) < 0.7 * errors["constant guess"]
    assert 0.85 <= validation.coverage <= 0.95
    bundled = catalog.model(ROCKFALL_VOLUME).manifest.heads[0].validation.comparisons[0].scores
    assert bundled["this model"]["rmse_ln"] == pytest.approx(errors["this model"], rel=0.01)
