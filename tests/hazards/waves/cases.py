"""Requests that the wave tests share."""

import numpy as np

from runout.core.scoring import score
from runout.hazards.waves.fields import WATER_BODY
from runout.hazards.waves.height import WAVE_HEIGHT

SLIDE = (
    "impact_velocity_m_s",
    "slide_volume_m3",
    "slide_thickness_m",
    "slide_width_m",
    "slide_density_kg_m3",
    "impact_angle_deg",
    "water_depth_m",
)


def slide(*values, **more):
    return {
        **dict(zip(SLIDE, values, strict=True)),
        "slide_type": "granular",
        "water_body": "channel",
        **more,
    }


def scaled(froude, thickness, mass, *, width=1.5, angle=45.0, depth=40.0, **more):
    """A slide of density 1700 from its dimensionless numbers."""
    speed, volume = froude * (9.81 * depth) ** 0.5, mass * width * depth**3 / 1.7
    return slide(speed, volume, thickness * depth, width * depth, 1700.0, angle, depth, **more)


def predict(client, inputs, task="wave-height", **options):
    reply = client.post(f"/v1/predict/{task}", params=options, json=inputs)
    assert reply.status_code == 200, reply.text
    return reply.json()


def warned(answer):
    return {(warning["code"], warning["field"]) for warning in answer["warnings"]}


def random_slides(size, spread):
    """Every kind of case, with the slide's numbers up to `spread` times from the middle of the tests."""
    random = np.random.default_rng(7)
    froude, thickness, mass = np.array([[2.0], [0.35], [1.0]]) * spread ** random.uniform(-1, 1, (3, size))
    return scaled(
        froude,
        thickness,
        mass,
        width=random.uniform(0.8, 4, size),
        angle=random.uniform(20, 90, size),
        depth=np.full(size, 40.0),
        slide_density_kg_m3=np.full(size, 1700.0),
        slide_type=random.integers(2, size=size).astype(float),
        water_body=random.integers(2, size=size).astype(float),
        direction_deg=random.uniform(0, 90, size),
        distance_m=40 * 60 ** random.uniform(0, 1, size),
        shore_slope_deg=random.uniform(10, 90, size),
        freeboard_m=random.uniform(0, 60, size),
    )


def ordinary_slides(size, water_body):
    """Seeded slides such as reservoirs see, half of them given as intact rock, each with a dam."""
    random = np.random.default_rng(11)
    depth = random.uniform(20, 150, size)
    froude, thickness, mass = np.exp(random.uniform(*np.log([[0.9, 0.15, 0.25], [3, 0.6, 2.5]]), (size, 3))).T
    width, density = random.uniform(0.9, 3, size), np.resize([1700.0, 2700.0], size)
    return slide(
        froude * np.sqrt(9.81 * depth),
        mass * width * depth**3 * 1000 / density,
        thickness * depth,
        width * depth,
        density,
        random.uniform(30, 60, size),
        depth,
        slide_type=np.zeros(size),
        water_body=np.full(size, WATER_BODY.code(water_body)),
        distance_m=depth * random.uniform(3, 16, size),
        shore_slope_deg=random.uniform(15, 60, size),
        freeboard_m=depth * random.uniform(0.05, 1.5, size),
    )


def outputs_of(model, columns, level=0.9):
    return score(WAVE_HEIGHT, model, columns, level).outputs
