"""Simulated training tables for any task."""

import csv

import numpy as np

from runout.core.fields import Choice, Number
from runout.core.findings import Findings
from runout.core.scoring import prepare
from runout.core.target import feature_matrix
from runout.learn.comparison import answers
from runout.learn.dataset import Dataset

GULLY = {"setting": "post_earthquake", "basin_area_km2": 5, "basin_relief_km": 1, "channel_length_km": 3}


def write_csv(path, columns, **dialect):
    """Columns of numbers or text as a file. NaN leaves a cell empty."""
    with path.open("w", newline="", encoding=dialect.pop("encoding", "utf-8")) as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(columns)
        writer.writerows(
            ["" if cell != cell else cell for cell in row] for row in zip(*columns.values(), strict=True)
        )
    return path


def gullies(rows=40, noise=0.1):
    """Volumes of 20,000 A^0.7 H^0.5 m3, in eight valleys."""
    random = np.random.default_rng(0)
    area, relief, length = np.exp(random.uniform([0, -1, 0], [3, 0.5, 2], (rows, 3))).T
    return {
        "valley": [f"v{row % 8}" for row in range(rows)],
        "setting": ["post_earthquake"] * rows,
        "basin_area_km2": area,
        "basin_relief_km": relief,
        "channel_length_km": length,
        "volume_m3": 2e4 * area**0.7 * relief**0.5 * np.exp(random.normal(0, noise, rows)),
    }


def around_the_example(task, teacher, rows=36):
    """A table of rows like the task's example, measured as `teacher` answers them, with a little noise.

    Without a teacher, each amount is a fixed share of its scale. Also returns each amount at the example.
    """
    random = np.random.default_rng(0)
    inputs = {name: np.repeat(values, rows) for name, values in task.columns_of(task.example).items()}
    # Many inputs that each move on their own soon leave the teacher's joint range.
    spread = 6.0 if task.targets[0].classes else 1.15 if len(task.inputs) < 100 else 1.02
    for field in task.inputs:
        if isinstance(field, Number):
            factors = spread ** (random.uniform(-1, 1, rows) + np.linspace(-1, 1, rows) * (spread > 2))
            inputs[field.name][1:] = np.clip(inputs[field.name] * factors, *field.bounds)[1:]
    findings = Findings(rows)
    data = Dataset(task, prepare(task, inputs, findings), {}, np.arange(rows), "row").where(~findings.refused)
    table = {
        field.name: [task.example.get(field.name, "")] * len(data)
        if isinstance(field, Choice)
        else data.columns[field.name]
        for field in task.inputs
    }
    truths = {}
    for target in task.targets:
        if (
            target.name in table
            or not task.suits(target, data.columns, feature_matrix(data.columns, target.features)).any()
        ):
            continue
        if teacher:
            (truth,) = answers([teacher], target, data).values()
        else:
            truth = target.from_learned(np.full(len(data), -1.0 - len(truths) / 4), data.columns)
        if target.classes:
            table[target.name] = [
                "" if np.isnan(p).any() else random.choice(target.classes, p=p / p.sum()) for p in truth
            ]
        else:
            table[target.name], truths[target.name] = truth * random.lognormal(0, 0.03, len(data)), truth[0]
    return table, truths
