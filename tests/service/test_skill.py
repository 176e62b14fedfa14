import time
from datetime import UTC, datetime
from itertools import compress

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score
from typer.testing import CliRunner

from runout.cli import app
from runout.core.measures import THIS_MODEL, measure
from runout.core.scoring import score
from runout.hazards import all_tasks
from runout.hazards.risk.fields import SOIL_KF
from runout.learn.table import read_training_table, recorded_table
from runout.service.skill import read_observed
from runout.settings import Settings
from runout.sites.indexer import Indexer
from runout.store.record import Period
from runout.tables.options import ReadOptions
from tests.support.gully import CSV, GULLY, PREDICT
from tests.support.outcomes import forecast, observe, skill
from tests.support.records import with_store
from tests.support.sites import TASK
from tests.support.training import around_the_example, write_csv

POSTFIRE = "risk-grade-postfire"
RAIN = "rain_intensity_15min_mm_h"


def runout(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)])
    return result.exit_code, " ".join(result.output.split())


def batch(api, rows, task=TASK, **query):
    return (
        api.post(f"/v1/batch/{task}", json=rows, params={"format": "json", **query}).raise_for_status().json()
    )


def test_real_storms_replayed_score_as_a_direct_calculation_does(make_client, database_url, catalog, shared):
    storms = (
        pl.read_csv(shared / "data/risk/postfire_occurrence_southwest.csv", infer_schema_length=None)
        .select(
            site_id=pl.format("{} {}", "Fire", "BasinName"),
            start="Storm Start Time (Local)",
            debris_flow="Response",
            rain_intensity_15min_mm_h="I15 (mm/h)",
            region=pl.lit("southwest"),
            steep_burned_fraction=pl.col("s23MH"),
            mean_dnbr=pl.col("mdNBR/1000") * 1000,
            soil_kf="KF",
        )
        .filter(pl.col("soil_kf") <= SOIL_KF.maximum, pl.col("mean_dnbr") > 2)
        .unique(["site_id", "start"], keep="first", maintain_order=True)
    )
    basins = storms.drop("start", "debris_flow", RAIN).unique("site_id", keep="first", maintain_order=True)
    storms = storms.select("site_id", "start", "debris_flow", RAIN).join(basins, "site_id")
    api, zone = make_client(database_url=database_url), {"timezone": "America/Phoenix"}

    batch(api, basins.to_dicts(), POSTFIRE, **{RAIN: 24})
    for _, fire in storms.group_by(pl.col("site_id").str.head(3)):
        forecast(api, fire.select("site_id", RAIN, valid_at="start").to_dicts(), POSTFIRE, **zone)
    observe(api, storms.select("site_id", "debris_flow", observed_at="start").to_dicts(), POSTFIRE, **zone)
    [scores] = skill(api, POSTFIRE)

    task = catalog.task(POSTFIRE)
    direct = score(task, catalog.model(task), task.columns_of(*storms.to_dicts())).outputs
    flowed, warned = storms["debris_flow"].to_numpy() == 1, direct["warn"] == 1
    probability = direct["debris_flow_probability"]
    assert scores["observations"] == scores["hindcasts"] == len(storms) > 2000
    assert scores["brier"] == pytest.approx(brier_score_loss(flowed, probability))
    assert scores["auc"] == pytest.approx(roc_auc_score(flowed, probability), rel=1e-5)
    assert scores["catch"] == warned[flowed].mean()
    counts = [sum(warned & flowed), sum(~warned & flowed), sum(warned & ~flowed)]
    assert [scores[name] for name in ("hits", "misses", "false_alarms")] == counts
    card = {each.title: each.scores for each in catalog.model(task).manifest.heads[0].validation.comparisons}
    assert scores["card_brier"] == card["All rows"][THIS_MODEL]["brier"]
    assert scores["card_catch"] == card["Warnings in all rows"][THIS_MODEL]["catch"]


def test_a_wrong_model_is_flagged_and_one_trained_from_the_record_is_not(
    make_client, database_url, tmp_path, monkeypatch
):
    """The gullies are simulated. They yield a tenth of the default model's volumes, give or take 30%."""
    monkeypatch.setenv("RUNOUT_DATABASE_URL", database_url)
    monkeypatch.setenv("RUNOUT_MODELS_DIR", str(tmp_path / "models"))
    api, random = make_client(database_url=database_url), np.random.default_rng(0)
    area, relief, length = np.exp(random.uniform([0, -0.3, 0.7], [2.5, 0.5, 1.8], (40, 3))).T
    sizes = pl.DataFrame({"basin_area_km2": area, "basin_relief_km": relief, "channel_length_km": length})
    gullies = [GULLY | row | {"site_id": f"G{number}"} for number, row in enumerate(sizes.to_dicts())]
    truth = {row["site_id"]: row["volume_m3"] / 10 for row in batch(api, gullies)}

    def storm(day, **query):
        forecast(api, [{"site_id": site, "valid_at": f"{day}T14:00Z"} for site in truth], **query)
        volumes = [{"site_id": site, "volume_m3": truth[site] * random.lognormal(0, 0.3)} for site in truth]
        observe(api, volumes, observed_at=f"{day}T15:30Z")

    def train(*options):
        code, output = runout("train", TASK, "--from-record", "--name", "valley", "--simulated", *options)
        assert code == 0, output
        return output

    storm("2024-07-01")
    storm("2024-08-01")
    [default] = skill(api)
    assert default["flagged"]
    assert "80 of 80 predictions are too high" in default["warning"]
    assert default["bias"] == pytest.approx(np.log(10), abs=0.2)

    assert "80 rows in 40 groups; 5 folds, each site held out whole" in train("--method", "power-law")
    deadline = time.monotonic() + 60
    while api.post(f"{PREDICT}?model=valley", json=GULLY).status_code != 200 and time.monotonic() < deadline:
        time.sleep(0.1)
    storm("2024-09-01", model="valley")
    learned, earlier = skill(api)
    assert (learned["model"], learned["flagged"], learned["observations"]) == ("valley", False, 40)
    assert abs(learned["bias"]) < 0.2
    assert earlier == default
    assert not any(row["flagged"] for row in skill(api, since="2024-09-01"))

    # A version that has been replaced keeps its own card's figures.
    assert "120 rows in 3 groups" in train("--method", "power-law", "--group", "day")
    while time.monotonic() < deadline:
        if (
            api.post(f"{PREDICT}?model=valley", json=GULLY).json()["model_version"]
            != learned["model_version"]
        ):
            break
        time.sleep(0.1)
    assert skill(api)[0] == learned
    assert learned["card_rows"] == 80


@pytest.mark.parametrize(
    ("level", "inside", "flagged"), [(0.9, 14, False), (0.9, 13, True), (0.5, 5, False), (0.5, 4, True)]
)
def test_the_flag_allows_for_chance_at_the_level_that_was_asked(client, level, inside, flagged):
    """By the binomial distribution, 14 of 20 at 90% and 5 of 20 at 50% are just likelier than 1 in 100."""
    site = f"chance {level} {inside}"
    [said] = batch(client, [GULLY], site_id=site, level=level)
    volumes = [said["volume_m3" if row < inside else "volume_m3_high"] + row + 1 for row in range(20)]
    observe(client, [{"volume_m3": volume} for volume in volumes], site_id=site)
    [scores] = skill(client, site_id=site)
    assert (scores["level"], scores["coverage"], scores["flagged"]) == (level, inside / 20, flagged)
    assert not flagged or f"{20 - inside} lie above" in scores["warning"]


def test_warnings_that_miss_too_many_events_are_flagged(client, catalog):
    batch(client, [catalog.task(POSTFIRE).example | {RAIN: 2}], POSTFIRE, site_id="missed")
    now = datetime.now(UTC).timestamp()
    rows = [{"observed_at": int(now) + 60 * minutes, "debris_flow": "yes"} for minutes in (1, 2, 3)]
    observe(client, rows, POSTFIRE, site_id="missed")
    [scores] = skill(client, POSTFIRE, site_id="missed")
    assert (scores["hits"], scores["misses"], scores["catch"], scores["flagged"]) == (0, 3, 0, True)


@pytest.mark.parametrize("task", [task for task in all_tasks() if task.targets], ids=lambda task: task.name)
def test_every_task_records_its_training_table_and_learns_the_same_rows_back(task, client, catalog, tmp_path):
    model = next(iter(catalog.models(task).values()), None)
    table, _ = around_the_example(task, catalog.model(task) if task.default_model else model, rows=12)
    rows = len(next(iter(table.values())))
    path = write_csv(
        tmp_path / "table.csv", {"site_id": [f"{task.name} {row}" for row in range(rows)]} | table
    )
    since = datetime.now(UTC).replace(microsecond=0)
    if model:
        asked = client.post(
            f"/v1/batch/{task.name}?model={model.name}", content=path.read_bytes(), headers=CSV
        )
        asked.raise_for_status()
    sent = client.post(f"/v1/observations/{task.name}", content=path.read_bytes(), headers=CSV)
    measured = [row["status"] != "unmeasured" for row in sent.json()]
    outcomes = {(row["status"], row["paired"]) for row in compress(sent.json(), measured)}
    assert outcomes == {("recorded", bool(model))}

    expected = read_training_table(task, path, ReadOptions()).dataset.where(np.array(measured))
    url = Settings().database_url.get_secret_value()
    observed = with_store(url, lambda store: read_observed(Indexer(store), task, Period(since)))
    own = np.array([str(site).startswith(task.name) for site in observed.sites])
    recorded = recorded_table(task, observed.inputs, observed.measured, np.arange(len(own)), "site").dataset
    recorded = recorded.where(own[recorded.groups])
    for name, values in (expected.columns | expected.measured).items():
        np.testing.assert_allclose((recorded.columns | recorded.measured)[name], values, rtol=1e-9, atol=1e-9)
    if model:
        scored = {row["output"] for row in skill(client, task.name, site_id=f"{task.name} 0")}
        assert scored == {target.name for target in task.targets if target.name in table}


def test_r2_and_auc_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    events, probability = random.integers(0, 2, 50).astype(float), random.integers(0, 5, 50) / 4
    assert measure(events, probability)["r2"] == pytest.approx(r2_score(events, probability))
    auc = measure(events, np.column_stack([1 - probability, probability]))["auc"]
    assert auc == pytest.approx(roc_auc_score(events, probability))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([TASK], "or give --from-record"),
        ([TASK, "table.csv", "--from-record"], "reads no file"),
        ([TASK, "--from-record", "--group", "valley"], "site_id or day"),
        ([TASK, "--from-record"], "has no observations"),
        (["slide-to-wave", "--from-record"], "no model of its own"),
    ],
)
def test_training_from_the_record_says_what_stands_in_its_way(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNOUT_DATABASE_URL", f"sqlite:///{tmp_path}/runout.db")
    code, output = runout("train", *arguments, "--name", "mine")
    assert code
    assert cause in output
