"""How much of a public server's time one visitor gets."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from geosam3d.app.errors import Refusal

LANES = 2  # requests at once: an export leaves one for clicks
REGAINED = 0.25  # seconds of work for each second that passes


class RateLimit:
    """Seconds of work, which requests use up and time gives back. Used from the event loop only."""

    def __init__(self, seconds: float) -> None:
        self._full = self._left = seconds
        self._counted = time.monotonic()
        self._lanes = anyio.Semaphore(LANES)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """One request's turn. Waiting for it holds no thread, so that other visitors are still answered."""
        async with self._lanes:
            start = time.monotonic()
            self._left, self._counted = min(self._full, self._left + REGAINED * (start - self._counted)), start
            if self._left < 0:
                minutes = math.ceil(-self._left / REGAINED / 60)
                raise Refusal(429, f"You have used your share of this server for now. Try again in {minutes} min.")
            try:
                yield
            finally:
                self._left -= time.monotonic() - start
