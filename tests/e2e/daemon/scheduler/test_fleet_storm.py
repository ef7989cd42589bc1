"""A hundred pipelines on three daemons, while the daemons and their store are mistreated."""

import signal
from contextlib import closing
from itertools import product

from harness import Postgres, eventually
from harness.servers import OwnPostgres, SharedStore
from harness.traffic import busiest

ACCOUNTS, SCHEMAS, STREAMS = 10, 5, ("customer", "product")
RATE, CONNECTIONS = 3, 10
PATIENCE = 300


def test_every_copy_ends_exact_within_budget(
        stripe, cleanup, programs, postgres_server, new_daemon, pipeline):
    server = cleanup.enter_context(closing(OwnPostgres()))
    store = SharedStore(server, programs)
    cleanup.callback(store.disconnect)
    flags = [*store.flags(), "--lease", "4", "--workers", "4", "--connections", CONNECTIONS]
    daemons = [new_daemon(name, *flags).start() for name in "abc"]
    copies = [cleanup.enter_context(closing(Postgres(postgres_server))) for _ in range(SCHEMAS)]
    accounts = {f"rk_live_{n}": stripe.new_account(f"acct_{n}") for n in range(ACCOUNTS)}
    for key, account in accounts.items():
        stripe.add_key(key, account=account)
        for stream in STREAMS:
            account.seed(stream, 20)
    for n, (copy, stream, key) in enumerate(product(copies, STREAMS, accounts)):
        config = pipeline(copy, [stream], api_key=key, rate_limit=RATE, poll_interval=5)
        daemons[n % 3].api("POST", "/pipelines?skip_check=true", {"id": f"pipe_{n}", **config},
                           expect=201)

    def running():
        found = store.query("SELECT owner, id, epoch FROM syncd.jobs WHERE state = 'running'")
        assert len(found) <= CONNECTIONS
        return set(found)

    def held_by(daemon):
        return {job for job in running() if job[0].startswith(f"{daemon.process.pid}-")}

    def change():
        for account, stream in product(accounts.values(), STREAMS):
            first, second, *_ = account.ids(stream)
            account.update(stream, first, {"name": f"after {len(stripe.requests)} requests"})
            account.delete(stream, second)
            account.create(stream)

    def at_work(daemon):
        change()
        eventually(lambda: held_by(daemon), "the daemon to have work", PATIENCE)
        return daemon

    for killed, frozen in ((daemons[0], daemons[1]), (daemons[2], daemons[0])):
        at_work(killed).restart()
        at_work(frozen).process.signal_group(signal.SIGSTOP)
        eventually(lambda: not held_by(frozen), "the takeover", PATIENCE)
        change()
        frozen.process.signal_group(signal.SIGCONT)
        at_work(frozen)
        store.disconnect()
        server.crash_and_restart()
    change()

    for copy, account in product(copies, accounts.values()):
        eventually(lambda: copy.assert_exact(account, *STREAMS), "an exact copy", PATIENCE)
    eventually(lambda: store.query("SELECT status, count(*) FROM syncd.pipelines GROUP BY 1")
               == [("ready", 100)], "all to be ready", PATIENCE)
    assert any("took back a job" in daemon.log for daemon in daemons)
    for key in accounts:
        # The slack is for bursts, and for requests that a freeze or a busy machine held up.
        assert busiest([each for each in stripe.requests if each.key == key], 10) <= 10 * RATE + 12
