"""The examples of the guides to running a fleet and being on call. harness/guide.py runs them."""

from contextlib import closing

from harness import Postgres, PostgresServer, free_port
from harness.guide import KEY


def test_run_a_fleet(new_guide, programs, account, store, cleanup):
    account.seed("customer", 3)
    guide = new_guide("docs/fleet.md", {":8080": f":{free_port()}"})
    daemon = guide.daemon
    guide.swaps["/var/lib/syncd"] = daemon.data_dir
    programs.env.update(ACME_KEY=KEY, SYNCD_DATA_DIR=str(daemon.data_dir))
    copy = cleanup.enter_context(closing(Postgres(PostgresServer(store.url, None), "acme")))

    guide.run("Dashboard")
    assert "would create pipeline acme" in guide.run("Pipelines as files")[0]
    copy.assert_exact(account, "customer", "invoice")

    guide.run("Backup")
    daemon.stop()
    guide.shell("mkdir lost && mv $SYNCD_DATA_DIR/store.db* lost")
    guide.run("Restore")
    daemon.start()
    assert daemon.reaches("acme", "paused")["last_error"]["code"] == "store_restored"

    old_key = (daemon.data_dir / "key").read_text().strip()
    guide.run("Changing the key")
    assert old_key not in (daemon.data_dir / "key").read_text()
    daemon.stop()

    guide.run("Several machines")
    assert guide.finish() == []
    assert copy.query("select id from syncd.pipelines") == [("acme",)]
    account.create("customer")
    guide.shell("syncctl pipeline start -l team=billing")
    copy.becomes_exact(account, "customer")


def test_on_call(new_guide, account, pipeline, sqlite):
    account.seed("customer", 3)
    guide = new_guide("docs/on-call.md")
    daemon = guide.daemon.start()
    daemon.create("acme", pipeline(sqlite, ["customer"], events_overlap=1))
    daemon.reaches("acme", "ready")
    guide.run("On call", "SyncdQueueBacklog")

    daemon.reaches("acme", "ready")
    sqlite.query("delete from customer where id = (select min(id) from customer)")
    daemon.ctl("pipeline", "verify", "acme", expect=1)
    daemon.ctl("status", "--check", expect=1)
    guide.run("SyncdPipelineDrift")
    daemon.ctl("status", "--check")
    sqlite.assert_exact(account, "customer")
    assert guide.finish() == []
