"""The monotone Gaussian process, on data simulated from known functions."""

import numpy as np
import onnx
import pytest

from runout.core.learned.runtime import Runtime
from runout.learn.methods.gaussian_process import Kernel, MonotoneProcess, Monotonicity
from runout.learn.onnx import PARITY_TOLERANCE, Part, export

RANDOM = np.random.default_rng(0)
X, UNSEEN = RANDOM.uniform(-2, 2, (2, 120, 2))
NOISE = RANDOM.normal(0, 0.03, 120)
LINE = np.column_stack([np.linspace(-2, 2, 400), np.full(400, 0.3)])


def rising(rows):
    return np.tanh(2 * rows[:, 0]) + 0.2 * rows[:, 1] ** 2


def process(monotonicity=None, sign=1, **more):
    return MonotoneProcess((0.5 * sign, 0.0), (Kernel(0.3, 0.7),), monotonicity, **more)


def test_it_recovers_a_curve_in_spite_of_misprints():
    misprinted = rising(X) + NOISE + 2.3 * (np.arange(120) < 5)
    errors = process(Monotonicity((1, 0), slack=0.02)).fit(X, misprinted).predict(UNSEEN) - rising(UNSEEN)
    assert np.median(np.abs(errors)) < 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_it_dips_no_further_than_its_slack_where_the_data_do(sign):
    def deepest_dip(monotonicity):
        values = sign * process(monotonicity, sign).fit(X, sign * np.sin(2 * X[:, 0]) + NOISE).predict(LINE)
        return (np.maximum.accumulate(values) - values).max()

    assert deepest_dip(None) > 1
    assert deepest_dip(Monotonicity((sign, 0), slack=0.1)) < 0.11


def test_outside_its_range_it_takes_the_physical_slopes():
    fitted = process(slopes_below=(2.0, 0.0)).fit(X, rising(X) + NOISE)
    values = fitted.predict([[-4, 0], [-3, 0], [3, 0], [4, 0]])
    assert np.diff(values)[[0, 2]] == pytest.approx([2, 0.5])


def test_exported_by_case_each_head_answers_only_its_own_rows():
    fits = [process().fit(X, sign * rising(X) + NOISE) for sign in (1, -1)]
    served = Runtime(
        export([Part(fitted, [0, 1], X, when={2: float(code)}) for code, fitted in enumerate(fits)])
    )
    codes = np.arange(120) % 2
    rows = np.column_stack([UNSEEN, codes])
    expected = [np.where(codes == code, fitted.predict(UNSEEN), 0) for code, fitted in enumerate(fits)]
    np.testing.assert_allclose(served(rows).T, expected, atol=PARITY_TOLERANCE)
    np.testing.assert_allclose(served(rows[:1]), served(rows)[:1], atol=1e-6)


def test_two_fits_to_the_same_rows_are_computed_once_whatever_their_memory_order():
    parts = [Part(process().fit(rows, rising(X) + NOISE), [0, 1], X) for rows in (X, np.asfortranarray(X))]
    assert [node.op_type for node in onnx.load_from_string(export(parts)).graph.node].count("Exp") == 1
