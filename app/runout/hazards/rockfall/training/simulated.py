"""Simulates launches, and trains `simulated-soil` on them, so that people can try `rockfall` without data.

Blocks bounce down a soil gully past a line of geophones. The gully, the masses and the array are sized as in
the paper's experiment. The ground's properties and every scatter are assumptions, not measurements.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyRegressor

from runout.core.fields import GRAVITY, Array
from runout.core.model import Evidence
from runout.core.signals import Event, Extraction, ExtractionRequest, Place, Seismogram, Trace
from runout.core.target import Target
from runout.hazards.rockfall.features import frequencies
from runout.hazards.rockfall.impacts import FeatureSettings, extract
from runout.hazards.rockfall.tasks import MASS, ROCKFALL, VELOCITY, training_facts
from runout.hazards.rockfall.training.estimators import (
    BROAD_KERNEL,
    PAPER_FOREST,
    BroadKernel,
    learning_curve,
    site_methods,
)
from runout.hazards.rockfall.training.launches import nearest_picks
from runout.learn.bundle import Trained
from runout.learn.comparison import CONSTANT
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, FittedHead, fit_head
from runout.learn.methods.line import Line
from runout.learn.validation import STANDARD, Estimator, TrainingSet, cross_predict

MASS_KG = (39.0, 468.0)
ROCK_DENSITY_KG_M3 = 2650.0
YIELD_PRESSURE_PA = (0.5e6, 2e6)
SOIL_DENSITY_KG_M3 = 1450.0
SHEAR_SPEED_M_S = 300.0
RAYLEIGH_SPEED_M_S = 0.9194 * SHEAR_SPEED_M_S
QUALITY = (12.0, 25.0)
NOISE_M_S = (1e-7, 4e-7)
# The gully flattens evenly from 45 to 20 degrees over 200 m of path.
_RUN_M, _TOP_SLOPE, _FOOT_SLOPE = 165.0, np.tan(np.radians(45)), np.tan(np.radians(20))
_SLOWEST_M_S = 3.0
_SHORTEST_HOP_S = 0.4
_QUIET_S = 2.0
_RESPONSE_S = 2.5

BLOCKS = 400


@dataclass(frozen=True)
class Impact:
    """One bounce, with what a camera would see of it and what it would not."""

    time_s: float
    place: Place
    mass_kg: float
    velocity_m_s: float
    normal_velocity_m_s: float
    restitution: float
    yield_pressure_pa: float

    @property
    def impulse_n_s(self) -> float:
        """The integral of the force on the ground."""
        return (1 + self.restitution) * self.mass_kg * self.normal_velocity_m_s

    @property
    def loading_s(self) -> float:
        """The time to the peak force 2 pi R p x of a sphere that sinks into yielding soil."""
        radius = (3 * self.mass_kg / (4 * np.pi * ROCK_DENSITY_KG_M3)) ** (1 / 3)
        return float(np.pi / 2 * np.sqrt(self.mass_kg / (2 * np.pi * radius * self.yield_pressure_pa)))

    def force_spectrum(self, frequency: Array) -> np.ndarray:
        """Return the force's spectrum: a quarter sine of loading, then a short quarter cosine of rebound."""
        phase = (np.arange(32) + 0.5) / 32
        times = self.loading_s * np.concatenate([phase, 1 + self.restitution * phase])
        shares = np.concatenate([np.sin(np.pi / 2 * phase), self.restitution * np.cos(np.pi / 2 * phase)])
        impulses = self.impulse_n_s * shares / shares.sum()
        return np.asarray(np.exp(-2j * np.pi * np.outer(frequency, times)) @ impulses)


class Site:
    """One gully and one array. Each station keeps its place, gain and noise from launch to launch."""

    def __init__(self, stations: int = 14, rate_hz: float = 1000.0, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self.rate_hz = rate_hz
        along = np.linspace(15, _RUN_M - 10, stations) + random.uniform(-4, 4, stations)
        aside = random.uniform(12, 25, stations) * (-1) ** np.arange(stations)
        self.stations = {
            f"G{number:02}": Place(round(x, 1), round(y, 1), round(_elevation(x) + 0.2 * abs(y), 1))
            for number, (x, y) in enumerate(zip(along.tolist(), aside.tolist(), strict=True), 1)
        }
        self._gain = random.lognormal(0, 0.3, (stations, 1))
        self._noise = _log_uniform(random, NOISE_M_S, (stations, 1))

    def launch(self, random: np.random.Generator) -> tuple[list[Impact], list[Trace]]:
        """Launch a new block, and return its impacts and the array's traces of them."""
        mass_kg = round(float(_log_uniform(random, MASS_KG)))
        while len(impacts := _bounces(mass_kg, random)) < 3:
            continue
        return impacts, self.record(impacts, impacts[-1].time_s + _RESPONSE_S, random)

    def record(self, impacts: list[Impact], duration_s: float, random: np.random.Generator) -> list[Trace]:
        """Return the array's traces of some impacts, in noise whose level varies from call to call."""
        shape = (len(self.stations), round(duration_s * self.rate_hz))
        velocity = random.standard_normal(shape, dtype=np.float32)
        velocity *= self._noise * random.lognormal(0, 0.4)
        for impact in impacts:
            span = velocity[:, round(impact.time_s * self.rate_hz) :]
            response = self._response(impact, random)[:, : span.shape[1]]
            span[:, : response.shape[1]] += response
        return [
            Trace(name, self.rate_hz, 0.0, samples, place)
            for (name, place), samples in zip(self.stations.items(), velocity, strict=True)
        ]

    def _response(self, impact: Impact, random: np.random.Generator) -> Array:
        size = round(_RESPONSE_S * self.rate_hz)
        frequency, time = frequencies(size, self.rate_hz), np.arange(size) / self.rate_hz
        distance = np.array([[place.distance_m(impact.place)] for place in self.stations.values()])
        paths = distance.shape
        travel_s = distance / RAYLEIGH_SPEED_M_S * random.lognormal(0, 0.05, paths)
        quality = _log_uniform(random, QUALITY) * random.lognormal(0, 0.15, paths)
        # The Rayleigh far field of a vertical force, for a Poisson ratio of 0.25.
        wavenumber = 2 * np.pi * frequency / RAYLEIGH_SPEED_M_S
        green = (
            0.0917 / (SOIL_DENSITY_KG_M3 * SHEAR_SPEED_M_S**2) * np.sqrt(2 * wavenumber / (np.pi * distance))
        )
        path = green * np.exp(-np.pi * frequency * travel_s * (1 / quality + 2j) - 0.25j * np.pi)
        # The coda: scattered copies of the pulse, which die away and carry about as much energy as it does.
        scatter = random.standard_normal((len(distance), size)) * np.exp(-time / random.uniform(0.06, 0.14))
        scatter *= random.uniform(0.5, 1.2, paths) / np.linalg.norm(scatter, axis=1, keepdims=True)
        anti_alias = 1 / np.sqrt(1 + (frequency / (0.4 * self.rate_hz)) ** 32)
        source = 2j * np.pi * frequency * impact.force_spectrum(frequency) * anti_alias
        # Topography and uneven soil change the coupling at each impact, and the gain of each path.
        gain = self._gain * random.lognormal(0, 0.15) * random.lognormal(0, 0.25, paths)
        return np.asarray(
            np.fft.irfft(source * path * (1 + np.fft.rfft(scatter)), size) * self.rate_hz * gain
        )


def _bounces(mass_kg: float, random: np.random.Generator) -> list[Impact]:
    """Simulate free flights between rebounds from a rough bed, until the block stops or leaves the gully."""
    impacts: list[Impact] = []
    time_s, x, y, forward, upward = _QUIET_S, 0.0, random.normal(0, 1), random.uniform(2, 4), 0.0
    bend = (_TOP_SLOPE - _FOOT_SLOPE) / _RUN_M
    while True:
        flight_s = 2 * (upward + forward * _slope(x)) / (GRAVITY + bend * forward**2)
        time_s, x, upward = time_s + flight_s, x + forward * flight_s, upward - GRAVITY * flight_s
        speed, y = float(np.hypot(forward, upward)), float(np.clip(y + random.normal(0, 1), -5, 5))
        if x > _RUN_M or speed < _SLOWEST_M_S or flight_s < _SHORTEST_HOP_S:
            return impacts
        # A block meets the bumps that face it, so the bed that it strikes is flatter than the gully.
        bed = np.arctan(_slope(x)) - np.radians(random.uniform(8, 24))
        along = forward * np.cos(bed) - upward * np.sin(bed)
        normal = float(-forward * np.sin(bed) - upward * np.cos(bed))
        restitution, pressure = random.uniform(0.2, 0.4), float(_log_uniform(random, YIELD_PRESSURE_PA))
        place = Place(round(x, 1), round(y, 1), round(_elevation(x), 1))
        impacts.append(Impact(round(time_s, 3), place, mass_kg, speed, normal, restitution, pressure))
        along, rebound = along * random.uniform(0.65, 0.88), restitution * normal
        forward = float(along * np.cos(bed) + rebound * np.sin(bed))
        upward = float(rebound * np.cos(bed) - along * np.sin(bed))


def _slope(x: float) -> float:
    return float(_TOP_SLOPE - (_TOP_SLOPE - _FOOT_SLOPE) * x / _RUN_M)


def _elevation(x: float) -> float:
    return float((_RUN_M - x) * (_slope(x) + _FOOT_SLOPE) / 2)


def _log_uniform(
    random: np.random.Generator, span: tuple[float, float], shape: tuple[int, ...] = ()
) -> Array:
    return np.asarray(np.exp(random.uniform(np.log(span[0]), np.log(span[1]), shape)))


def picked_launches(site: Site, blocks: int, seed: int) -> Iterator[tuple[int, Impact, Event]]:
    """Launch blocks, and yield the block's number, the impact and its event for each impact picked."""
    random = np.random.default_rng(seed)
    for block in range(blocks):
        impacts, traces = site.launch(random)
        events = extract(ExtractionRequest(Seismogram([traces]))).events
        times_s, picks_s = [impact.time_s for impact in impacts], [event.window.start_s for event in events]
        for impact, pick in zip(impacts, nearest_picks(np.array(times_s), np.array(picks_s)), strict=True):
            if pick >= 0:
                yield block, impact, events[pick]


def dataset_of(launches: list[tuple[int, Impact, Event]]) -> Dataset:
    """Build a dataset of the picked impacts' features, with their true masses and speeds."""
    blocks, impacts, events = zip(*launches, strict=True)
    measured = {t.name: np.array([getattr(impact, t.name) for impact in impacts]) for t in (MASS, VELOCITY)}
    return Dataset.of(
        ROCKFALL, Extraction(events).columns(list(ROCKFALL.fields)), measured, np.array(blocks), "block"
    )


def train_simulated_soil(data: Path) -> Trained:
    """Train on launches that are simulated from a seed. No data is read."""
    site = Site(seed=SEED)
    launches = list(picked_launches(site, BLOCKS, SEED + 1))
    dataset = dataset_of(launches)
    truths = np.array([[np.log(i.impulse_n_s), np.log(i.loading_s), i.place.x_m] for _, i, _ in launches])
    return Trained(
        task=ROCKFALL,
        name="simulated-soil",
        evidence=Evidence.SIMULATED,
        summary="A demonstration, trained on simulated launches down one soil gully. It suits no real site.",
        heads=[_head(target, dataset, truths) for target in (MASS, VELOCITY)],
        notes=[
            "Every score here is of simulated impacts. For a real site, train on 10 to 30 launched blocks.",
            "The paper reports median errors of 25.3% (mass) and 10.7% (speed) after training on 100 real "
            "impacts, and does not say that it held out whole blocks. The learning curves give the figures "
            "for that many; the model itself is trained on all of its impacts.",
            "`source known exactly` is the same kernel, given each impact's true impulse, contact time and "
            "place, which is all that the simulated waves carry. Its error comes from the ground's strength "
            "and the angle of incidence, which vary from impact to impact.",
            "The kernel was one of six learners tried on these same launches, first on 150 blocks.",
            "The interval of the kinetic energy joins those of mass and speed, and is not calibrated itself.",
        ],
        credits=[
            f"{BLOCKS} simulated launches of blocks of 39 to 468 kg past {len(site.stations)} geophones at "
            f"{site.rate_hz:g} Hz, from `runout.hazards.rockfall.training.simulated`."
        ],
        facts=FeatureSettings.at(site.rate_hz, len(site.stations)).facts() | training_facts(dataset.measured),
    )


def _head(target: Target, dataset: Dataset, truths: Array) -> FittedHead:
    training_set = dataset.training_set(target)

    def held_out(method: Estimator, training_set: TrainingSet = training_set) -> Array:
        return np.exp(cross_predict(method, training_set, STANDARD.folds, SEED))

    methods = site_methods()
    # On this many impacts the forest's file would be many times the size allowed, so it is only a baseline.
    baselines = {
        PAPER_FOREST: lambda _: held_out(methods[PAPER_FOREST]),
        CONSTANT: lambda _: held_out(DummyRegressor()),
        "source known exactly": lambda _: held_out(BroadKernel(), replace(training_set, features=truths)),
    }
    candidates = {"power-law": Line(), BROAD_KERNEL: methods[BROAD_KERNEL]}
    fitted = fit_head(target, dataset, candidates, baselines)
    return fitted.with_comparisons(*learning_curve(target, dataset, SEED))
