"""Writes a batch of results to the index, in commits short enough for a prediction to wait for one.

Each commit takes whole sites and leaves the index consistent, so a batch that was cut short can be written
again. The caller holds the index's lock.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Table

from runout.core.fields import SITE_ID
from runout.sites.index import SHAPES
from runout.sites.merge import KEY, as_sites, as_stored, merged, read_sites
from runout.sites.pending import read_standing_for_batch, with_warnings
from runout.sites.results import RESULT_KEY, Batch
from runout.store.blocks import new_ids
from runout.store.database import DuplicateError, Insert, Load
from runout.store.history import follow_indexes
from runout.store.schema import class_sets, extents, result_blocks, site_results, site_shapes, sites
from runout.store.store import Store

# Rows that are scattered over a large index take longest, so a commit's size follows the pace of the last.
_FEWEST_ROWS_PER_COMMIT, _MOST_ROWS_PER_COMMIT = 1000, 10_000
# If none of this many of a large batch's sites is known, the rest are not looked up until one proves to be.
_SAMPLED_SITES = 200
# A shape's coordinates are kept to about a centimetre.
_SHAPE_DECIMALS = 7


def _on_conflict(table: Table, changes: dict[str, str]) -> str:
    assignments = ", ".join(f"{name} = {value}" for name, value in changes.items())
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {assignments}"


_KEEP_FIRST = "ON CONFLICT DO NOTHING"
_REPLACE_SITE = _on_conflict(
    sites, {each.name: f"excluded.{each.name}" for each in sites.c if not each.primary_key}
)
_WIDEN_EXTENT = _on_conflict(
    extents,
    {
        side: f"CASE WHEN excluded.{side} {past} extents.{side} THEN excluded.{side} ELSE extents.{side} END"
        for side, past in (("west", "<"), ("south", "<"), ("east", ">"), ("north", ">"))
    },
)


class Writer:
    """Writes one batch at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns = asyncio.Semaphore(store.database.bulk_writers)
        self._rows_per_commit = _FEWEST_ROWS_PER_COMMIT
        self._seem_new = False

    async def write(self, batch: Batch) -> None:
        """Add a batch's results to their sites' histories, and merge them into their layers."""
        results = batch.results.frame
        async with self._store.connect() as connection:
            await follow_indexes(connection)
            ids = await new_ids(connection, [request_id for request_id, *_ in batch.blocks])
            step = results.height // _SAMPLED_SITES
            self._seem_new = step > 0 and (await read_sites(connection, *_keys(results[::step]))).is_empty()
        shared = await asyncio.to_thread(_shared_inserts, batch, ids)
        commits = self._split(results.with_columns(block=pl.Series(ids).gather(results["block"])))

        async def commit_remaining() -> None:
            for some in commits:
                await self._commit(some)

        # The others refer to what the first commit holds.
        await self._commit(next(commits), shared)
        # The spare one gets a commit ready while the database is busy.
        workers = (commit_remaining() for _ in range(self._store.database.bulk_writers + 1))
        for failure in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
            raise failure

    def _split(self, results: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Yield the results of each commit. In the order of their sites, they share pages of that index."""
        while results.height:
            last = results[SITE_ID].head(min(self._rows_per_commit, _MOST_ROWS_PER_COMMIT))[-1]
            end = results[SITE_ID].search_sorted(last, "right")
            yield results[:end]
            results = results[end:]

    async def _commit(self, results: pl.DataFrame, shared: Sequence[Insert] = ()) -> None:
        if self._seem_new:
            with suppress(DuplicateError):
                return await self._insert(results, None, None, shared)
            self._seem_new = False
        async with self._store.connect() as connection:
            await follow_indexes(connection)
            known = await read_sites(connection, *_keys(results))
            standing = await read_standing_for_batch(connection, results, known)
        return await self._insert(results, known, standing, shared)

    async def _insert(
        self,
        results: pl.DataFrame,
        known: pl.DataFrame | None,
        standing: pl.DataFrame | None,
        shared: Sequence[Insert],
    ) -> None:
        inserts = await asyncio.to_thread(_inserts, results, known, standing)
        async with self._turns:
            started = monotonic()
            await self._store.insert_all([*shared, *inserts])
        if not shared:
            rows = int(results.height * self._store.database.bulk_seconds / (monotonic() - started))
            self._rows_per_commit = max((self._rows_per_commit + rows) // 2, _FEWEST_ROWS_PER_COMMIT)


def _keys(results: pl.DataFrame) -> Iterator[set[Any]]:
    return (set(results[name].to_list()) - {None} for name in KEY)


def _shared_inserts(batch: Batch, ids: list[int]) -> list[Insert]:
    """Return the inserts of a batch's blocks, with these ids, and of its classes and its extents."""
    results, used = batch.results
    x, y = pl.col("longitude"), pl.col("latitude")
    layers = results.drop_nulls(["scenario", "longitude"]).group_by("task", "scenario")
    boxes = layers.agg(west=x.min(), south=y.min(), east=x.max(), north=y.max())
    shared = (
        Insert(result_blocks, [(own, *block) for own, block in zip(ids, batch.blocks, strict=True)]),
        Insert(class_sets, used, _KEEP_FIRST),
        Insert(extents, boxes.rows(), _WIDEN_EXTENT),
    )
    return [insert for insert in shared if insert.rows]


def _inserts(
    results: pl.DataFrame, known: pl.DataFrame | None, standing: pl.DataFrame | None
) -> list[Insert | Load]:
    """Return the inserts for some results, given their sites' stored rows and the forecasts that stand there.

    `known` is None if all the sites seem new.
    """
    history = results.select(*RESULT_KEY, "block", "valid_at", refused=pl.col("severity").is_null())
    rows = as_sites(results)
    if known is None:
        rows = merged(rows)
    else:
        known = known.join(rows, KEY, "semi")
        rows = with_warnings(merged(known, rows), standing)
        answers = known.drop_nulls("block").select(*RESULT_KEY, "block", refused=False)
        history = pl.concat([history, answers], how="diagonal")
    # A site's row stands for its answer in the history, until another answer replaces it.
    history = history.join(rows, RESULT_KEY, "anti", maintain_order="left").select(site_results.c.keys())
    loads = (
        Load(sites, as_stored(rows), "" if known is None else _REPLACE_SITE),
        Load(site_results, history, "" if known is None else _KEEP_FIRST),
    )
    inserts: list[Insert | Load] = [load for load in loads if load.frame.height]
    if shapes := [row for name in SHAPES if name in results for row in _shape_rows(name, results)]:
        inserts.append(Insert(site_shapes, shapes, _KEEP_FIRST))
    return inserts


def _shape_rows(name: str, results: pl.DataFrame) -> list[tuple[Any, ...]]:
    """Return a row of `site_shapes` for each result that has a shape in this column."""
    if not results[name].count():
        return []
    # Whatever stored a shape had this optional library.
    import shapely

    results = results.sort("row_number")
    shapes = shapely.transform(
        shapely.from_wkb(results[name].to_numpy()), lambda xy: xy.round(_SHAPE_DECIMALS)
    )
    # A GIS layer has one type of geometry, and GeoJSON winds a polygon's outer ring anticlockwise.
    parts, owners = shapely.get_parts(shapes, return_index=True)
    filled = ~shapely.is_empty(parts)
    rows, groups = np.unique(owners[filled], return_inverse=True)
    if not len(rows):
        return []
    collect = shapely.multipolygons if SHAPES[name] == "MultiPolygon" else shapely.multilinestrings
    shapes = collect(shapely.orient_polygons(parts[filled]), indices=groups)
    keys = results[rows].select(SITE_ID, "task", "scenario", pl.lit(name), "request_id").rows()
    described = zip(keys, shapely.bounds(shapes).tolist(), shapely.to_geojson(shapes), strict=True)
    return [(*key, *box, text) for key, box, text in described]
