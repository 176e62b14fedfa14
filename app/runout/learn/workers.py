"""Spreads a training's independent fits and charts over the processor's cores.

They are mostly small calls that hold Python's global lock, so they need processes, not threads. Every job
seeds its own random numbers, so a result does not depend on the number of workers.
"""

import multiprocessing
import operator
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from joblib import cpu_count, wrap_non_picklable_objects
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from runout.core.errors import RunoutError

Result = TypeVar("Result")

# A training has a few dozen jobs at a time, and each worker needs memory of its own.
_MOST_WORKERS = 8

_pool: ContextVar[ProcessPoolExecutor | None] = ContextVar("pool", default=None)


def spread(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Return each job's result in turn. Inside `workers` they all start now; elsewhere, each when asked."""
    if pool := _pool.get():
        # Tasks hold lambdas, which plain pickling refuses.
        return pool.map(operator.call, (wrap_non_picklable_objects(job, keep_wrapper=False) for job in jobs))
    return map(operator.call, jobs)


@contextmanager
def workers() -> Iterator[None]:
    """Start a process for each core, to which `spread` sends its jobs.

    Where processes are forked, they inherit the libraries that are already imported, but no thread. So enter
    this after importing the training code, and before reading a table or loading a model.
    """
    count = min(cpu_count(), _MOST_WORKERS)
    pool = ProcessPoolExecutor(count, initializer=_prepare_worker)
    # A pool starts no process until it has a job for it.
    for _ in range(count):
        pool.submit(int)
    token = _pool.set(pool)
    try:
        yield
    except BrokenExecutor as error:
        raise RunoutError(
            "A worker process was killed, perhaps for lack of memory. To use fewer, set LOKY_MAX_CPU_COUNT=1."
        ) from error
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def fitting_conditions() -> ExitStack:
    """Fit on one thread, with no warning of a limit of iterations, until the returned context is closed."""
    conditions = ExitStack()
    # The matrices are small: more threads only wait on each other, and make the last digits vary.
    conditions.enter_context(threadpool_limits(1))
    # Held-out scores judge a fit that stopped at its limit like any other.
    conditions.enter_context(warnings.catch_warnings(action="ignore", category=ConvergenceWarning))
    return conditions


def _prepare_worker() -> None:
    """Set a worker up for its whole life, which ends silently with Ctrl-C or with its parent."""

    def stop_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=stop_after_parent, daemon=True).start()
    fitting_conditions()
