import numpy as np
import pytest

from runout.core.errors import InvalidInputError
from runout.hazards.rockfall.training.launches import align

BLOCKS = np.repeat(np.arange(6), 10)
PICKS = BLOCKS * 400 + np.random.default_rng(0).uniform(0.6, 2.2, (6, 10)).cumsum(axis=1).ravel()


@pytest.mark.parametrize("lag", [-9.3, 0, 0.4, 22])
def test_a_clock_that_is_off_is_lined_up_though_picks_are_missing(lag):
    kept = np.arange(60) % 7 > 0
    alignment = align(PICKS - lag, BLOCKS, PICKS[kept])
    assert alignment.lag_s == pytest.approx(lag, abs=0.02)
    assert alignment.pick.tolist() == np.where(kept, kept.cumsum() - 1, -1).tolist()


def test_each_block_may_have_its_own_camera():
    # The clocks differ by more than a launch lasts, so no block meets a pick by chance at another's lag.
    lags = np.array([3, 3, -26, 3, 28.5, -21])[BLOCKS]
    alignment = align(PICKS - lags, BLOCKS, PICKS)
    assert alignment.lag_s == pytest.approx(lags, abs=0.02)
    assert alignment.pick.tolist() == list(range(60))


def test_chance_meetings_between_close_cameras_cost_no_match():
    lags = np.array([3, 3, -6, 3, 8.5, -1])[BLOCKS]
    assert align(PICKS - lags, BLOCKS, PICKS).pick.tolist() == list(range(60))


def test_a_table_in_another_time_zone_is_refused():
    with pytest.raises(InvalidInputError, match="read as UTC"):
        align(PICKS + 3600, BLOCKS, PICKS)


def test_the_table_of_another_campaign_is_refused():
    other = BLOCKS * 400 + np.random.default_rng(1).uniform(0.6, 2.2, (6, 10)).cumsum(axis=1).ravel()
    with pytest.raises(InvalidInputError, match="times meet one of"):
        align(other, BLOCKS, PICKS)


def test_times_that_fit_at_two_lags_are_refused():
    with pytest.raises(InvalidInputError, match="equally well"):
        align(np.arange(10.0, 20), np.arange(10), np.arange(40.0))
