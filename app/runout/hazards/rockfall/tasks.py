"""The two tasks that seismograms answer.

`rockfall` gives a block's mass, speed and energy from the 114 features of one impact. `rockfall-volume` gives
the volume of a large fall or slide from the shaking of distant stations.
"""

import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
from pydantic import JsonValue

from runout.core.fields import Array, Band, Category, Columns, Mask, Number, Quantity, some
from runout.core.findings import Findings
from runout.core.learned.intervals import Estimate
from runout.core.learned.model import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.rounding import class_limits
from runout.core.signals import FeatureExtractor
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.rockfall import attenuation, impacts, regional
from runout.hazards.rockfall.features import DEVIATIONS, MEANS, MEASURES
from runout.hazards.rockfall.impacts import FASTEST_HZ, RATE, SLOWEST_HZ
from runout.hazards.rockfall.regional import CUT_SHORT

# The Swiss intensity classes for rockfall.
INTENSITY_LIMITS_KJ = class_limits((30.0, 300.0), "lower")
# In diameters of the training data's envelope, or widths of a range. Beyond it a signal is no known impact.
FAR_OUT = 0.25
# A model keeps the least and the greatest mass that it was trained on under this name among its facts.
MASS_SPAN = "mass_span_kg"
# Estimates scatter by about this factor, so one that lies less far beyond those masses is no surprise.
_MASS_MARGIN = 1.3
# A model also keeps the greatest kinetic energy that it was trained on, if it learned speeds.
GREATEST_ENERGY = "greatest_energy_kj"
# The feature that stands for a signal's size. It grows at most in proportion to a block's momentum.
LOUDNESS = "spectrum_max_mean_m"
# Rounding must not push the loudest impact of training itself over the edge.
_LOUDNESS_TOLERANCE = 1 + 1e-9
_LEAST_CLASS = "least_intensity_class"
_MEDIUM = 1.0

# The features of one simulated impact.
_EXAMPLE: dict[str, float] = json.loads(files(__package__).joinpath("example.json").read_bytes())
# Wide enough for a record left in counts, which is then told that it is unlike any impact.
_LARGEST = 1e18
_SIGNED = np.array([[measure.signed] for measure in MEASURES])
_SPREADS = tuple(f"{measure.name}_spread" for measure in MEASURES)

_NOT_AN_IMPACT = (
    "This signal is far from every impact that the model was trained on, so it gets no mass. It may be an "
    "earthquake, a vehicle, several blocks at once or a much larger one. Or the site or sensitivity differs."
)
_LOUDER_THAN_TRAINING = (
    "This signal is louder than any that the model was trained on. If it is an impact, its intensity_class "
    "is at least the one given, and may be higher."
)

FEATURES = (
    *(Feature(name, log=not measure.signed) for measure, name in zip(MEASURES, MEANS, strict=True)),
    *(Feature(name) for name in _SPREADS),
)
# One feature among 114 hardly moves their joint distance, so the signal's size is also checked alone.
_CHECKED = (Feature(LOUDNESS),)
MASS, VELOCITY = (
    Target(name, FEATURES, also_checked=_CHECKED, joint_range=True) for name in ("mass_kg", "velocity_m_s")
)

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


def _feature_inputs() -> list[Number]:
    means, deviations = [], []
    for number, (measure, mean, deviation) in enumerate(zip(MEASURES, MEANS, DEVIATIONS, strict=True), 1):
        means.append(
            Number(
                mean,
                measure.unit,
                f"Feature {number}, the mean over stations: {measure.meaning}.",
                example=_EXAMPLE[mean],
                minimum=-_LARGEST if measure.signed else 0.0,
                maximum=_LARGEST,
                aliases=(f"feature_{number}",),
            )
        )
        deviations.append(
            Number(
                deviation,
                measure.unit,
                f"Feature {number + len(MEASURES)}, the standard deviation over stations: {measure.meaning}.",
                example=_EXAMPLE[deviation],
                minimum_allowed=True,
                maximum=_LARGEST,
                aliases=(f"feature_{number + len(MEASURES)}",),
            )
        )
    return means + deviations


def _derive_impact(columns: Columns, findings: Findings) -> Columns:
    """Add a hundredth of its mean to each deviation, so that it has a logarithm even if stations agree."""
    means, deviations = (np.array([columns[name] for name in names]) for names in (MEANS, DEVIATIONS))
    return dict(zip(_SPREADS, deviations + np.where(_SIGNED, 0.01, 0.01 * means), strict=True))


def intensity_class(energy_kj: Array) -> Array:
    """Return the code of the Swiss intensity class, or NaN. An energy on a limit takes the lower class."""
    return np.where(np.isnan(energy_kj), np.nan, np.searchsorted(INTENSITY_LIMITS_KJ, energy_kj))


def training_facts(measured: Columns) -> dict[str, JsonValue]:
    """Return the facts that a model keeps of its training data: the masses' span and the greatest energy."""
    mass_kg = measured["mass_kg"]
    energy_kj = mass_kg * measured.get("velocity_m_s", np.nan) ** 2 / 2000
    facts: dict[str, JsonValue] = {}
    if not np.isnan(mass_kg).all():
        facts[MASS_SPAN] = [float(np.nanmin(mass_kg)), float(np.nanmax(mass_kg))]
    if not np.isnan(energy_kj).all():
        facts[GREATEST_ENERGY] = float(np.nanmax(energy_kj))
    return facts


def kinetic_energy(mass_kg: Band, velocity_m_s: Band) -> Band:
    """Return m v^2 / 2 in kJ.

    The two errors add as if independent. That overstates them, since they tend to cancel.
    """
    value = mass_kg.value * velocity_m_s.value**2 / 2000
    factor = np.exp(
        np.hypot(np.log(mass_kg.high / mass_kg.value), 2 * np.log(velocity_m_s.high / velocity_m_s.value))
    )
    return Band(value, value / factor, value * factor)


def _conclude_impact(query: Query, model: LearnedModel) -> Outputs:
    if isinstance(rate_hz := model.manifest.facts.get(RATE), float | int):
        given = query.columns[RATE]
        message = (
            f"These features are of {{}} Hz, but the model reads those of {rate_hz:g} Hz. Send the record."
        )
        query.findings.refuse(np.abs(given - rate_hz) > 1e-3, "other_rate", RATE, message, given)
    estimates = model.estimate(query)
    mass, velocity = estimates["mass_kg"], estimates["velocity_m_s"]
    far = np.fmax(mass.distance(), velocity.distance()) > FAR_OUT
    query.findings.warn(far, "not_an_impact", None, _NOT_AN_IMPACT)

    def unless_far(values: Array) -> Array:
        return np.where(far, np.nan, values)

    mass_kg, velocity_m_s = mass.band().through(unless_far), velocity.band().through(unless_far)
    if span := model.manifest.facts.get(MASS_SPAN):
        lightest, heaviest = np.array(span)
        beyond = (mass_kg.value < lightest / _MASS_MARGIN) | (mass_kg.value > heaviest * _MASS_MARGIN)
        message = f"mass_kg is {{}}, but the model has only seen blocks of {lightest:g} to {heaviest:g} kg."
        query.findings.flag_out_of_range(beyond, "mass_kg", message, mass_kg.value)
    energy = kinetic_energy(mass_kg, velocity_m_s)
    # It joins the derived numbers, so that the class keeps to it when the model's error is sampled.
    query.columns[_LEAST_CLASS] = _least_class(query, model, velocity, far)
    return {
        "mass_kg": mass_kg,
        "velocity_m_s": velocity_m_s,
        "kinetic_energy_kj": energy,
        "intensity_class": _classify(query.columns | {"kinetic_energy_kj": energy.value}),
    }


def _classify(columns: Columns) -> Array:
    return np.asarray(np.fmax(intensity_class(columns["kinetic_energy_kj"]), columns[_LEAST_CLASS]))


def _least_class(query: Query, model: LearnedModel, velocity: Estimate, far: Mask) -> Array:
    """Return the lowest class that a signal louder than any in training may get, and NaN for other signals.

    That is the class of the hardest impact in training, and never `low`. A signal too far out to be weighed
    counts as that impact with a block heavier in proportion to its loudness.
    """
    edges = (span.high for domain in model.domains for span in domain.ranges if span.name == LOUDNESS)
    excess = query.columns[LOUDNESS] / max(edges, default=np.inf)
    if not some(louder := excess > _LOUDNESS_TOLERANCE):
        return np.full(len(excess), np.nan)
    facts = model.manifest.facts
    # For a model that kept no energy, its heaviest block at this impact's speed stands in.
    speed = velocity.band()
    speed_m_s = np.where(far, np.fmax(speed.high, speed.value), speed.value)
    heaviest_kg = np.max(np.array(facts.get(MASS_SPAN, np.nan)))
    edge_kj = np.array(facts.get(GREATEST_ENERGY, heaviest_kg * speed_m_s**2 / 2000))
    query.findings.warn(louder, "louder_than_training", "intensity_class", _LOUDER_THAN_TRAINING)
    least = np.fmax(intensity_class(edge_kj * np.where(far, excess, 1.0)), _MEDIUM)
    return np.where(louder, least, np.nan)


ROCKFALL = Task(
    name="rockfall",
    title="Rockfall mass and speed",
    summary="The mass, speed and energy of a falling block, from a geophone array's record of one impact.",
    inputs=(
        *_feature_inputs(),
        Number(
            RATE,
            "Hz",
            "Sampling rate at which the features were computed. If given, it must be the model's.",
            example=None,
            minimum=SLOWEST_HZ,
            minimum_allowed=True,
            maximum=FASTEST_HZ,
            required=False,
        ),
    ),
    outputs=(
        Quantity("mass_kg", "kg", "Mass of the block. Null for a signal unlike any impact.", optional=True),
        Quantity("velocity_m_s", "m/s", "Speed of the block just before the impact.", optional=True),
        Quantity("kinetic_energy_kj", "kJ", "m v^2 / 2, which leaves out rotation.", optional=True),
        Category(
            "intensity_class",
            ("low", "medium", "high"),
            "Swiss intensity class: low up to 30 kJ, medium up to 300 kJ, high above. For a signal louder "
            "than any in training it is a lower limit, and never low.",
            optional=True,
            classify=_classify,
            sentences=(
                "Low intensity on the Swiss scale, whose low class ends at 30 kJ.",
                "Medium intensity on the Swiss scale, whose medium class runs from 30 to 300 kJ.",
                "High intensity on the Swiss scale, whose high class starts at 300 kJ.",
            ),
        ),
    ),
    headline=("kinetic_energy_kj", "mass_kg", "velocity_m_s"),
    verdict="intensity_class",
    default_model=None,
    derive=_derive_impact,
    targets=(MASS, VELOCITY),
    conclude=_conclude_impact,
    extractor=FeatureExtractor(
        extract=impacts.extract,
        options=(attenuation.DENSITY, attenuation.WAVE_SPEED),
        extras=attenuation.OUTPUTS,
    ),
)


def _derive_volume(columns: Columns, findings: Findings) -> Columns:
    distance = columns["distance_km"]
    message = (
        f"{{}} km is too near: regional scaling starts at {NEAREST_KM} km. For a local array, use rockfall."
    )
    findings.refuse(distance < NEAREST_KM, "wrong_task", "distance_km", message, distance)
    return {"low_band_ratio": columns["low_envelope_area_m"] / columns["envelope_area_m"]}


def _conclude_volume(query: Query, model: LearnedModel) -> Outputs:
    volume = model.estimate(query)["volume_m3"].band()
    if some(cut_short := CUT_SHORT.rows(query.columns, "yes")):
        query.findings.in_range &= ~cut_short
        query.findings.warn(cut_short, "event_cut_short", CUT_SHORT.name, _LOWER_LIMIT)
        volume = Band(volume.value, volume.low, np.where(cut_short, np.nan, volume.high))
    density = np.nan_to_num(query.columns["rock_density_kg_m3"], nan=ASSUMED_DENSITY_KG_M3)
    return {"volume_m3": volume, "mass_kg": volume.through(lambda volume_m3: volume_m3 * density)}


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
    derive=_derive_volume,
    targets=(TWO_BANDS, ONE_BAND),
    conclude=_conclude_volume,
    trends=(Trend("envelope_area_m", "volume_m3"), Trend("distance_km", "volume_m3")),
    extractor=FeatureExtractor(
        extract=regional.extract, options=(replace(DISTANCE, required=False), DENSITY)
    ),
)


TASKS = (ROCKFALL, ROCKFALL_VOLUME)
