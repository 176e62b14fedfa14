import numpy as np
import pytest
from scipy.integrate import solve_ivp

from runout.hazards.velocity import physics

YEAR = 365.25 * 86400


@pytest.mark.parametrize(
    ("limit", "below", "above"),
    [
        (0.016 / YEAR, "extremely_slow", "very_slow"),
        (1.6 / YEAR, "very_slow", "slow"),
        (13 * 12 / YEAR, "slow", "moderate"),
        (1.8 / 3600, "moderate", "rapid"),
        (3 / 60, "rapid", "very_rapid"),
        (5, "very_rapid", "extremely_rapid"),
    ],
)
def test_classes_break_where_cruden_and_varnes_put_them(limit, below, above):
    codes = physics.velocity_class(limit * np.array([0.99, 1.01])).astype(int)
    assert [physics.VELOCITY_CLASSES[code] for code in codes] == [below, above]


@pytest.mark.parametrize(("drive", "drag", "length"), [(0.3, 8000, 1400), (0.05, 50, 900), (0.5, 1e9, 20)])
def test_the_closed_forms_solve_the_equation_of_motion(drive, drag, length):
    def arrival(time, state):
        return state[0] - length

    arrival.terminal = True
    solved = solve_ivp(
        lambda time, state: [state[1], 9.81 * (drive - state[1] ** 2 / drag)],
        (0, 1e4),
        [0, 0],
        events=arrival,
        rtol=1e-9,
        atol=1e-9,
    )
    assert physics.time_from_rest(drive, drag, length) == pytest.approx(solved.t[-1], rel=1e-6)
    assert physics.squared_speed_from_rest(drive, drag, length) == pytest.approx(
        solved.y[1, -1] ** 2, rel=1e-6
    )
