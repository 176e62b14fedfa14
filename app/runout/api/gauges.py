"""The gauges of the maps on `/metrics`: sites by class and by status, and the age of the newest result.

They are counted in the database, so every worker and replica reports the same. A scrape never waits long for
them. If there is no recent count, they are left out and `runout_sites_up` is 0, since an old count could show
a storm as calm.
"""

import asyncio
import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from time import monotonic

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from runout.core.errors import UnavailableError
from runout.service.app import Service
from runout.sites.classes import SiteCounts, site_counts

_log = logging.getLogger(__name__)

# Prometheus gives up on a scrape after 10 seconds.
_WAIT_SECONDS = 3.0
# A quick count is made afresh for each scrape. A slow one is reused for a multiple of its own duration.
_QUICK_SECONDS, _REUSE_MULTIPLE, _MAX_REUSE_SECONDS = 0.25, 20, 30.0
_MAX_AGE_SECONDS = 120.0


class SiteGauges(Collector):
    """Keeps a worker's latest count of sites. Await `refresh` before collecting."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._counts: dict[str, SiteCounts] | None = None
        self._counting: asyncio.Task[None] | None = None
        self._started = self._counted_at = self._reuse_until = 0.0

    async def refresh(self) -> None:
        """Count again if that is due, and wait briefly. A count that takes longer serves a later scrape."""
        if self._counting is None and monotonic() >= self._reuse_until:
            self._started, self._counting = monotonic(), asyncio.create_task(self._count())
        if self._counting:
            await asyncio.wait([self._counting], timeout=max(self._started + _WAIT_SECONDS - monotonic(), 0))

    async def _count(self) -> None:
        counts = None
        try:
            counts = await site_counts(self._service.indexer, self._service.catalog.tasks.values())
            if (seconds := monotonic() - self._started) > _QUICK_SECONDS:
                self._reuse_until = monotonic() + min(_REUSE_MULTIPLE * seconds, _MAX_REUSE_SECONDS)
        except UnavailableError:
            pass
        except Exception:
            _log.exception("The sites could not be counted.")
        finally:
            self._counts, self._counted_at, self._counting = counts, monotonic(), None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = self._counts if monotonic() - self._counted_at <= _MAX_AGE_SECONDS else None
        yield GaugeMetricFamily(
            "runout_sites_up",
            "1 if the sites could be counted. Their gauges are absent otherwise.",
            counts is not None,
        )
        by_class = GaugeMetricFamily(
            "runout_sites",
            "Sites by the class of their latest result. An outdated calm result counts as stale or refused.",
            labels=("task", "output", "class"),
        )
        by_status = GaugeMetricFamily(
            "runout_sites_by_status", "Sites by their status on the map.", labels=("task", "status")
        )
        ages = GaugeMetricFamily(
            "runout_newest_result_age_seconds", "Time since a site last got a result.", labels=("task",)
        )
        for task, (classes, statuses, newest) in (counts or {}).items():
            for output, labels in classes.items():
                for label, count in labels.items():
                    by_class.add_metric((task, output, label), count)
            for status, count in statuses.items():
                by_status.add_metric((task, status), count)
            if newest:
                ages.add_metric((task,), max((datetime.now(UTC) - newest).total_seconds(), 0))
        yield from (by_class, by_status, ages)
