"""Times the 57 features against one Hilbert transform, and a long seismogram from file to masses.

    python -m benchmarks.rockfall [--minutes 15 30 60]

Each seismogram is simulated (14 channels at 1000 Hz, a block every two minutes), written as miniSEED, and
then read, picked and scored by a fresh process, whose peak memory includes Python and every model.
"""

import argparse
import multiprocessing
import resource
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import obspy
from scipy.signal import hilbert

from benchmarks.report import print_table
from runout.hazards.rockfall.features import PAPER_BANDS_HZ, impact_features
from runout.hazards.rockfall.training.simulated import Site
from runout.seismic.segments import File
from runout.service.models import open_catalog
from runout.service.waveforms import Submission, WaveformAnalysis
from runout.settings import Settings

COUNTS_PER_M_S = 1e9
BETWEEN_BLOCKS_S = 120


def time_features() -> tuple[float, float, float]:
    traces = np.random.default_rng(0).standard_normal((14, 1000))
    features_ms, hilbert_ms = (
        100 * min(timeit.repeat(work, timer=time.process_time, number=10, repeat=30))
        for work in (lambda: impact_features(traces, 1000, PAPER_BANDS_HZ), lambda: hilbert(traces))
    )
    return features_ms, hilbert_ms, features_ms / hilbert_ms


def write_seismogram(path: Path, minutes: int) -> int:
    site, random = Site(), np.random.default_rng(1)
    impacts = [
        replace(impact, time_s=start + impact.time_s)
        for start in range(0, 60 * minutes - 30, BETWEEN_BLOCKS_S)
        for impact in site.launch(random)[0]
    ]
    with path.open("wb") as file:
        for trace in site.record(impacts, 60 * minutes, random):
            counts = np.rint(trace.velocity * COUNTS_PER_M_S).astype(np.int32)
            header = {"station": trace.name, "channel": "DPZ", "sampling_rate": trace.rate_hz}
            obspy.Trace(counts, header).write(file, format="MSEED")
    return len(impacts)


def score_seismogram(path: Path) -> tuple[int, float, float]:
    catalog = open_catalog(Settings())
    task = catalog.task("rockfall")
    started = time.process_time()
    submission = Submission(files=[File.of(path)], given={"sensitivity": COUNTS_PER_M_S})
    _, rows = WaveformAnalysis(task, catalog.model(task, "simulated-soil"), submission).table(0.9, "csv")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return rows["mass_kg"].count(), time.process_time() - started, peak_mb


def time_seismogram(minutes: int) -> tuple[object, ...]:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as folder, fresh:
        path = Path(folder, "seismogram.mseed")
        impacts = fresh.submit(write_seismogram, path, minutes).result()
        weighed, seconds, peak_mb = fresh.submit(score_seismogram, path).result()
        return minutes, path.stat().st_size / 1e6, impacts, weighed, seconds, seconds / minutes, peak_mb


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[15, 30, 60])
    lengths = parser.parse_args().minutes
    print_table("14 traces of 1000 samples", ("Features (ms)", "hilbert (ms)", "Ratio"), [time_features()])
    print_table(
        "14 channels at 1000 Hz, from miniSEED to masses",
        ("Minutes", "File (MB)", "Impacts", "Weighed", "CPU (s)", "CPU a minute (s)", "Peak memory (MB)"),
        map(time_seismogram, lengths),
    )
