"""How fast each key may ask."""

from time import monotonic


class RateLimit:
    """A token bucket for each key, which holds one second's worth. Each worker keeps its own."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._capacity = max(per_second, 1.0)
        self._buckets: dict[str, tuple[float, float]] = {}

    def wait_for(self, name: str) -> float:
        """0 if this request may go ahead, or else the seconds until one may."""
        now = monotonic()
        tokens, counted_at = self._buckets.get(name, (self._capacity, now))
        tokens = min(self._capacity, tokens + (now - counted_at) * self.per_second)
        if tokens < 1:
            return (1 - tokens) / self.per_second
        self._buckets[name] = (tokens - 1, now)
        return 0.0
