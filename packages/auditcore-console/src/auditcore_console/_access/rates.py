"""A token bucket for each caller."""

import math
import time

from fastapi import HTTPException

_MAX_CALLERS = 10_000


class Rate:
    """For the event loop's thread only."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst, self._per_second = burst, per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, caller: str) -> None:
        left = self._left(caller)
        if left < 1:
            wait = math.ceil((1 - left) / self._per_second)
            raise HTTPException(429, "Too many requests. Wait a moment.", {"Retry-After": str(wait)})
        self._set(caller, left - 1)

    def refund(self, caller: str) -> None:
        self._set(caller, self._left(caller) + 1)

    def _left(self, caller: str) -> float:
        now = time.monotonic()
        left, then = self._buckets.get(caller, (self._burst, now))
        return min(self._burst, left + (now - then) * self._per_second)

    def _set(self, caller: str, left: float) -> None:
        self._buckets.pop(caller, None)
        self._buckets[caller] = left, time.monotonic()
        if len(self._buckets) > _MAX_CALLERS:
            del self._buckets[next(iter(self._buckets))]
