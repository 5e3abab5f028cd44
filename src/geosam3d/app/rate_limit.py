"""How much of a public server's time one visitor gets."""

import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from geosam3d.app.errors import Refusal

LANES = 2  # requests at once: a slow one leaves a lane for clicks
REGAINED = 0.25  # seconds of work for each second that passes
RESERVE = 0.5  # of the allowance, which is kept for what the visitor asks for


class RateLimit:
    """Seconds of work, which requests and exports use up and time gives back."""

    def __init__(self, seconds: float) -> None:
        self._full = self._left = seconds
        self._counted = time.monotonic()
        self._lanes = anyio.Semaphore(LANES)
        self._lock = threading.Lock()

    @asynccontextmanager
    async def working(self, is_unasked: bool = False) -> AsyncIterator[None]:
        """One request's turn. Waiting for it holds no thread, so that other visitors are still answered."""
        async with self._lanes:
            start = time.monotonic()
            if (lack := is_unasked * RESERVE * self._full - self.charge(0)) > 0:
                minutes = math.ceil(lack / REGAINED / 60)
                raise Refusal(429, f"You have used your share of this server for now. Try again in {minutes} min.")
            try:
                yield
            finally:
                self.charge(time.monotonic() - start)

    def charge(self, seconds: float) -> float:
        """Returns the seconds that are left."""
        with self._lock:
            now = time.monotonic()
            self._left = min(self._full, self._left + REGAINED * (now - self._counted)) - seconds
            self._counted = now
            return self._left
