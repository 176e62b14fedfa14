"""Real landslides from two compilations, grouped so that one site is never on both sides of a split."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN

from runout.hazards.velocity.laws import RUNOUT
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.learn.dataset import Dataset

AVALANCHES = "Rock/ice/debris avalanches and slides"
FALLS = "Rock/debris falls"
COMPILED = "compiled"
# No source gives a slope angle. The law of runout reads none, but the check of speeds needs one.
ASSUMED_SLOPE_DEG = 30.0

_SITE_RADIUS_KM = 15
_EARTH_RADIUS_KM = 6371

# The compilations give no positions, and repeat events under other spellings and names. Each pattern joins
# the names of one event, or of neighbours on one massif. Model-labelled; where in doubt, it joins.
_SAME_SITE = (
    "Voralpsee|Volrapsee",
    "Corno di Doste|Cima di Dosde|Saoseao",
    "Dobatsch|Dobratsch",
    "Lavini di Marco|^Marco$",
    "Abimes de Myans|Mont Granier",
    "Kandertal|Oeschinensee|Rinderhorn",
    "Wengen|Jungfrau|Eiger",
    "Flims|Fidaz|Tamins|Felsberg",
    "Glasrnisch|Dejenstock",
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
    "Pelly Mountain",
    "Avalanche Lake",
    "Twin Slides",
    "Beaver Flats",
    "Jonas Creek",
)
# How the reported speeds name their events, which must also be found among the rows above.
_REPORTED_SITES = ("Iliamna", "Steele", "West Salt Creek", "Bingham", "Xinmo", "Hsiaolin", "St Helens")


def read_events(data: Path) -> pl.DataFrame:
    """Every dry landslide and every complete reported speed, with its `kind` and its `site`.

    Lahars, debris flows and snow avalanches move by other laws, and are left out. The compilations give
    H/L alone: their rows take the catalogue's median drop, which cancels in every fit and every score.
    """
    folder = data / "velocity"
    catalogue = (
        pl.read_csv(folder / "esec_geometry.csv")
        .filter(pl.col("subtype").is_in([AVALANCHES, FALLS]))
        .select("name", "volume", "latitude", "longitude", drop="h", runout="l", kind="subtype")
    )
    drop = pl.lit(catalogue["drop"].median())
    compiled = pl.read_csv(folder / "rock_avalanche_mobility.csv").select(
        "name",
        volume=pl.col("volume_1e6_m3") * 1e6,
        drop=drop,
        runout=drop / pl.col("h_over_l"),
        kind=pl.lit(COMPILED),
    )
    reported = (
        pl.read_csv(folder / "reported_speeds.csv")
        .drop_nulls(["volume_m3", "H_m", "L_m"])
        .select(
            name="event",
            volume="volume_m3",
            drop="H_m",
            speed=pl.max_horizontal("speed_low_ms", "speed_high_ms"),
        )
    )
    events = pl.concat([catalogue, compiled, reported], how="diagonal")
    return events.with_columns(site=_sites(events))


def as_dataset(events: pl.DataFrame) -> Dataset:
    """The events as the task's inputs."""
    inputs = {
        "slide_volume_m3": events["volume"].to_numpy(),
        "drop_height_m": events["drop"].to_numpy(),
        "slope_angle_deg": np.full(len(events), ASSUMED_SLOPE_DEG),
    }
    measured = {RUNOUT.name: events["runout"].to_numpy()}
    return Dataset.of(FRONT_VELOCITY, inputs, measured, events["site"].to_numpy(), "site")


def _sites(events: pl.DataFrame) -> pl.Series:
    """Rows are one site if any chain of equal names, known spellings or nearby positions links them."""
    names = events["name"].to_numpy()
    linked = names[:, None] == names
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
