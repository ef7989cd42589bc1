"""Rounds of changes and faults. Each ends in a calm, in which every copy must become exact.

A seed fixes the order of the changes and of each lane's faults; the machine decides how they meet.
"""

import signal
import time
from collections import Counter
from contextlib import ExitStack, closing
from random import Random

from fakes.stripe import FakeStripe
from model.timeline import Timeline
from model.world import LONGEST_LAG, World

from . import faults, levels
from .fleet import LEASE, Fleet

TICK = 0.5  # seconds between changes
ROUND = 180
LONGEST_FAULT = 3 * LEASE


class Lane:
    """One fault at a time, from a shuffled deck, so that each kind has its turn."""

    def __init__(self, fleet, kinds, random, pace, note):
        self._fleet, self._kinds, self._random = fleet, kinds, random
        self._pace, self._note = pace, note
        self._deck, self._lasting, self._due = [], None, 0

    def step(self, barred):
        if time.monotonic() < self._due:
            return
        if self._lasting:
            self.heal()
        else:
            self._deck = self._deck or self._random.sample(self._kinds, len(self._kinds))
            if (fault := self._deck.pop()) not in barred:
                self._note(fault.__name__)
                if lasting := fault(self._fleet, self._random):
                    next(lasting)
                    self._lasting = lasting
        longest = LONGEST_FAULT if self._lasting else LEASE
        self._due = time.monotonic() + self._random.uniform(0, longest) * self._pace

    def heal(self):
        lasting, self._lasting = self._lasting, None
        if lasting:
            next(lasting, None)

    def close(self):
        if self._lasting:
            self._lasting.close()


class Storm:
    def __init__(self, seconds, seed, daemon_count, say=print):
        self.samples = []  # since the last kill of a daemon
        self._daemon_count = daemon_count
        self.counts = Counter()
        self.notes = []
        self._seconds, self._seed, self._say = seconds, seed, say
        self._began = time.monotonic()

    def play(self, programs, barred=()):
        with ExitStack() as cleanup:
            stripe = cleanup.enter_context(FakeStripe(self._seed))
            stripe.dates_on_arrival = True
            world = World(stripe, Random(self._seed), self._remember, Timeline(tables=()))
            fleet = Fleet(cleanup, programs, stripe, self._daemon_count)
            fleet.start()
            pace = min(1, self._seconds / ROUND)
            lanes = [cleanup.enter_context(closing(
                Lane(fleet, kinds, Random(f"{self._seed} {number}"), pace, self._count)))
                for number, kinds in enumerate(faults.LANES)]
            self._began = time.monotonic()
            while self._elapsed() < self._seconds:
                self._blow(world, fleet, lanes, barred)
                self._calm(world, fleet, lanes)
            assert not stripe.crashes, stripe.crashes[0]

    def _blow(self, world, fleet, lanes, barred):
        end = min(self._elapsed() + ROUND, self._seconds)
        while self._elapsed() < end:
            world.change(*world.pick())
            self.counts["changes"] += 1
            # A leak shows only in a long life, so daemons are killed in the first quarter alone.
            spared = self._elapsed() > self._seconds / 4
            for lane in lanes:
                lane.step([*barred, faults.kill_daemon] if spared else barred)
            ends = {daemon.process.returncode for daemon in fleet.daemons}
            assert ends <= {None, -signal.SIGKILL}, [daemon.process for daemon in fleet.daemons]
            if spared and ends == {None}:
                self.samples.append(levels.measure(fleet))
            time.sleep(TICK)

    def _calm(self, world, fleet, lanes):
        for lane in lanes:
            lane.heal()
        began = self._elapsed()
        world.skip(LONGEST_LAG + 5)
        fleet.settle()
        self.counts["comparisons"] += 1
        self.counts["scheduled verifies"] = len(fleet.firings())
        self.counts["notifications"] = len(fleet.receiver.accepted)
        self.counts["requests"] += len(fleet.stripe.requests)
        self.counts["webhooks"] += len(fleet.stripe.endpoints.deliveries)
        for log in (fleet.stripe.requests, fleet.stripe.endpoints.deliveries, world.events):
            log.clear()
        now = ", ".join(f"{name} {value}" for name, value in levels.measure(fleet).items())
        self._say(f"{began / 60:5.1f} min: exact in {self._elapsed() - began:.0f} s; {now}")

    def _count(self, name):
        self.counts[name] += 1
        self._remember(name)

    def _remember(self, text):
        self.notes.append(f"{time.strftime('%T', time.gmtime())}  {text}")

    def _elapsed(self):
        return time.monotonic() - self._began
