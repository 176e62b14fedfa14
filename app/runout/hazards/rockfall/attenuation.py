"""Fits how amplitude falls with distance, which gives an impact's source amplitude and seismic energy."""

import math
from dataclasses import dataclass

import numpy as np

from runout.core.errors import Notice
from runout.core.fields import Array, Number, Quantity
from runout.hazards.rockfall.features import analytic

# The paper's values for dry black marl.
MARL_DENSITY_KG_M3, MARL_WAVE_SPEED_M_S = 1450.0, 450.0

DENSITY = Number(
    "ground_density_kg_m3",
    "kg/m3",
    f"Density of the ground, for the seismic energy ({MARL_DENSITY_KG_M3:g} if not given).",
    example=MARL_DENSITY_KG_M3,
    minimum=100,
    maximum=5000,
    required=False,
)
WAVE_SPEED = Number(
    "wave_speed_m_s",
    "m/s",
    f"Speed of body waves in the ground, for the seismic energy ({MARL_WAVE_SPEED_M_S:g} if not given).",
    example=MARL_WAVE_SPEED_M_S,
    minimum=10,
    maximum=10_000,
    required=False,
)

# A line through two points always fits.
FEWEST_STATIONS = 3
# The paper leaves out impacts that fit worse.
LEAST_R2 = 0.6

OUTPUTS = tuple(
    Quantity(name, unit, meaning, interval=False, optional=True)
    for name, unit, meaning in (
        ("body_a0_m2_s", "m2/s", "A0 of A0 exp(-beta r)/r, fitted to the stations' peak envelopes."),
        ("body_beta_per_m", "1/m", "Its attenuation factor beta."),
        ("body_r2", "1", "Its R2, on the logarithm of the amplitudes."),
        ("surface_a0_m1_5_s", "m^1.5/s", "A0 of A0 exp(-beta r)/sqrt(r)."),
        ("surface_beta_per_m", "1/m", "Its attenuation factor beta."),
        ("surface_r2", "1", "Its R2, on the logarithm of the amplitudes."),
        ("seismic_energy_j", "J", "Seismic energy of body waves, with the paper's exp(beta r)."),
    )
)


@dataclass(frozen=True)
class Decay:
    """A fit of A(r) = a0 exp(-beta r) / r^n, with its R2 on the logarithm of the amplitudes."""

    a0: float
    beta: float
    r2: float


def fit_decay(distance_m: Array, amplitude: Array, spreading: float) -> Decay:
    """Fit the decay of amplitude with distance, for the geometric spreading exponent n = `spreading`.

    The fit is by least squares on the logarithm, in which errors of gain add. The ground never amplifies, so
    beta is at least 0.
    """
    logarithm = np.log(amplitude)
    unspread = logarithm + spreading * np.log(distance_m)
    offset = distance_m - distance_m.mean()
    beta = max(0.0, float(-(offset @ unspread) / (offset @ offset)))
    at_source = unspread + beta * distance_m
    r2 = 1 - at_source.var() / max(logarithm.var(), 1e-12)
    return Decay(float(np.exp(at_source.mean())), beta, max(0.0, float(r2)))


def fit_source(
    velocity: Array, rate_hz: float, distance_m: Array, density_kg_m3: float, wave_speed_m_s: float
) -> dict[str, float]:
    """Return the body-wave fit, the surface-wave fit and the seismic energy, named as in `OUTPUTS`.

    `velocity` has a row for each station. The result is empty if too few stations are at known distances.
    """
    placed = distance_m > 0
    if len(np.unique(distance_m[placed].round(3))) < FEWEST_STATIONS:
        return {}
    distance_m, signal = distance_m[placed], velocity[placed]
    signal = signal - signal.mean(axis=1, keepdims=True)
    envelope = np.abs(analytic(np.fft.rfft(signal), signal.shape[1]))
    with np.errstate(all="ignore"):
        body, surface = (fit_decay(distance_m, envelope.max(axis=1), n) for n in (1.0, 0.5))
        # The paper's equation 3. Its equation 2 would imply exp(2 beta r).
        shell = 4 * np.pi * distance_m**2 * np.exp(body.beta * distance_m)
        energy = shell * density_kg_m3 * wave_speed_m_s * (envelope**2).sum(axis=1) / rate_hz
    values = (body.a0, body.beta, body.r2, surface.a0, surface.beta, surface.r2, float(energy.mean()))
    return {out.name: value for out, value in zip(OUTPUTS, values, strict=True) if math.isfinite(value)}


def fit_warnings(fit: dict[str, float], asked: bool) -> list[Notice]:
    """Return the warning for a poor fit, or for a missing one if the user `asked` by giving positions."""
    if not fit:
        message = f"The attenuation fit needs {FEWEST_STATIONS} stations at different known distances."
        return [Notice("no_attenuation_fit", None, message)] if asked else []
    if (r2 := fit.get("body_r2", 0.0)) < LEAST_R2:
        message = f"body_r2 is {r2:.2f}, below {LEAST_R2}: A0 and the seismic energy are doubtful."
        return [Notice("poor_attenuation_fit", "body_r2", message)]
    return []
