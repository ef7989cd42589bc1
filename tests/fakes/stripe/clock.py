"""Stripe's clock, which tests can move without touching the machine's."""

import time
from datetime import datetime, timezone

DAY = 86400


class Clock:
    def __init__(self) -> None:
        self._offset = 0.0
        self._frozen_at: float | None = None

    def now(self) -> int:
        return int((self._frozen_at or time.time()) + self._offset)

    def skip(self, seconds: float) -> None:
        self._offset += seconds

    def begin_second(self) -> None:
        """Skips to the start of the next second."""
        self.skip(1 - ((self._frozen_at or time.time()) + self._offset) % 1)

    def freeze(self) -> None:
        """Stops the clock, so that the changes that follow share a second."""
        self._frozen_at = self._frozen_at or time.time()

    def thaw(self) -> None:
        self._frozen_at = None


def rfc3339(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")
