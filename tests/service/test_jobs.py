import asyncio
import threading

from runout.core.errors import UnavailableError
from runout.service.jobs import HeavyJobs


def test_jobs_past_those_running_and_waiting_are_refused_at_once():
    async def scenario():
        jobs, release = HeavyJobs(running=1, waiting=2), threading.Event()
        admitted = [asyncio.create_task(jobs.run(lambda: release.wait(30))) for _ in range(3)]
        [refusal] = await asyncio.gather(jobs.run(bool), return_exceptions=True)
        release.set()
        return refusal, await asyncio.gather(*admitted), await jobs.run(lambda: "room again")

    refusal, results, later = asyncio.run(scenario())
    assert isinstance(refusal, UnavailableError)
    assert (results, later) == ([True] * 3, "room again")
