"""Ways to keep a copy, with one interface: runs of `syncd sync`, and a pipeline in the daemon.

`work` lets syncd take in what has happened, `interrupt` stops it in the middle of that, `rest`
keeps it away from Stripe, and `settle` ends with a comparison that has passed. `edit` hands it
the changed settings, `refuse_key` makes it try a wrong key, `claims` gives what it says of each
table, and `verify` must find no difference.
"""

import json
import time
from datetime import datetime
from random import Random

from fakes.stripe import DAY
from harness import Daemon, eventually, free_port

from .timeline import Claim

POLL_INTERVAL = 0.2
PIPELINE = "model"
WEBHOOK_SECRET = "whsec_model"
WEBHOOK_RETRIES_END = 3 * DAY
CLOCK_SLACK = 3  # syncd knows Stripe's time from Date headers, in whole seconds
KEY_REFUSALS = {"mode_mismatch", "wrong_account", "account_unknown"}


def wait_until(condition, seconds):
    """Paces a history, so it is no fault if the time runs out."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def claim_of(figures):
    """Of a pipeline's or a stream's figures, in progress or status."""
    return Claim(*(int(datetime.fromisoformat(text).timestamp()) if text else 0
                   for text in map(figures.get, ["synced_through", "listed_at"])))


class Driver:
    def __init__(self, programs, stripe, settings, troubles, random, note):
        self._programs, self._stripe = programs, stripe
        self._settings, self._troubles = settings, troubles
        self._random, self._note = random, note
        self._may_owe = False  # it has met a trouble, and has not been seen to recover

    def close(self):
        pass

    def _claims_in(self, whole, streams):
        """The pipeline's claim is one about each of its tables."""
        claims = {table: claim_of(whole).joined(claim_of(streams.get(table, {})))
                  for table in self._settings.tables}
        return {table: claim for table, claim in claims.items() if any(claim)}

    def _await_some_requests(self, has_ended=lambda: False):
        count = self._random.randint(2, 14)
        target = len(self._stripe.requests) + count
        self._note(f"kill -9 after {count} requests")
        wait_until(lambda: has_ended() or len(self._stripe.requests) >= target, 1)


class Runs(Driver):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._name = self._random.choice([{"id": PIPELINE}, {}])
        self._interrupted = False
        self._claims = {}  # the highest of any run, since a copy never goes back

    def work(self):
        self._note("syncd sync")
        began = self._stripe.clock.now() - CLOCK_SLACK
        process = self._finish(self._start())
        # Success is a claim too: about the time at which the run began.
        if not process.returncode and not process.eof["has_more"]:
            # A run that finishes an interrupted listing does not start the next one.
            claim = Claim(began, completed_at=0 if self._interrupted else began)
            claims = dict.fromkeys(self._settings.tables, claim)
            # Without Events, each customer is asked for its payment methods only once a day.
            if "payment_method" in claims and process.eof["run_progress"]["source"].get("warning"):
                claims["payment_method"] = Claim(began - DAY)
            self._raise_claims(claims)
        assert self._may_owe or not process.eof["has_more"], process
        self._interrupted = self._may_owe
        self._may_owe = bool(self._troubles or process.returncode)

    def interrupt(self):
        self._interrupted = True
        if self._random.random() < 0.5:
            limit = self._random.randint(1, 8)
            self._note(f"syncd sync --state-limit {limit}")
            self._finish(self._start("--state-limit", limit))
        else:
            process = self._start()
            self._await_some_requests(lambda: process.returncode is not None)
            assert process.kill().returncode in (0, 1, -9), process
            self._take_claims(process)

    def rest(self):
        pass

    def edit(self, *tables):
        # Without an id, each set of streams is a pipeline, which goes on from where it stopped.
        if tables and not self._name:
            self._interrupted = self._may_owe = True
        for table in tables:
            self._claims.pop(table, None)

    def refuse_key(self, key):
        process = self._start(key=key).wait(expect=1)
        assert process.eof["error"]["code"] in KEY_REFUSALS, process

    def settle(self, compare):
        if self._interrupted:
            self.work()
            self._stripe.clock.skip(5)
        self._may_owe = False
        self._claims.clear()  # so that it is the run's own figures that must have caught up
        self._note("syncd sync")
        process = self._finish(self._start())
        assert not process.eof["has_more"], process
        compare()

    def verify(self):
        self._note("syncd verify")
        self._start(command="verify").wait(expect=0)

    def claims(self):
        return self._claims

    def _start(self, *flags, key=None, command="sync"):
        self._may_owe |= bool(self._troubles)
        path = self._programs.file("pipeline.json", {**self._name, **self._settings.config(key)})
        return self._programs.start(self._programs.syncd, command, "--config", path, *flags)

    def _finish(self, process):
        """A run waits out a brief refusal, unless it is of work that was owed already."""
        assert process.wait().returncode in ((0, 1) if self._may_owe else (0,)), process
        self._take_claims(process)
        through = claim_of(process.eof["run_progress"].get("source", {})).synced_through
        self._note(f"exit {process.returncode}, synced through {through}")
        return process

    def _take_claims(self, process):
        # The text after the last newline is a message that a kill cut short.
        for message in map(json.loads, process.stdout.split("\n")[:-1]):
            progress = message.get("progress") or message.get("eof", {}).get("run_progress", {})
            self._raise_claims(
                self._claims_in(progress.get("source", {}), progress.get("streams", {})))

    def _raise_claims(self, claims):
        for table, claim in claims.items():
            self._claims[table] = self._claims.get(table, Claim()).joined(claim)


class Served(Driver):
    def __init__(self, *arguments, patience):
        super().__init__(*arguments)
        self._patience = patience
        self._daemon = Daemon(self._programs)
        self._paused = False
        self._reshaped = set()

    def close(self):
        self._daemon.close()

    def work(self):
        self._activate()
        self._note("the daemon polls")
        self._await_polls(2)

    def interrupt(self):
        self._activate()
        self._await_some_requests()
        self._daemon.restart()

    def rest(self):
        if self._daemon.process and not self._paused:
            self._note("pause")
            self._daemon.ctl("pipeline", "pause", PIPELINE)
            self._daemon.reaches(PIPELINE, "paused")
            self._paused = True

    def edit(self, *tables):
        self._reshaped.update(tables)
        if self._daemon.process:
            self._patch("?skip_check=true", expect=200)

    def refuse_key(self, key):
        """The edit's check must refuse it. Without that check, the first run must."""
        answer = self._patch(key=key)
        assert answer.status in (400, 409), answer.text
        if self._patch("?skip_check=true", key).status == 200:
            self._daemon.ctl("pipeline", "start", PIPELINE)
            self._paused = False
            eventually(lambda: (self._status()["last_error"] or {}).get("code") in KEY_REFUSALS,
                       "the key to be refused", self._patience)
            self.rest()
            self.edit()

    def settle(self, compare):
        # A retry is timed by the machine's clock, which does not leap with Stripe's.
        if self._may_owe:
            self.rest()
            self._may_owe = False
        self.work()
        self._daemon.reaches(PIPELINE, "ready")
        eventually(lambda: self._await_polls(1) or compare(), "an exact copy", self._patience)

    def verify(self):
        self._note("syncctl pipeline verify")
        self._daemon.ctl("pipeline", "verify", PIPELINE)

    def claims(self):
        status = self._status() if self._daemon.process else {}
        # A stream's own figures are the last run's, which may have had other fields.
        if status.get("synced_through"):
            self._reshaped.clear()
        return self._claims_in(status, {table: figures
                                        for table, figures in (status.get("streams") or {}).items()
                                        if table not in self._reshaped})

    def _status(self):
        return self._daemon.get(f"/pipelines/{PIPELINE}/status")

    def _patch(self, query="", key=None, expect=None):
        return self._daemon.api("PATCH", f"/pipelines/{PIPELINE}{query}",
                                self._settings.config(key), expect=expect)

    def _activate(self):
        self._may_owe |= bool(self._troubles)
        if not self._daemon.process:
            self._daemon.start().api("POST", "/pipelines?skip_check=true",
                                     {"id": PIPELINE, **self._settings.config()}, expect=201)
        elif self._paused:
            self._note("start")
            self._daemon.ctl("pipeline", "start", PIPELINE)
            self._paused = False

    def _await_polls(self, count):
        def polls():
            return sum(each.path == "/v1/events" for each in self._stripe.requests[seen:])

        seen = len(self._stripe.requests)
        wait_until(lambda: polls() >= count, 5)


class Pushed(Served):
    """The daemon also gets webhooks: out of order, twice, much later, while paused, or never."""

    def __init__(self, *arguments, patience, events):
        super().__init__(*arguments, patience=patience)
        self._events, self._taken, self._owed = events, 0, []
        self._luck = Random(self._random.random())
        self._address = f"127.0.0.1:{free_port()}"
        self._daemon.flags += ["--webhook-listen", self._address]
        self._settings.source["webhook_secret"] = WEBHOOK_SECRET

    def settle(self, compare):
        super().settle(compare)
        # What is still owed is stale by now, and must not spoil a copy that is exact.
        self._deliver(share=1)
        eventually(lambda: not self._status()["inbox_depth"], "an empty inbox")
        super().settle(compare)

    def _activate(self):
        if self._daemon.process:
            self._deliver(share=0.6)
        super()._activate()

    def _deliver(self, share):
        news = self._events[self._taken:]
        self._taken += len(news)
        self._owed += [event for event in news for _ in range(self._luck.choice([0, 1, 1, 2]))]
        oldest = self._stripe.clock.now() - WEBHOOK_RETRIES_END
        owed = [event for event in self._owed if event["created"] > oldest]
        self._luck.shuffle(owed)
        count = round(len(owed) * share)
        self._owed = owed[count:]
        self._note(f"{count} webhooks arrive")
        for event in owed[:count]:
            url = f"http://{self._address}/webhooks/{PIPELINE}"
            assert self._stripe.deliver(url, WEBHOOK_SECRET, event) == 200, self._daemon.log[-3000:]
