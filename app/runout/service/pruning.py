"""Removes old requests from the record."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from runout.service.indexer import Indexer
from runout.store.pruning import delete_requests, delete_stray_parts, forget_empty_layers, old_requests
from runout.store.store import Store


@dataclass
class Tally:
    """Old requests by task: those that go, the rows in them, and those that a map keeps."""

    requests: Counter[str] = field(default_factory=Counter)
    rows: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)


async def prune(store: Store, before: datetime, *, keep_maps: bool, delete: bool) -> Tally:
    """Count the requests received before a time, and with `delete` remove them.

    With `keep_maps`, a request stays while a map shows a result of it: a site that vanished from a hazard
    map would look safe, and one that stayed without its record could not be accounted for.
    """
    await Indexer(store).catch_up()
    tally = Tally()
    async for group in old_requests(store, before, keep_maps=keep_maps):
        going = [old for old in group if not old.kept]
        tally.kept.update(old.task for old in group if old.kept)
        for old in going:
            tally.requests[old.task] += 1
            tally.rows[old.task] += old.rows
        if delete and going:
            await delete_requests(store, [old.id for old in going])
    if delete:
        await delete_stray_parts(store)
        await forget_empty_layers(store)
    return tally
