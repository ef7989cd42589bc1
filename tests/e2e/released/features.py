"""A pipeline that uses all that came after 0.1.0, which a release leaves with work under way.

Like scene.py, this is part of the releases' files, so its account and places must stay as they are.
"""

import io
import json
import sqlite3
import tarfile
from contextlib import closing

from fakes.stripe import DAY, STREAMS
from fakes.stripe.table import Row
from harness import eventually
from harness.lakes import Folder
from harness.remote import Remote

from . import scene

TEAM_TOKEN, OTHER_TOKEN = "team-0123456789abcdef", "other-0123456789abcdef"
TOKENS = (f"team read {TEAM_TOKEN} team=billing,city\nother admin {OTHER_TOKEN} team!=billing\n"
          "app refresh refresh-0123456789abcdef team=billing\n")
ERASED, OWED = "cus_002", "cus_003"
HERE = "/proc/self/cwd"
SELDOM = "0 0 29 2 */7"  # once in 28 years
SCHEDULES = [{"cron": SELDOM, "run": "verify"},
             {"cron": SELDOM, "run": "export", "to": f"{HERE}/lake", "streams": ["customer"]},
             {"cron": SELDOM, "run": "export", "to": f"{HERE}/foreign"}]
VERIFY, EXPORT, FAILING = range(3)


def connect_shop(stripe):
    shop, stream = stripe.connect("acct_1Shop"), STREAMS["customer"]
    for number in range(3):
        fields = {"id": f"cus_shop_{number}", "object": "customer", "name": f"Shop {number}",
                  "created": scene.BEGAN - (number + 1) * DAY}
        shop.tables["customer"].insert(Row(stream, fields["id"], (fields["created"], 0), fields,
                                           None))
    return shop


def fill_as_left(stripe):
    """After scene.fill. The changes have no events, so only what is stored can bring them."""
    scene.rename_a_customer(stripe, event=None)
    stripe.account.update("customer", OWED, {"name": "Owed"}, event=None)
    return connect_shop(stripe)


def sqlite_at(name):
    return {"type": "sqlite", "sqlite": {"path": f"{HERE}/{name}"}}


class Site(scene.Site):
    def __init__(self, programs, new_daemon, database, receiver, tokens):
        self.remote, self.lake = Remote(programs), Folder(programs.folder / "lake")
        self.remote.token_file.write_text(tokens)
        self._receiver, self._folder = receiver, programs.folder
        super().__init__(programs, new_daemon, database, [*self.remote.flags, *receiver.flags])

    def status(self):
        return self.daemon.get("/pipelines/live/status")

    def run_schedule(self, position):
        def last_run():
            return self.status()["schedules"][position]["last_run"]

        before = last_run()
        self.daemon.ctl("job", "retry", str(self.status()["schedules"][position]["job_id"]))
        eventually(lambda: last_run() != before, "the scheduled run")
        return last_run()

    def versions_of(self, customer):
        rows = self.copy.query("SELECT CAST(_raw_data AS text) FROM @customer_history "
                               "WHERE id = ? ORDER BY _valid_from", customer)
        return [json.loads(text)["name"] for (text,) in rows]

    def use_everything(self, stripe, release):
        self._receiver.status = 503
        stripe.endpoints.writable = False
        connect_shop(stripe)
        self.start(release)
        self._load(stripe)
        self._run_each_job(stripe)
        self._owe_a_fetch(stripe)
        self.daemon.ctl("pipeline", "pause", "live")
        self.daemon.reaches("live", "paused")
        self._stop_during_a_teardown()

    def save(self, release):
        super().save(release)
        (release / "tokens").write_text(self.remote.token_file.read_text())
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name in "lake", "leaving.db":
                archive.add(self._folder / name, name, filter=without_owner)
        scene.pack(packed.getvalue(), release / f"files-{self.kind}.tar.gz")

    def restore(self, release, *changes):
        with tarfile.open(release / f"files-{self.kind}.tar.gz") as archive:
            archive.extractall(self._folder)
        super().restore(release, *changes)

    def _load(self, stripe):
        daemon = self.daemon
        keys = {"api_key": scene.API_KEY, "base_url": stripe.url}
        daemon.api("POST", "/credentials", {"id": "live", "type": "stripe", "stripe": keys,
                                            "labels": scene.LABELS}, expect=201)
        source = {"credential_id": "live", "rate_limit": 1000, "endpoint_rate_limit": 1000,
                  **scene.ONE_CHAIN}
        daemon.create("leaving", {"source": {"type": "stripe", "stripe": source},
                                  "streams": [{"name": "invoice"}],
                                  "destination": sqlite_at("leaving.db")})
        source |= {"connected_accounts": "all", "poll_interval": 1, "revalidate_objects": True,
                   "webhook_url": "https://hooks.example/webhooks/live"}
        daemon.create("live", {
            "labels": scene.LABELS, "schedules": SCHEDULES,
            "source": {"type": "stripe", "stripe": source},
            "streams": [{"name": "customer", "history": True},
                        *({"name": name} for name in scene.TABLES[1:])],
            "destination": {"type": "sqlite",
                            "sqlite": {"path": f"{HERE}/first.db", "changes": True}}})
        daemon.reaches("leaving", "ready")
        daemon.ctl("pipeline", "pause", "leaving")
        daemon.reaches("live", "ready")
        settings = {**scene.DESTINATIONS[self.kind], "views": True, "changes": True,
                    "changes_retention": 100 * 365 * DAY}
        daemon.api("PATCH", "/pipelines/live",
                   {"destination": {"type": self.kind, self.kind: settings}}, expect=200)
        eventually(lambda: self.copy.count("customer") == scene.CUSTOMERS + 3, "the load")
        daemon.reaches("live", "ready")

    def _run_each_job(self, stripe):
        stripe.clock.skip(5)
        scene.rename_a_customer(stripe, "customer.updated")
        self.copy.becomes_exact(stripe.account, *scene.TABLES)
        self.daemon.ctl("pipeline", "resync", "live")
        self.daemon.api("POST", "/pipelines/live/erase", {"customer": ERASED}, expect=200)
        (self._folder / "foreign/_syncd").mkdir(parents=True)
        (self._folder / "foreign/_syncd/owner.json").write_text("{}")
        states = [self.run_schedule(each)["state"] for each in (VERIFY, EXPORT, FAILING)]
        assert states == ["done", "done", "failed"], self.status()["schedules"]
        eventually(lambda: self._receiver.tries, "a notification")

    def _owe_a_fetch(self, stripe):
        stripe.refuse(f"/v1/customers/{OWED}", status=403)
        stripe.account.update("customer", OWED, {"name": "Owed"})
        eventually(lambda: self.status()["owed"], "owed work")

    def _stop_during_a_teardown(self):
        """That teardown asks nothing of Stripe, whose address is out of date in a later build."""
        with closing(sqlite3.connect(self._folder / "leaving.db", isolation_level=None)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            self.daemon.api("DELETE", "/pipelines/leaving?wait=false")
            kinds = self.daemon.get("/openapi.json")["components"]["schemas"]["Job"]
            kinds = set(kinds["properties"]["kind"]["examples"])
            jobs = self.daemon.get("/jobs?limit=100")["data"]
            lacking = kinds - {job["kind"] for job in jobs}
            assert not lacking, f"the store has no job of the kinds {lacking}"
            self.daemon.kill()
            lock.execute("ROLLBACK")
            lock.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
