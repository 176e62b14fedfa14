"""Real landslides from three tables, grouped so that one site is never on both sides of a split."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN

from runout.core.fields import Columns
from runout.hazards.velocity.fields import MATERIAL
from runout.hazards.velocity.laws import RUNOUT
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.learn.dataset import Dataset

GNS, BERN, CATALOGUE = "GNS", "Bern", "ESEC"
# Only the soil slides give a slope angle, and only their law reads one. The check of speeds needs one too.
ASSUMED_SLOPE_DEG = 30.0

_GNS_MATERIALS = {
    "rock_avalanche": "rock",
    "dry_debris_avalanche": "dry_debris",
    "wet_debris_avalanche": "wet_debris",
    "debris_flow": "debris_flow",
}
# Kinds of event in the catalogue.
_SLIDE = pl.col("subtype").is_in(["Rock/ice/debris avalanches and slides", "Rock/debris falls"])
_FLOW = pl.col("subtype").str.starts_with("Lahar")
_OF_ROCK = pl.col("type").str.contains(r"\b(rock|ice)\b")

_SITE_RADIUS_KM = 15
_EARTH_RADIUS_KM = 6371

# The GNS table gives no positions, and repeats events under other spellings and names. Each pattern joins
# the names of one event, or of neighbours on one massif. Model-labelled; where in doubt, it joins.
_SAME_SITE = (
    "Corno di Doste|Cima di Dosde|Saoseo",
    "Siders|Sierre",
    "Poschiavo|Poshivo|Val Lagone",
    "Molveno",
    "Joffre",
    "Haast",
    "Xinmo|Ximo",
    "Abimes de Myans|Mont Granier",
    "Kandertal|Oeschinensee|Rinderhorn",
    "Wengen|Jungfrau|Eiger",
    "Flims|Fidaz|Tamins|Felsberg",
    "Glarnish|Garnish|Deyen|Dejenstock",
    "Obersee|Haslensee",
    "Haiming|Tschirgant",
    "Tucketthutte|Val Brenta|Vallesinella|Spinale",
    "Bormio|Val Pola",
    "^Elm$|Kärpf",
    "Airolo|Val Canaria",
    "Little Tahoma|Rainier",
    "Fairweather|Lituya",
    "Maligne Lake|Queen Elizabeth",
    "Meager",
    "Steller",
    "Cayley",
    "El Capitan|Ahwiyah",
    "Sentinel|Zion",
)
# How the reported speeds name their events, which must also be found among the rows above.
_REPORTED_SITES = ("Iliamna", "Steele", "West Salt Creek", "Bingham", "Hsiaolin", "St Helens")


def read_events(data: Path) -> pl.DataFrame:
    """Read every slide to learn from and every complete reported speed, with its `source` and `group`.

    `mobility` is the runout over the drop. The `drop` itself is null where the source gives only that ratio.
    Of the catalogue, only events whose type names rock or ice have a sure material, so only those are read.
    """
    folder = data / "velocity"
    gns = _read(folder / "runout_gns.csv").select(
        "name",
        source=pl.lit(GNS),
        material=pl.col("type").replace_strict(_GNS_MATERIALS),
        volume="volume_m3",
        drop="drop_m",
        mobility=1 / pl.col("h_over_l"),
        study="group",
    )
    source_fall, runout_fall = (
        pl.col(f"{part}_slope_length_m") * pl.col(f"{part}_slope_deg").radians().sin()
        for part in ("source", "runout")
    )
    bern = _read(folder / "runout_bern.csv").select(
        source=pl.lit(BERN),
        material=pl.lit("soil"),
        volume="volume_m3",
        drop=(source_fall + runout_fall).round(1),
        slope="source_slope_deg",
        mobility=1 / pl.col("h_over_l"),
        study="group",
    )
    catalogue = _catalogue(folder, _SLIDE & _OF_ROCK).with_columns(material=pl.lit("rock"))
    reported = (
        _read(folder / "reported_speeds.csv")
        .drop_nulls(["volume_m3", "H_m", "L_m"])
        .select(
            name="event",
            material=pl.lit("rock"),
            volume="volume_m3",
            drop="H_m",
            speed=pl.max_horizontal("speed_low_ms", "speed_high_ms"),
        )
    )
    events = pl.concat([gns, bern, catalogue, reported], how="diagonal_relaxed")
    return events.with_columns(group=_groups(events))


def read_unseen_events(data: Path) -> dict[str, pl.DataFrame]:
    """Read the catalogue's events from which no law is learned, under a title for each kind."""
    folder = data / "velocity"
    flows = _catalogue(folder, _FLOW)
    return {
        "slides of debris or of unstated material, Oso among them": _catalogue(folder, _SLIDE & ~_OF_ROCK),
        "lahars and debris flows, as debris_flow": flows.with_columns(material=pl.lit("debris_flow")),
    }


def as_inputs(events: pl.DataFrame) -> Columns:
    """Return the events as the task's input columns."""
    rows = [
        {
            "slide_volume_m3": event["volume"],
            "drop_height_m": event["drop"],
            "slope_angle_deg": event.get("slope") or ASSUMED_SLOPE_DEG,
            MATERIAL.name: event.get("material"),
        }
        for event in events.iter_rows(named=True)
    ]
    return FRONT_VELOCITY.columns_of(*rows)


def as_dataset(events: pl.DataFrame) -> Dataset:
    """Return the events scaled to a drop of 1 m. Many give no drop, and it cancels in every fit and score."""
    inputs = as_inputs(events.with_columns(drop=1.0))
    measured = {RUNOUT.name: events["mobility"].to_numpy()}
    return Dataset.of(FRONT_VELOCITY, inputs, measured, events["group"].to_numpy(), "study, region or site")


def _read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None)


def _catalogue(folder: Path, chosen: pl.Expr) -> pl.DataFrame:
    events = _read(folder / "esec_geometry.csv").filter(chosen)
    mobility = pl.col("l") / pl.col("h")
    return events.select(
        "name", "volume", "latitude", "longitude", source=pl.lit(CATALOGUE), drop="h", mobility=mobility
    )


def _groups(events: pl.DataFrame) -> pl.Series:
    """Put rows in one group if any chain of shared studies, names, spellings or positions links them."""
    studies = events["study"].fill_null("").to_numpy().astype(str)
    linked = (studies[:, None] == studies) & (studies != "")
    # Slides of other materials are often named by a mere number.
    names = np.where(events["material"] == "rock", events["name"].fill_null(""), "").astype(str)
    linked |= (names[:, None] == names) & (names != "")
    for pattern in (*_SAME_SITE, *_REPORTED_SITES):
        named = np.array([re.search(pattern, name) is not None for name in names])
        linked |= np.outer(named, named)
    placed = events["latitude"].is_not_null().to_numpy()
    positions = np.radians(events.select("latitude", "longitude").to_numpy()[placed])
    near = DBSCAN(_SITE_RADIUS_KM / _EARTH_RADIUS_KM, min_samples=1, metric="haversine").fit_predict(
        positions
    )
    linked[np.ix_(placed, placed)] |= near[:, None] == near
    return pl.Series(connected_components(linked)[1])
