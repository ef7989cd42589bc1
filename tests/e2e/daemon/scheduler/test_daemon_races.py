"""Many clients at once, each doing whatever comes to mind."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

from harness import Sqlite, eventually
from harness.daemon import UnixConnection

IDS = ["first", "second", "third"]
STREAMS = ["customer", "product"]


def test_any_order_of_requests_ends_exact(stripe, account, new_daemon, pipeline, tmp_path):
    def config(name, streams):
        return pipeline(copies[name], streams, poll_interval=1)

    def hang_up(path):
        with closing(UnixConnection(daemon.socket)) as client:
            client.request("POST", path)

    def meddle(seed):
        random = Random(seed)
        for _ in range(40):
            name = random.choice(IDS)
            path = f"/pipelines/{name}"
            run = f"{path}/{random.choice(['sync', 'setup', 'check'])}"
            wish = {"desired_status": random.choice(["active", "paused"])}
            edit = config(name, STREAMS[:random.randint(1, 2)])
            request = random.choice([("PUT", path, edit), ("PUT", path, edit), ("POST", run),
                                     ("PATCH", path, wish), ("PATCH", path, wish),
                                     ("DELETE", path), None])
            if request:
                answer = daemon.api(*request)
                assert answer.status in (200, 201, 404, 409), answer.text
            else:
                hang_up(run)

    for stream in STREAMS:
        account.seed(stream, 250)
    stripe.latency = 0.01
    copies = {name: Sqlite(tmp_path / f"{name}.db") for name in IDS}
    daemon = new_daemon("syncd", "--workers", "3").start()
    first_seed = int(os.environ.get("SEED", 1)) * 4
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(meddle, range(first_seed, first_seed + 4)))

    for name in IDS:
        final = {**config(name, STREAMS), "desired_status": "active"}
        eventually(lambda: daemon.api("PUT", f"/pipelines/{name}", final).status < 300)
    for name in IDS:
        ready = daemon.reaches(name, "ready")
        assert ready["observed_generation"] == ready["generation"]
        copies[name].assert_exact(account, *STREAMS)
    eventually(lambda: sorted(job["pipeline_id"] for job in daemon.get("/jobs?limit=1000")["data"]
                              if not job["finished_at"]) == IDS, "one job for each pipeline")
    assert "syncd_worker_deaths_total 0\n" in daemon.api("GET", "/metrics").text


def test_a_shutdown_answers_those_who_wait(stripe, new_daemon, pipeline, sqlite):
    daemon = new_daemon("syncd", "--workers", "1").start()
    daemon.create("idle", {**pipeline(sqlite, STREAMS), "desired_status": "paused"})
    stripe.fail("hang", times=100)
    with ThreadPoolExecutor(3) as clients:
        runs = [clients.submit(daemon.api, "POST", "/pipelines/idle/sync") for _ in range(2)]
        eventually(lambda: daemon.get("/status")["jobs"] == {"queued": 1, "due": 1, "running": 1})
        daemon.process.signal(signal.SIGTERM)
        assert [run.result().messages[-1]["eof"]["reason"] for run in runs] == ["aborted"] * 2
    daemon.process.wait(expect=0)
