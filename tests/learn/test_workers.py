import os
import subprocess
import sys

import pytest

from runout.core.errors import RunoutError
from runout.learn.workers import spread, workers


def test_jobs_run_in_other_processes_and_answer_in_their_order():
    jobs = [lambda number=number: (number, os.getpid()) for number in range(20)]

    with workers():
        numbers, processes = zip(*spread(jobs), strict=True)

    assert numbers == tuple(range(20))
    assert os.getpid() not in processes
    assert {process for _, process in spread(jobs)} == {os.getpid()}


def test_a_jobs_error_reaches_the_caller():
    with workers(), pytest.raises(ZeroDivisionError):
        list(spread([lambda: 1 / 0]))


def test_a_killed_worker_ends_the_training_with_advice():
    with pytest.raises(RunoutError, match="lack of memory"), workers():
        list(spread([lambda: os._exit(9)]))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_no_worker_outlives_a_killed_training(start):
    script = f"""
import multiprocessing, os
from runout.learn.workers import spread, workers
multiprocessing.set_start_method({start!r})
with workers():
    print(*spread([lambda: "worked"]), flush=True)
    os._exit(9)
"""
    # The output ends only once every process that shares it has gone.
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100)

    assert (ended.returncode, ended.stdout) == (9, "worked\n")
