"""Holds back and measures the requests that reach the fake Stripe."""

from bisect import bisect_left
from threading import Event

from .waiting import TIMEOUT


class Gate:
    """Holds back the fake's pages of one path, after the first few, until it is opened."""

    def __init__(self, stripe, path, after=0):
        self._path, self._after = path, after
        self._reached, self._opened = Event(), Event()
        self._stripe = stripe
        stripe.before = self._hold

    def _hold(self, request):
        if request in self._stripe.pages_of(self._path)[self._after:]:
            self._reached.set()
            self._opened.wait(TIMEOUT)

    def wait(self):
        assert self._reached.wait(TIMEOUT)

    def close(self):
        self._opened.set()

    open = close


def busiest(requests, seconds):
    """The most requests that arrived within so many seconds."""
    # A run asks which account it is before it can know whose budget to use.
    times = sorted(each.at for each in requests if each.path != "/v1/account")
    return max(bisect_left(times, start + seconds) - index for index, start in enumerate(times))
