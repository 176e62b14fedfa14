"""Significant digits."""


def rounded(number: float, digits: int) -> float:
    """The nearest number with that many."""
    return float(f"{number:.{digits}g}")
