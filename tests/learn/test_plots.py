import pytest

from runout.learn.report.plots import draw


@pytest.mark.parametrize(("span", "slanted"), [((0, 10), False), ((105_000, 305_000), True)])
def test_labels_are_slanted_only_where_they_would_overprint(span, slanted):
    svg = draw([lambda axes: axes.plot(span, (0, 1))], size=(4.4, 4.0))
    assert ("rotate(-45" in svg) == slanted
