"""Varied inputs for any task: its example, scattered."""

import numpy as np
import polars as pl

from runout.core.fields import Choice
from runout.core.findings import Findings
from runout.core.learned import LearnedModel
from runout.core.scoring import prepare
from runout.core.target import feature_matrix
from runout.core.task import Task


def table(
    task: Task, rows: int, *, spread: float = 1.2, located: bool = False, seed: int = 0
) -> pl.DataFrame:
    """Each number times up to `spread`, to four digits as a survey has them, and each choice at random."""
    random = np.random.default_rng(seed)
    columns = {}
    if located:
        columns["site_id"] = pl.Series(random.permutation(rows)).cast(pl.String).str.pad_start(8, "G")
        columns["latitude"] = random.uniform(45, 48, rows).round(5)
        columns["longitude"] = random.uniform(6, 11, rows).round(5)
    for name, example in task.example.items():
        field = task.fields[name]
        if isinstance(field, Choice):
            columns[name] = pl.Series(field.labels).gather(random.integers(len(field.labels), size=rows))
        else:
            scattered = pl.Series(example * spread ** random.uniform(-1, 1, rows)).round_sig_figs(4)
            columns[name] = scattered.clip(*field.bounds)
    return pl.DataFrame(columns)


def features(model: LearnedModel, rows: pl.DataFrame) -> np.ndarray:
    """What the graph reads for these rows. The peers are handed this, so they derive and check nothing."""
    columns = prepare(model.task, model.task.columns_of(*rows.to_dicts()), Findings(len(rows)))
    return np.nan_to_num(feature_matrix(columns, model.manifest.inputs)).round(4)
