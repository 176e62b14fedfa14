"""Trains `igwo-svr`: the volume paper's method, on post-earthquake gullies whose volumes are public."""

from pathlib import Path

from runout.core.model import Evidence
from runout.hazards.debris_flow.basin import BASIN_RELIEF
from runout.hazards.debris_flow.volume import VOLUME_TASK, one_inventory_fact, volume_target
from runout.hazards.debris_flow.volume_recipe import (
    LONGMENSHAN_CREDIT,
    WENCHUAN_CREDIT,
    beichuan_power,
    inventory_gap,
    on_one_inventory,
    read_both_inventories,
    read_longmenshan,
)
from runout.learn.bundle import Trained
from runout.learn.candidates import FOR_AMOUNTS, Setup
from runout.learn.fitting import SEED, Baseline, fit_head
from runout.learn.nudging import physical_line
from runout.learn.validation import cross_predict

_FOLDS = 10


def train_grey_wolf(data: Path) -> Trained:
    """The paper's three inputs, beside the methods with which it compares its own."""
    target, gullies = volume_target("post_earthquake"), read_longmenshan(data)
    setup = Setup(target=target, line=physical_line(target, gullies, None))

    def held_out(method: str) -> Baseline:
        learned = cross_predict(FOR_AMOUNTS[method].build(setup), gullies.problem(target), _FOLDS, SEED)
        return lambda columns: target.from_learned(learned, columns)

    baselines = {method: held_out(method) for method in ("gwo-svr", "svr", "ann", "power-law", "linear")}
    candidates = {"igwo-svr": FOR_AMOUNTS["igwo-svr"].build(setup)}
    fitted = fit_head(
        target, gullies, candidates, baselines | {"beichuan-power": beichuan_power}, folds=_FOLDS
    )
    gap = inventory_gap(read_both_inventories(data))
    return Trained(
        task=VOLUME_TASK,
        name="igwo-svr",
        evidence=Evidence.MEASURED,
        summary="A power law corrected by an SVR that grey wolves tuned, for gullies after an earthquake.",
        heads=[on_one_inventory(fitted, gap)],
        facts=one_inventory_fact(BASIN_RELIEF, gap),
        notes=[
            "It gives the largest flow to expect in the decade after a great earthquake, not a typical one. "
            "Its gullies all lie in the Longmenshan, after the 2008 Wenchuan earthquake.",
            f"It rests on one inventory, whose volumes are {gap:.0f} times those of another of the same "
            "mountains. Its lower bound reaches down to that one; `surveys` is fitted on both.",
            "This is the paper's method, not its model: the paper prints no volumes for its own gullies.",
            "Unlike the paper's, the SVR corrects a power law, so that the answer keeps its trend beyond the "
            "fitted range, and the wolves chase the error on held-out regions, not the training error.",
            "It reads only area, relief and length. Where the landslide deposit is known, `surveys` is "
            "sharper.",
        ],
        credits=[LONGMENSHAN_CREDIT, WENCHUAN_CREDIT],
    )
