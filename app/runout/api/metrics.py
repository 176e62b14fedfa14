"""Prometheus metrics, summed over the workers of one server."""

import os
from functools import cache

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from runout.api.problems import problem_responses
from runout.service.service import Service
from runout.store.record import Record

# prometheus_client reads this as it is imported, and then counts in files that the workers share.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

_REGISTRY = CollectorRegistry()
_REQUESTS = Counter("runout_requests", "Requests answered.", ("route", "status"), registry=_REGISTRY)
_DURATION = Histogram(
    "runout_request_duration_seconds",
    "Time to answer, commit included.",
    ("route",),
    buckets=_SECONDS,
    registry=_REGISTRY,
)
_ROWS = Counter("runout_rows", "Rows in answered requests.", ("task", "model", "outcome"), registry=_REGISTRY)

# Looking a series up costs more than counting in it. No label holds a caller's own text, so they are few.
_requests, _duration, _rows = cache(_REQUESTS.labels), cache(_DURATION.labels), cache(_ROWS.labels)


def count(route: str, status: int, seconds: float, record: Record | None) -> None:
    """Count one request."""
    _requests(route, status).inc()
    _duration(route).observe(seconds)
    if record and status == 200:
        _rows(record.task, record.model, "scored").inc(record.rows - record.failed_rows)
        if record.failed_rows:
            _rows(record.task, record.model, "failed").inc(record.failed_rows)


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Operations"], responses=problem_responses(401, 403, 429))
    registry = _REGISTRY
    if SHARED_FOLDER_VARIABLE in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def get_metrics() -> Response:
        """Requests, their durations and the rows scored, in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes
