"""Trains the two bundled models of `debris-flow-volume`.

`surveys` is the default. Two inventories of the same mountains differ about 15-fold, and nothing says which
is right. The design for them was fixed before it was scored: a power law in the area, which is all that both
record, at a level midway between theirs, with an interval as wide as either needs.

`igwo-svr` is the volume paper's method, on post-earthquake gullies whose volumes are public.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from runout.core.fields import Array, Columns, Mask
from runout.core.measures import THIS_MODEL, as_stored
from runout.core.model import Evidence
from runout.core.target import Feature
from runout.hazards.debris_flow import beichuan
from runout.hazards.debris_flow.fields import BASIN_AREA, BASIN_RELIEF, VOLUME
from runout.hazards.debris_flow.tasks import (
    BASIN,
    DEPOSIT,
    FORM,
    SETTING,
    VOLUME_TASK,
    one_inventory_fact,
    volume_target,
)
from runout.learn.bundle import Trained
from runout.learn.candidates import FOR_AMOUNTS, MethodSettings
from runout.learn.comparison import CONSTANT, constant_guess
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, Baseline, FittedHead, calibrate_on_each, compare, fit_head
from runout.learn.inspection import physical_line
from runout.learn.methods.common import Groups, Regressor
from runout.learn.methods.wrappers import TrendCorrected
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import LEAVE_ONE_GROUP_OUT, Estimator, cross_predict

LONGMENSHAN_CREDIT = (
    "Longmenshan, 60 gullies: Huang et al. 2020, doi:10.1016/j.geomorph.2020.107333. A model-transcribed "
    "copy from github.com/zjusuge/TabPFNv2.5-DebrisFlow was used, and was not compared with the original."
)
WENCHUAN_CREDIT = (
    "Wenchuan, 37 gullies: Wang, Chang, Le, Xiang and Ni 2022, doi:10.5281/zenodo.6891244 (CC BY 4.0). "
    "A model-transcribed copy was used, and was not compared with the original."
)
KOREA_CREDIT = (
    "Korea, 63 flows: Lee et al. 2021, doi:10.1016/j.enggeo.2020.105979, from the same collection of copies."
)
# Starts the name of each group of the Wenchuan inventory.
_WENCHUAN = "Wenchuan "
_BY_AREA = replace(
    volume_target("post_earthquake"),
    features=(Feature(BASIN_AREA.name),),
    also_checked=(*(Feature(field.name) for field in BASIN[1:]), FORM),
)


def read_longmenshan(data: Path) -> Dataset:
    """Read the largest flow of 2008-2018 in each of 60 gullies shaken by the Wenchuan earthquake."""
    table = pl.read_csv(data / "debris_flow" / "longmenshan.csv").select(
        basin_area_km2=pl.col("A_km2"),
        basin_relief_km=pl.col("H_m") / 1e3,
        channel_length_km=pl.col("L_km"),
        landslide_deposit_m3=pl.col("V_landslide_1e4m3") * 1e4,
        volume_m3=pl.col("V0_1e4m3") * 1e4,
        region=pl.col("Region"),
    )
    return _dataset(table, "post_earthquake", "region")


def read_both_inventories(data: Path) -> Dataset:
    """Read the Longmenshan gullies, then the largest flow of each single-gully Wenchuan catchment.

    The Wenchuan inventory records only the area, so its other inputs are NaN.
    """
    first = read_longmenshan(data)
    second = (
        pl.read_csv(data / "debris_flow" / "wenchuan.csv")
        .filter(gullies_in_polygon=1)
        .group_by("catchment", maintain_order=True)
        .agg(pl.max("volume_m3", "area_km2"))
    )
    known = {BASIN_AREA.name: second["area_km2"].to_numpy(), SETTING.name: SETTING.code("post_earthquake")}
    columns = {
        name: np.append(values, np.full(len(second), known.get(name, np.nan)))
        for name, values in first.columns.items()
    }
    measured = {VOLUME.name: np.append(first.measured[VOLUME.name], second["volume_m3"].to_numpy())}
    groups = np.append(first.groups, (_WENCHUAN + second["catchment"]).to_numpy())
    return Dataset(VOLUME_TASK, columns, measured, groups, "Longmenshan region or Wenchuan catchment")


def _in_wenchuan(groups: Groups) -> Mask:
    return np.strings.startswith(np.asarray(groups, dtype=str), _WENCHUAN)


def read_korea(data: Path) -> Dataset:
    """Read the 63 Korean flows, from four storms in three districts."""
    table = pl.read_csv(data / "debris_flow" / "korea.csv").select(
        basin_area_km2=pl.col("Aw_m2") / 1e6,
        basin_relief_km=pl.col("Rw_m") / 1e3,
        channel_length_km=pl.col("Lc_m") / 1e3,
        volume_m3=pl.col("V_m3"),
        district=pl.col("District"),
    )
    return _dataset(table, "rainfall", "district")


def _dataset(table: pl.DataFrame, setting: str, grouping: str) -> Dataset:
    columns = {column.name: column.cast(pl.Float64).to_numpy() for column in table.drop(grouping)}
    measured = {VOLUME.name: columns.pop(VOLUME.name)}
    columns[SETTING.name] = np.full(len(table), SETTING.code(setting))
    return Dataset.of(VOLUME_TASK, columns, measured, table[grouping].to_numpy(), grouping)


def beichuan_power(columns: Columns) -> Array:
    """Return the volume by the published power law, which is the baseline."""
    return beichuan.power_volume(*(columns[field.name] for field in BASIN))


def _candidates() -> dict[str, Estimator]:
    # A basin's measures rise together, so 60 rows cannot settle three exponents. The mean of a law in the
    # leading input alone and one in all of them, none negative, halves the doubtful ones.
    leading = make_pipeline(ColumnTransformer([("leading", "passthrough", [0])]), LinearRegression())
    power_law = VotingRegressor([("leading", leading), ("all", LinearRegression(positive=True))])
    kernel = make_pipeline(StandardScaler(), SVR(C=0.5, gamma=0.2))
    return {"power law": power_law, "power law with an SVR correction": TrendCorrected(kernel, power_law)}


class MidwayLaw(Regressor):
    """A power law with the exponent that both inventories share, and a level midway between theirs.

    A plain fit would lean to the longer inventory, and take part of their gap for an effect of the area.
    """

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        side = 0.5 - _in_wenchuan(groups)
        self.gap_ = float(LinearRegression().fit(np.column_stack([X, side]), y).coef_[-1])
        self.line_ = LinearRegression().fit(X, y - self.gap_ * side)

    def _predict(self, X: Array) -> Array:
        return np.asarray(self.line_.predict(X))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.estimator(self.line_, features)


def inventory_gap(both: Dataset) -> float:
    """Return the ratio of the Longmenshan volumes to the Wenchuan ones, for basins of the same area."""
    return as_stored(np.exp(both.training_set(_BY_AREA).fit(MidwayLaw()).gap_))


def on_one_inventory(fitted: FittedHead, gap: float) -> FittedHead:
    """Add to a head that was fitted on the Longmenshan inventory alone the card's note on its bounds."""
    note = (
        f"That interval, and the plot, hold within the Longmenshan inventory only. The Wenchuan inventory "
        f"lacks these inputs, and its volumes are {gap:.0f} times smaller for the same area. So the lower "
        f"bound that is served is a further {gap:.0f} times lower, at levels of 0.5 and above. The value "
        "and the upper bound are those of the higher inventory, and no second survey has checked them."
    )
    return replace(fitted, head=fitted.head.model_copy(update={"interval_note": note}))


def _fit_both_inventories(both: Dataset) -> FittedHead:
    second = _in_wenchuan(both.groups)
    guess = constant_guess(_BY_AREA, both, LEAVE_ONE_GROUP_OUT.folds, SEED)
    law = {"power law in the area, midway between the inventories": MidwayLaw()}
    fitted = fit_head(_BY_AREA, both, law, {CONSTANT: lambda _: guess}, LEAVE_ONE_GROUP_OUT)
    fitted = calibrate_on_each(fitted, {"Longmenshan inventory": ~second, "Wenchuan inventory": second})
    rivals = {THIS_MODEL: fitted.predictions[THIS_MODEL], "beichuan-power": beichuan_power(both.columns)}
    return fitted.with_comparisons(
        compare(
            "Rows that the published equation can answer",
            fitted.observed[~second],
            {name: values[~second] for name, values in rivals.items()},
        )
    )


def train_surveys(data: Path) -> Trained:
    """Train a head for each setting, and a sharper one for post-earthquake gullies of known deposit."""
    both = read_both_inventories(data)
    gap = inventory_gap(both)
    with_deposit, rainfall = (
        fit_head(target, dataset, _candidates(), {"beichuan-power": beichuan_power}, protocol)
        for target, dataset, protocol in (
            (
                volume_target("post_earthquake", with_deposit=True),
                read_longmenshan(data),
                LEAVE_ONE_GROUP_OUT,
            ),
            # Widened for its three districts, the 90% interval would hold 97% of the held-out rows.
            (volume_target("rainfall"), read_korea(data), replace(LEAVE_ONE_GROUP_OUT, widen=False)),
        )
    )
    return Trained(
        task=VOLUME_TASK,
        name="surveys",
        evidence=Evidence.MEASURED,
        summary="A power law for each setting, from field surveys in Sichuan and Korea.",
        heads=[on_one_inventory(with_deposit, gap), _fit_both_inventories(both), rainfall],
        facts=one_inventory_fact(DEPOSIT, gap),
        notes=[
            "`post_earthquake` gives a gully's largest flow in the years after a great earthquake, not a "
            "typical one. Its gullies were all shaken by the 2008 Wenchuan earthquake.",
            f"Two inventories of those mountains differ {gap:.0f}-fold for the same area, and nothing says "
            "which is right. Without a deposit, the value lies midway between them and the interval holds "
            "both. Size a structure by the upper bound: most Longmenshan flows are above the value.",
            "That answer reads only the area, which is all that both inventories record. Relief and length "
            "only decide whether a basin is in range.",
            "Validation holds out gullies, not an inventory, so a third survey may differ by more. Most "
            "Wenchuan flows came in one storm, and about four gullies seem to be in both inventories.",
            "The answer with a known deposit rests on one inventory, the higher one. A typical deposit "
            f"therefore gives about {gap**0.5:.0f} times the value without one, and its lower bound reaches "
            "down to the other inventory. Its error is so small that some surveyed volumes may have been "
            "estimated from the deposits.",
            "`rainfall` rests on four extreme storms in Korea, in basins below 0.3 km2. Rain is no input.",
            "For the known deposit and for `rainfall`, about a dozen designs were compared on these same "
            "folds, so those scores are slightly optimistic.",
            "Models do not carry between regions. Where you have local volumes, train on them.",
        ],
        credits=[LONGMENSHAN_CREDIT, WENCHUAN_CREDIT, KOREA_CREDIT],
    )


def train_grey_wolf(data: Path) -> Trained:
    """Train the paper's method on its three inputs, and score it beside the paper's rival methods."""
    target, gullies = volume_target("post_earthquake"), read_longmenshan(data)
    settings = MethodSettings(target=target, line=physical_line(target, gullies, None))

    def held_out(method: str) -> Baseline:
        learned = cross_predict(
            FOR_AMOUNTS[method].build(settings), gullies.training_set(target), LEAVE_ONE_GROUP_OUT.folds, SEED
        )
        return lambda columns: target.from_learned(learned, columns)

    baselines = {method: held_out(method) for method in ("gwo-svr", "svr", "ann", "power-law", "linear")}
    candidates = {"igwo-svr": FOR_AMOUNTS["igwo-svr"].build(settings)}
    fitted = fit_head(
        target, gullies, candidates, baselines | {"beichuan-power": beichuan_power}, LEAVE_ONE_GROUP_OUT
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
