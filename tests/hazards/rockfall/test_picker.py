from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from runout.hazards.rockfall.picker import pick
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from tests.support.seismic import SITE, launch, real


def starts(traces):
    return np.array([window.start_s for window in pick(traces)])


def test_nearly_every_simulated_impact_is_picked_and_little_else():
    found, picks, impacts = 0, 0, 0
    for seed in range(7, 11):
        truth, traces = launch(seed)
        picked = starts(traces)
        found += sum(np.abs(picked - impact.time_s).min() < 0.15 for impact in truth)
        picks, impacts = picks + len(picked), impacts + len(truth)
    assert found >= 0.9 * max(impacts, picks)


@pytest.mark.parametrize("block", [1, 2, 3, 4])
def test_no_impact_of_the_examples_is_picked_twice(block):
    """The hardest impact of block 2 reaches the four farthest stations after a pause."""
    folder = Path(__file__).parents[3] / "examples" / "rockfall-simulated"
    [take] = read_seismogram([File.of(folder / f"simulated-block-{block}.mseed")], sensitivity=2e7).takes
    assert len(starts(take)) == pl.read_csv(folder / "launches.csv").filter(block=block).height


def test_noise_gives_no_pick_nor_does_a_knock_on_one_geophone():
    traces = SITE.record([], 60, np.random.default_rng(0))
    traces[3].velocity[30_000:30_200] *= 1000
    assert pick(traces) == []


def test_picks_do_not_depend_on_the_gain_and_follow_the_start():
    traces = launch()[1]
    moved = [replace(trace, velocity=trace.velocity * 1024, start_s=100.0) for trace in traces]
    assert starts(moved) == pytest.approx(starts(traces) + 100)


def test_each_hammer_shot_is_one_impact_near_half_a_second(shared):
    shots = real(shared, "hammer_seg2/*")
    assert len(shots) == 4
    for shot in shots:
        [take] = read_seismogram([shot], sensitivity=1e7).takes
        assert len(take) == 24
        assert starts(take) == pytest.approx([0.5], abs=0.06)


def test_the_luhu_rockfall_has_several_impacts(shared):
    [take] = read_seismogram(real(shared, "luhu_sac/*"), sensitivity=1e8).takes
    picked = starts(take)
    assert ((picked > 42) & (picked < 66)).sum() >= 8
    assert not ((picked > 10) & (picked < 28) | (picked > 85)).any()
