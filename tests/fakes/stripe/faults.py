"""Faults that a test plans: for a number of requests, or until it ends them."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from .messages import Refusal, Request, Response

UNEXPLAINED = "The request could not be processed."  # says nothing of a product or a parameter


def too_many(reason: str) -> Refusal:
    refusal = Refusal(429, "Request rate limit exceeded.", code="rate_limit")
    refusal.response.headers["Stripe-Rate-Limited-Reason"] = reason
    return refusal


FAULT_ANSWERS: dict[str, Callable[[], Response]] = {
    "500": lambda: Refusal(500, "An unknown error occurred.", type="api_error").response,
    "html_502": lambda: Response(502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"}),
    "lock_timeout": lambda: Refusal(429, "This object is in use.", code="lock_timeout").response,
    "429": lambda: too_many("global-rate").response,
    "400": lambda: Refusal(400, UNEXPLAINED).response,
}
# Those that a client tries again at once. `fail` also takes "400", and "hang", which lasts until
# the client gives up.
FAULTS = ("reset", "cut_body", "500", "html_502", "lock_timeout", "429")


@dataclass
class PlannedFault:
    kind: str
    times: int
    path: str


@dataclass
class Outage:
    """Refuses the requests that match until `end`, or the end of a `with` block."""

    matches: Callable[[Request], bool]
    refusal: Refusal
    until: float  # by time.monotonic()
    count: int = 0  # of requests refused

    def __enter__(self) -> "Outage":
        return self

    def __exit__(self, *details: object) -> None:
        self.end()

    def end(self) -> None:
        self.until = 0

    def strikes(self, request: Request) -> bool:
        struck = time.monotonic() < self.until and self.matches(request)
        self.count += struck
        return struck


def holds_any(response: Response, object_ids: set[str]) -> bool:
    """Whether one of the objects is in the answer, at any depth. A reference does not count."""
    return any(each.decode() in object_ids
               for each in re.findall(rb'"id": "([^"]*)"', response.body))
