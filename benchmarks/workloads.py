"""Makes varied inputs for any task, by scattering its example."""

import io

import numpy as np
import polars as pl

from runout.core.fields import Choice, Columns
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Model
from runout.core.scoring import prepare, score
from runout.core.target import feature_matrix
from runout.core.task import Task


def table(
    task: Task, rows: int, *, spread: float = 1.2, located: bool = False, seed: int = 0
) -> pl.DataFrame:
    """Return rows whose numbers are within a factor `spread` of the example's, and whose choices are random.

    The numbers have four significant digits, as a survey's do.
    """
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


def table_in_range(
    task: Task, model: Model, rows: int, *, located: bool = False, seed: int = 0
) -> pl.DataFrame:
    """Return such rows, keeping only those in the model's range, as a usual survey's are."""
    pool = table(task, 3 * rows + 100, located=located, seed=seed)
    while (kept := pool.filter(score(task, model, _columns(task, pool)).findings.in_range)).height < rows:
        pool = table(task, 2 * pool.height, located=located, seed=seed)
    return kept.head(rows)


def parquet(rows: pl.DataFrame) -> bytes:
    """Return the rows as a Parquet file."""
    rows.write_parquet(file := io.BytesIO())
    return file.getvalue()


def features(model: LearnedModel, rows: pl.DataFrame) -> np.ndarray:
    """Return the ONNX graph's input for these rows. The peers get this, so they derive and check nothing."""
    columns = prepare(model.task, _columns(model.task, rows), Findings(len(rows)))
    return np.nan_to_num(feature_matrix(columns, model.manifest.inputs)).round(4)


def _columns(task: Task, rows: pl.DataFrame) -> Columns:
    codes = {field.name: pl.Enum(field.labels) for field in task.inputs if isinstance(field, Choice)}
    coded = rows.select(*task.example).cast({name: codes[name] for name in codes if name in rows})
    return {column.name: column.to_physical().cast(pl.Float64).to_numpy() for column in coded}
