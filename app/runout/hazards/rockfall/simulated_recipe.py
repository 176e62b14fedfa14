"""Trains `simulated-soil`, which lets people try `rockfall` before they have launched a block."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyRegressor

from runout.core.arrays import Array
from runout.core.model import Evidence
from runout.core.signals import Event, Heard, Hearing, Seismogram
from runout.core.target import Target
from runout.hazards.rockfall.alignment import nearest_picks
from runout.hazards.rockfall.impact_task import MASS, ROCKFALL, VELOCITY, training_facts
from runout.hazards.rockfall.impacts import Setup, hear
from runout.hazards.rockfall.learners import BROAD_KERNEL, PAPER_FOREST, BroadKernel, site_methods
from runout.hazards.rockfall.learning_curve import learning_curve
from runout.hazards.rockfall.simulator import Impact, Site
from runout.learn.baselines import CONSTANT
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, FittedHead, fit_head
from runout.learn.methods.line import Line
from runout.learn.validation import Estimator, Problem, cross_predict

BLOCKS = 400
_FOLDS = 5


def picked_launches(site: Site, blocks: int, seed: int) -> Iterator[tuple[int, Impact, Event]]:
    """Each block's number with those of its impacts that the picker found."""
    random = np.random.default_rng(seed)
    for block in range(blocks):
        impacts, traces = site.launch(random)
        events = hear(Hearing(Seismogram([traces]))).events
        times_s, picks_s = [impact.time_s for impact in impacts], [event.window.start_s for event in events]
        for impact, pick in zip(impacts, nearest_picks(np.array(times_s), np.array(picks_s)), strict=True):
            if pick >= 0:
                yield block, impact, events[pick]


def dataset_of(launches: list[tuple[int, Impact, Event]]) -> Dataset:
    """Their features, with the true masses and speeds."""
    blocks, impacts, events = zip(*launches, strict=True)
    measured = {t.name: np.array([getattr(impact, t.name) for impact in impacts]) for t in (MASS, VELOCITY)}
    return Dataset.of(
        ROCKFALL, Heard(events).columns(list(ROCKFALL.fields)), measured, np.array(blocks), "block"
    )


def train_simulated_soil(data: Path) -> Trained:
    """Reads no data: the launches are simulated from a seed."""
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
            f"{site.rate_hz:g} Hz, from `runout.hazards.rockfall.simulator`."
        ],
        facts=Setup.at(site.rate_hz, len(site.stations)).facts() | training_facts(dataset.measured),
    )


def _head(target: Target, dataset: Dataset, truths: Array) -> FittedHead:
    problem = dataset.problem(target)

    def held_out(method: Estimator, problem: Problem = problem) -> Array:
        return np.exp(cross_predict(method, problem, _FOLDS, SEED))

    methods = site_methods()
    # On this many impacts the forest's file would be many times the size allowed, so it is only a baseline.
    baselines = {
        PAPER_FOREST: lambda _: held_out(methods[PAPER_FOREST]),
        CONSTANT: lambda _: held_out(DummyRegressor()),
        "source known exactly": lambda _: held_out(BroadKernel(), replace(problem, features=truths)),
    }
    candidates = {"power-law": Line(), BROAD_KERNEL: methods[BROAD_KERNEL]}
    fitted = fit_head(target, dataset, candidates, baselines, folds=_FOLDS, inner_folds=3)
    return fitted.with_comparisons(*learning_curve(target, dataset, SEED))
