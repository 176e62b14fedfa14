from datetime import UTC, datetime
from uuid import RFC_4122, UUID

from runout.store import record
from runout.store.record import MILLISECOND, id_prefix, new_id, time_of


def test_ids_are_uuids_that_rise_and_tell_their_time():
    before = datetime.now(UTC)
    made = [new_id() for _ in range(2000)]
    assert made == sorted(set(made))
    assert {(UUID(each).version, UUID(each).variant) for each in made} == {(7, RFC_4122)}
    assert before - MILLISECOND < time_of(made[0]) <= datetime.now(UTC)
    assert made[0].startswith(id_prefix(time_of(made[0])))


def test_workers_agree_on_the_order_of_requests_within_a_millisecond(monkeypatch):
    def from_a_new_worker(microseconds):
        monkeypatch.setattr(record, "_last_tick", 0)
        monkeypatch.setattr(record, "time_ns", lambda: 1_700_000_000 * 10**9 + microseconds * 1000)
        return new_id()

    made = [from_a_new_worker(microseconds) for microseconds in range(0, 1000, 10)]
    assert made == sorted(made)


def test_ids_keep_rising_through_a_small_step_back_and_follow_a_corrected_clock(monkeypatch):
    def at(seconds):
        monkeypatch.setattr(record, "time_ns", lambda: (1_700_000_000 + seconds) * 10**9)
        return new_id()

    monkeypatch.setattr(record, "_last_tick", 0)
    first, stepped_back, _, corrected = at(5), at(0), at(365 * 86400), at(6)
    assert first < stepped_back < corrected
    assert time_of(corrected).timestamp() == 1_700_000_006
