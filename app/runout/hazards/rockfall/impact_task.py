"""`rockfall`: a block's mass, speed and energy from the 114 features of one impact."""

import json
from importlib.resources import files

import numpy as np
from pydantic import JsonValue

from runout.core.arrays import Array, Band, Columns, Mask, some
from runout.core.estimate import Estimate
from runout.core.fields import Category, Number, Quantity
from runout.core.findings import Findings
from runout.core.learned import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.target import Feature, Target
from runout.core.task import Task
from runout.hazards.rockfall.glossary import DEVIATIONS, MEANS, MEASURES
from runout.hazards.rockfall.impacts import FASTEST_HZ, LISTENER, RATE, SLOWEST_HZ

# The Swiss intensity classes for rockfall.
INTENSITY_LIMITS_KJ = (30.0, 300.0)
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
_LOUDER = 1 + 1e-9
_LEAST_CLASS = "least_intensity_class"
_MEDIUM = 1.0

# The features of one simulated impact.
_EXAMPLE: dict[str, float] = json.loads(files(__package__).joinpath("example.json").read_bytes())
# Wide enough for a record left in counts, which is then told that it is unlike any impact.
_LARGEST = 1e18
_SIGNED = np.array([[measure.signed] for measure in MEASURES])
_SPREADS = tuple(f"{measure.name}_spread" for measure in MEASURES)


def _inputs() -> list[Number]:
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


def _derive(columns: Columns, findings: Findings) -> Columns:
    """Each deviation plus a hundredth of its mean, so that it has a logarithm even where stations agree."""
    means, deviations = (np.array([columns[name] for name in names]) for names in (MEANS, DEVIATIONS))
    return dict(zip(_SPREADS, deviations + np.where(_SIGNED, 0.01, 0.01 * means), strict=True))


def intensity_class(energy_kj: Array) -> Array:
    """An energy on a limit takes the lower class, and an unknown one has none."""
    return np.where(np.isnan(energy_kj), np.nan, np.searchsorted(INTENSITY_LIMITS_KJ, energy_kj))


def training_facts(measured: Columns) -> dict[str, JsonValue]:
    """What a model should keep of the masses and speeds that it learns from."""
    mass_kg = measured["mass_kg"]
    energy_kj = mass_kg * measured.get("velocity_m_s", np.nan) ** 2 / 2000
    facts: dict[str, JsonValue] = {}
    if not np.isnan(mass_kg).all():
        facts[MASS_SPAN] = [float(np.nanmin(mass_kg)), float(np.nanmax(mass_kg))]
    if not np.isnan(energy_kj).all():
        facts[GREATEST_ENERGY] = float(np.nanmax(energy_kj))
    return facts


def kinetic_energy(mass_kg: Band, velocity_m_s: Band) -> Band:
    """m v^2 / 2 in kJ. The two errors add as if independent, which overstates them: they tend to cancel."""
    value = mass_kg.value * velocity_m_s.value**2 / 2000
    factor = np.exp(
        np.hypot(np.log(mass_kg.high / mass_kg.value), 2 * np.log(velocity_m_s.high / velocity_m_s.value))
    )
    return Band(value, value / factor, value * factor)


def _conclude(query: Query, model: LearnedModel) -> Outputs:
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
    """The lowest class that a signal louder than any in training may get, and NaN for other signals.

    That is the class of the hardest impact in training, and never `low`. A signal too far out to be weighed
    counts as that impact with a block heavier in proportion to its loudness.
    """
    edges = (span.high for domain in model.domains for span in domain.ranges if span.name == LOUDNESS)
    excess = query.columns[LOUDNESS] / max(edges, default=np.inf)
    if not some(louder := excess > _LOUDER):
        return np.full(len(excess), np.nan)
    facts = model.manifest.facts
    # For a model that kept no energy, its heaviest block at this impact's speed stands in.
    speed = velocity.band()
    speed_m_s = np.where(far, np.fmax(speed.high, speed.value), speed.value)
    heaviest_kg = np.max(np.array(facts.get(MASS_SPAN, np.nan)))
    edge_kj = np.array(facts.get(GREATEST_ENERGY, heaviest_kg * speed_m_s**2 / 2000))
    query.findings.warn(louder, "louder_than_training", "intensity_class", _AT_LEAST)
    least = np.fmax(intensity_class(edge_kj * np.where(far, excess, 1.0)), _MEDIUM)
    return np.where(louder, least, np.nan)


_NOT_AN_IMPACT = (
    "This signal is far from every impact that the model was trained on, so it gets no mass. It may be an "
    "earthquake, a vehicle, several blocks at once or a much larger one. Or the site or sensitivity differs."
)
_AT_LEAST = (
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

ROCKFALL = Task(
    name="rockfall",
    title="Rockfall mass and speed",
    summary="The mass, speed and energy of a falling block, from a geophone array's record of one impact.",
    inputs=(
        *_inputs(),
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
        ),
    ),
    headline=("kinetic_energy_kj", "mass_kg", "velocity_m_s"),
    verdict="intensity_class",
    default_model=None,
    derive=_derive,
    targets=(MASS, VELOCITY),
    conclude=_conclude,
    listener=LISTENER,
)
