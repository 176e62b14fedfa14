"""Trains `esec`, the default model of `rockfall-volume`, on the features of real seismograms."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from runout.core.model import Evidence
from runout.core.signals import Event, Extraction, ExtractionRequest
from runout.core.target import Target
from runout.hazards.rockfall.regional import CUT_SHORT, extract
from runout.hazards.rockfall.tasks import ONE_BAND, ROCKFALL_VOLUME
from runout.learn.bundle import Trained
from runout.learn.comparison import CONSTANT
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, FittedHead, fit_head
from runout.learn.validation import LEAVE_ONE_GROUP_OUT, Estimator, cross_predict
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from runout.seismic.stations import Codes, Entry, Station, Stations


def read_esec(data: Path) -> Dataset:
    """Read every fall or slide of rock or ice that stands out at a station. A site is a 0.5 degree square."""
    folder = data / "seismic" / "esec"
    index = pl.read_csv(folder / "index.csv", infer_schema_length=None)
    events, volumes, sites = [], [], []
    for rows in index.filter(pl.col("subtype").str.starts_with("Rock")).partition_by("eventid"):
        if (event := _extract_event(folder, rows)).error is None:
            events.append(event)
            volumes.append(rows["volume_m3"][0])
            sites.append(f"{rows['event_lat'][0] // 0.5} {rows['event_lon'][0] // 0.5}")
    columns = Extraction(events).columns(list(ROCKFALL_VOLUME.fields))
    return Dataset.of(ROCKFALL_VOLUME, columns, {"volume_m3": np.array(volumes)}, np.array(sites), "site")


def _extract_event(folder: Path, rows: pl.DataFrame) -> Event:
    stations = Stations(
        Entry(Codes.in_name(name), Station(sensitivity, distance_m=distance_km * 1000))
        for name, sensitivity, distance_km in rows.select("seed_id", "sensitivity", "distance_km").rows()
    )
    files = [File.of(folder / name) for name in rows["file"]]
    [event] = extract(ExtractionRequest(read_seismogram(files, stations))).events
    return event


def train_esec(data: Path) -> Trained:
    """Train a head for broadband sensors, and one that needs only the envelope's area and the distance."""
    dataset = read_esec(data)
    cut_short = CUT_SHORT.rows(dataset.columns, "yes").sum()
    return Trained(
        task=ROCKFALL_VOLUME,
        name="esec",
        evidence=Evidence.MEASURED,
        summary="A power law in the envelope's area and the distance, fitted to real falls and slides.",
        heads=[_head(target, dataset) for target in ROCKFALL_VOLUME.targets],
        notes=[
            "It takes the record to be of a fall or slide. It cannot tell one from an earthquake or a blast.",
            "It does not suit debris flows, lahars or snow avalanches, which were left out.",
            "It pulls towards the middle: the smallest falls come out too large, and the largest too small.",
            "Expect a median error of a factor of about 4. On 19 falls and slides that had no part in its "
            "design, it was 4.3, against 5.0 for a constant guess. The RMSE of ln was 1.98, with no bias, "
            "and the 90% bounds held 84%.",
            "The tables below flatter it: its bands and its robust fit were the best of 16 designs on these "
            "same sites, whose median errors ran from a factor of 2.2 to 2.9.",
            "A signal that runs to an end of its record gives only a lower limit: it is out of range, and "
            "has no upper bound. Two of those 19 were such slides, and came out 30 and 90 times too small.",
            f"Of the {len(dataset)} training events, {cut_short} are cut short in that way, among them most "
            "of the largest. So the whole record of a long event may give a larger volume than theirs did.",
        ],
        credits=[
            "USGS Exotic Seismic Events Catalog, doi:10.5066/F7251H3W and doi:10.5066/P90VGCSK, with "
            "records of the networks that it lists, from "
            "github.com/Akashkharita/PNW_Seismic_Event_Classification (MIT)."
        ],
    )


def _head(target: Target, dataset: Dataset) -> FittedHead:
    data = dataset.for_target(target)
    two_terms = data.training_set(ONE_BAND)

    def held_out(method: Estimator) -> np.ndarray:
        return np.exp(cross_predict(method, two_terms, LEAVE_ONE_GROUP_OUT.folds, SEED))

    # A few events are a hundred times off any law, and least squares would bend towards them.
    robust = make_pipeline(StandardScaler(), HuberRegressor(alpha=1.0, max_iter=1000))
    baselines = {
        "two-term least squares": lambda _: held_out(LinearRegression()),
        CONSTANT: lambda _: held_out(DummyRegressor()),
    }
    return fit_head(target, data, {"robust power law": robust}, baselines, LEAVE_ONE_GROUP_OUT)
