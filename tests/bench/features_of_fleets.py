"""The features whose work grows with the number of pipelines, which are all paused here."""

import time
from contextlib import ExitStack, closing

from fakes.stripe import API_KEY
from harness import Daemon
from harness.servers import SharedStore

from .large_fleet import document
from .support import TIME_LIMIT

VALIDATE, APPLY = "validate: syncd", "apply: new pipelines"


def declare(setting, number, **more):
    name = f"copy_{number:05}"
    setting.programs.file(f"fleet/{name}.json", {
        **document(setting, name, number), "desired_status": "paused", **more})
    return name


def wait_for(daemon, name, generation):
    """Asks seldom, since the daemon's answers count as its CPU."""
    deadline = time.monotonic() + 120
    while daemon.api("GET", f"/pipelines/{name}").json.get("generation") != generation:
        assert time.monotonic() < deadline, daemon.log[-3000:]
        time.sleep(0.1)


def time_fleet(bench, server, store, count, meter):
    with bench.setting("sqlite") as setting, ExitStack() as stack:
        programs, folder = setting.programs, setting.programs.folder / "fleet"

        def new_daemon(name, *flags):
            where = (stack.enter_context(closing(SharedStore(server, programs))).flags()
                     if store == "postgres" else [])
            return stack.enter_context(closing(Daemon(programs, name, [*where, *flags]))), where

        def run(name, against, program, *words):
            with meter(name, against):
                programs.run(program, *words, env={"SYNCD_SOCKET": str(daemon.socket)},
                             timeout=TIME_LIMIT)

        folder.mkdir()
        programs.file("fleet/credential.json", {"id": "shared", "type": "stripe",
                                                "stripe": {"api_key": API_KEY}})
        *_, last = (declare(setting, number) for number in range(count))
        daemon, where = new_daemon("applied")
        daemon.start()
        run(VALIDATE, None, programs.syncd, "validate", "-f", folder)
        run("validate: syncctl", VALIDATE, programs.syncctl, "validate", "-f", folder)
        for name in APPLY, "apply: with no change":
            run(name, VALIDATE, programs.syncctl, "pipeline", "apply", "--skip-check", "-f", folder)
        with meter("search: ten, each for the last pipeline"):
            for _ in range(10):
                assert daemon.get(f"/pipelines?search={last}")["data"]
        with meter("a change to the credential that all share", APPLY):
            daemon.api("PATCH", "/credentials/shared?skip_check=true",
                       {"stripe": {"poll_events": True}}, expect=200)
        where = where or ["--data-dir", daemon.data_dir]
        run("backup", None, programs.syncd, "backup", programs.folder / "backup.db", *where)
        run("rekey", None, programs.syncd, "rekey", *where,
            *(["--sole-key-file"] if store == "postgres" else []))
        daemon.stop()

        daemon, _ = new_daemon("watching", "--pipelines", folder)
        with meter("--pipelines: new pipelines", APPLY):
            wait_for(daemon.start(), last, 1)
        with meter("--pipelines: one edit", VALIDATE):
            wait_for(daemon, declare(setting, 0, streams=[{"name": "coupon"}]), 2)
        daemon.stop()
