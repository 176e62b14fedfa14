"""`rockfall-volume`: the volume of a large fall or slide, from the shaking of distant stations."""

from dataclasses import replace

import numpy as np

from runout.core.arrays import Band, Columns, some
from runout.core.fields import Number, Quantity
from runout.core.findings import Findings
from runout.core.learned import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.signals import Listener
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.rockfall.regional import CUT_SHORT, hear

ASSUMED_DENSITY_KG_M3 = 2500.0
# Closer than this the source is no point, and the waves are not those that the power law describes.
NEAREST_KM = 0.5

DISTANCE = Number("distance_km", "km", "Distance from the event to the station.", example=30.0, maximum=2000)
DENSITY = Number(
    "rock_density_kg_m3",
    "kg/m3",
    f"Density of what fell, for the mass ({ASSUMED_DENSITY_KG_M3:g} if not given).",
    example=None,
    minimum=100,
    maximum=6000,
    required=False,
)


def _derive(columns: Columns, findings: Findings) -> Columns:
    distance = columns["distance_km"]
    message = (
        f"{{}} km is too near: regional scaling starts at {NEAREST_KM} km. For a local array, use rockfall."
    )
    findings.refuse(distance < NEAREST_KM, "wrong_task", "distance_km", message, distance)
    return {"low_band_ratio": columns["low_envelope_area_m"] / columns["envelope_area_m"]}


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    volume = model.estimate(query)["volume_m3"].band()
    if some(cut_short := CUT_SHORT.rows(query.columns, "yes")):
        query.findings.in_range &= ~cut_short
        query.findings.warn(cut_short, "event_cut_short", CUT_SHORT.name, _LOWER_LIMIT)
        volume = Band(volume.value, volume.low, np.where(cut_short, np.nan, volume.high))
    density = np.nan_to_num(query.columns["rock_density_kg_m3"], nan=ASSUMED_DENSITY_KG_M3)
    return {"volume_m3": volume, "mass_kg": volume.through(lambda volume_m3: volume_m3 * density)}


_LOWER_LIMIT = (
    "The signal runs to an end of the record, at some stations or all. So the volume is only a lower limit, "
    "and has no upper bound: it may be a hundred times larger. Send records that hold the whole event."
)

_TWO_TERMS = (Feature("envelope_area_m"), Feature("distance_km"))
_DURATION = Feature("duration_s")
TWO_BANDS = Target(
    "volume_m3",
    (*_TWO_TERMS, Feature("low_envelope_area_m")),
    also_checked=(_DURATION, Feature("low_band_ratio")),
)
ONE_BAND = Target("volume_m3", _TWO_TERMS, also_checked=(_DURATION,))

ROCKFALL_VOLUME = Task(
    name="rockfall-volume",
    title="Volume of a large fall, from regional records",
    summary="The volume and mass of a large fall, slide or avalanche, from seismometers kilometres away.",
    inputs=(
        Number(
            "envelope_area_m",
            "m",
            "Integral over the event of the envelope of vertical ground velocity between 1 and 5 Hz.",
            example=2e-5,
            maximum=10,
        ),
        DISTANCE,
        Number(
            "low_envelope_area_m",
            "m",
            "The same integral between 0.5 and 1 Hz, from a broadband sensor, less the background.",
            example=None,
            maximum=10,
            required=False,
        ),
        Number(
            "duration_s",
            "s",
            "Length of the signal. It is only checked against the events that the model knows.",
            example=None,
            maximum=1e6,
            required=False,
        ),
        DENSITY,
        CUT_SHORT,
    ),
    outputs=(
        Quantity("volume_m3", "m3", "Volume that fell. It has no upper bound if the signal was cut short."),
        Quantity("mass_kg", "kg", "That volume times the density."),
    ),
    headline=("volume_m3",),
    default_model="esec",
    derive=_derive,
    targets=(TWO_BANDS, ONE_BAND),
    conclude=_conclude,
    trends=(Trend("envelope_area_m", "volume_m3"), Trend("distance_km", "volume_m3")),
    listener=Listener(hear=hear, options=(replace(DISTANCE, required=False), DENSITY)),
)
