from dataclasses import replace

import numpy as np
import pytest

from runout.core.signals import Place
from runout.hazards.rockfall.attenuation import fit_decay, fit_source
from runout.hazards.rockfall.training.simulated import Impact
from tests.support.seismic import launch

DISTANCES = np.array([10.0, 20, 35, 60, 100])
BLOCK = Impact(0, Place(), 200, 10, 10, 0.3, 0.5e6)


@pytest.mark.parametrize(("spreading", "other"), [(1.0, 0.5), (0.5, 1.0)])
def test_each_attenuation_fit_recovers_its_own_law(spreading, other):
    amplitude = 0.02 * np.exp(-0.015 * DISTANCES) / DISTANCES**spreading
    fit = fit_decay(DISTANCES, amplitude, spreading)
    assert (fit.a0, fit.beta, fit.r2) == pytest.approx((0.02, 0.015, 1))
    assert fit_decay(DISTANCES, amplitude, other).r2 < 0.999


def test_the_seismic_energy_is_the_papers_integral():
    wave = np.sin(2 * np.pi * 40 * np.arange(500) / 1000)
    velocity = np.outer(0.02 * np.exp(-0.01 * DISTANCES) / DISTANCES, wave)
    expected = 4 * np.pi * 1450 * 450 * 0.02**2 * 0.5 * np.exp(-0.01 * DISTANCES).mean()
    found = fit_source(velocity, 1000, DISTANCES, 1450, 450)
    assert (found["body_a0_m2_s"], found["seismic_energy_j"]) == pytest.approx((0.02, expected))


def test_two_distances_are_too_few_for_a_fit():
    assert fit_source(np.eye(4, 100), 1000, np.array([10, 10, 20, np.nan]), 1450, 450) == {}


def test_200_kg_load_soil_for_24_to_12_ms_and_give_their_impulse():
    firm = replace(BLOCK, yield_pressure_pa=2e6)
    assert (BLOCK.loading_s, firm.loading_s) == pytest.approx((0.024, 0.012), rel=0.03)
    assert BLOCK.force_spectrum(np.zeros(1)) == pytest.approx([1.3 * 200 * 10])


def test_the_simulation_is_no_cleaner_than_the_field():
    """In the paper, speed against A0 has an R2 of 0.43."""
    pairs = []
    for seed in range(7, 15):
        impacts, traces = launch(seed)
        for impact in impacts:
            first = round(impact.time_s * 1000)
            velocity = np.array([trace.velocity[first : first + 900] for trace in traces], dtype=float)
            distances = np.array([trace.distance_to(impact.place) for trace in traces])
            pairs.append(
                (impact.velocity_m_s, fit_source(velocity, 1000, distances, 1450, 450)["body_a0_m2_s"])
            )
    assert 0.1 < np.corrcoef(np.transpose(pairs))[0, 1] ** 2 < 0.55
