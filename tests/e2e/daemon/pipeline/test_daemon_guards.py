"""What the daemon keeps secret, and what it refuses."""

import http.client
import json
import socket
import stat
from contextlib import closing
from pathlib import Path

import pytest

from fakes.stripe import API_KEY
from harness import Sqlite, eventually, free_port


def refusal(daemon, expect=1):
    """The error and the hint of a start that must fail."""
    *_, error, hint = daemon.spawn().wait(expect).stderr.splitlines()
    assert error.startswith("error: ") and hint.startswith("hint: ")
    return error


def test_secrets_show_nowhere(account, new_daemon, pipeline, sqlite):
    daemon = new_daemon("syncd", "--log-level", "debug")
    daemon.start(env={"STRIPE_API_KEY": API_KEY, "PGPASSWORD": API_KEY})
    account.seed("customer", 3)
    credential = {"id": "live", "type": "stripe", "stripe": {"api_key": API_KEY}}
    texts = [daemon.api("POST", "/credentials", credential, expect=201).text]
    daemon.create("inline", pipeline(sqlite, ["product"]))
    daemon.create("named", pipeline(sqlite, ["customer"], api_key=None, credential_id="live"))
    daemon.api("POST", "/pipelines", pipeline(sqlite, api_key=None), expect=400)
    for worker in daemon.process.children:
        texts += [Path(f"/proc/{worker}/{name}").read_text() for name in ("cmdline", "environ")]
    daemon.reaches("named", "ready")
    daemon.reaches("inline", "ready")

    paths = ["/credentials", "/credentials/live", "/pipelines", "/jobs", "/status", "/metrics",
             *(f"/pipelines/inline{part}" for part in ("", "/status", "/history", "/logs"))]
    texts += [daemon.api("GET", path, expect=200).text for path in paths]
    for file in daemon.data_dir.iterdir():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        texts.append(file.read_text("latin1"))
    assert not [text for text in (*texts, daemon.log) if API_KEY in text]
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660
    assert all(json.loads(line)["level"] for line in daemon.log.splitlines())

    assert [each["id"] for each in daemon.get("/pipelines?credential=live")["data"]] == ["named"]
    daemon.api("DELETE", "/credentials/live", expect=409)
    daemon.api("DELETE", "/pipelines/named?force=true", expect=200)
    daemon.api("DELETE", "/credentials/live", expect=200)


def test_bad_requests_name_the_culprit_and_change_nothing(daemon, pipeline, sqlite):
    good = {**pipeline(sqlite, ["customer"]), "desired_status": "paused"}
    before = daemon.api("POST", "/pipelines", "\ufeff" + json.dumps({"id": "taken", **good})).json
    live = {"id": "live", "type": "stripe", "stripe": {"api_key": API_KEY}}
    daemon.api("POST", "/credentials", live, expect=201)
    for request, body, status, named in [
        ("POST /pipelines", '{"id":', 400, "JSON"),
        ("POST /pipelines", None, 400, "JSON"),
        ("POST /pipelines", [], 400, "object"),
        ("POST /pipelines", "[" * 100000, 400, "depth"),
        ("POST /pipelines", '{"a":' * 40 + "1" + "}" * 40, 400, "nested"),
        ("POST /pipelines", " " * (2 << 20), 413, "1 MiB"),
        ("POST /pipelines", {}, 400, "source"),
        ("POST /pipelines", {**good, "id": "taken"}, 409, "taken"),
        ("POST /pipelines", {**good, "id": "../x"}, 400, "id"),
        ("POST /pipelines", {**good, "id": 7}, 400, "id"),
        ("POST /pipelines", {**good, "desired_status": "deleted"}, 400, "desired_status"),
        ("POST /pipelines", {**good, "source": {"type": "nonesuch"}}, 400, "nonesuch"),
        ("POST /pipelines", pipeline(sqlite, rate_limt=5), 400, "rate_limt"),
        ("POST /pipelines", pipeline(sqlite, ["custmer"]), 400, "custmer"),
        ("POST /pipelines", pipeline(sqlite, api_key="rk_live_unknown"), 400, "key"),
        ("POST /pipelines", pipeline(sqlite, api_key="********"), 400, "api_key"),
        ("POST /pipelines", pipeline(sqlite, credential_id="absent"), 400, "absent"),
        ("PATCH /pipelines/taken", {"id": "renamed"}, 400, "id"),
        ("PATCH /pipelines/taken", {"source": None}, 400, "source"),
        ("PATCH /pipelines/taken", {"destination": 3}, 400, "destination"),
        ("PATCH /pipelines/taken", {"desired_status": "on"}, 400, "desired_status"),
        ("PUT /pipelines/x", good, 400, "id"),
        ("DELETE /pipelines/taken?force=true&drop_data=true", None, 400, "drop_data"),
        ("DELETE /pipelines/taken?dropdata=true", None, 400, "dropdata"),
        ("DELETE /pipelines/absent", None, 404, "absent"),
        ("POST /pipelines/absent/sync", None, 404, "absent"),
        ("GET /pipelines/absent/logs", None, 404, "absent"),
        ("GET /pipelines?limit=0", None, 400, "limit"),
        ("GET /pipelines?status=fine", None, 400, "fine"),
        ("GET /pipelines?stale", None, 400, "query"),
        ("GET /pipelines?" + "&".join(["label=a=b"] * 9), None, 400, "label"),
        ("POST /credentials", live, 409, "live"),
        ("POST /credentials", {**live, "type": "nonesuch"}, 400, "nonesuch"),
        ("PATCH /credentials/live", {"type": "postgres"}, 400, "type"),
        ("PATCH /credentials/live", {"stripe": {"apikey": "x"}}, 400, "apikey"),
        ("DELETE /credentials/absent", None, 404, "absent"),
        ("POST /jobs/nine/retry", None, 404, "nine"),
        ("GET /nowhere", None, 404, "/nowhere"),
        ("DELETE /pipelines", None, 405, "GET, POST"),
    ]:
        answer = daemon.api(*request.split(), body, expect=status)
        assert named in answer.json["error"]["message"], request
    before.pop("sync_state")
    assert daemon.get("/pipelines")["data"] == [before]


def test_the_webhook_listener_does_not_serve_the_api(new_daemon):
    port = free_port()
    new_daemon("syncd", "--webhook-listen", f"127.0.0.1:{port}").start()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/pipelines")
        assert json.load(connection.getresponse())["error"]["code"] == "no_such_route"
    assert "in use" in refusal(new_daemon("second", "--webhook-listen", f"127.0.0.1:{port}"))
    assert "HOST:PORT" in refusal(new_daemon("third", "--webhook-listen", "8080"), expect=2)


def test_a_folder_and_a_socket_have_one_daemon(daemon, new_daemon):
    assert f"process {daemon.process.pid}" in refusal(daemon)
    assert "in use" in refusal(new_daemon("second", "--socket", daemon.socket))
    daemon.get("/health")


def test_only_a_stale_socket_is_replaced(new_daemon):
    daemon = new_daemon()
    daemon.socket.write_text("precious")
    assert "not a socket" in refusal(daemon)
    daemon.socket.unlink()
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(daemon.socket))
    daemon.start()


def test_a_store_opens_only_with_its_key(daemon):
    live = {"id": "live", "type": "stripe", "stripe": {"api_key": API_KEY}}
    daemon.api("POST", "/credentials", live, expect=201)
    daemon.stop()
    file = daemon.data_dir / "key"
    key = file.read_text().strip()
    file.unlink()
    assert "missing" in refusal(daemon) and not file.exists()
    file.write_text("ab" * 32)
    assert "does not hold the key" in refusal(daemon)
    file.write_text(key[:-1])
    assert "not a key file" in refusal(daemon, expect=2)

    file.write_text(f"\ufeff{'ab' * 32}\r\n{key.lower()}\r\n\r\n")
    assert daemon.start().get("/credentials/live")["id"] == "live"


@pytest.mark.parametrize("change, named", [
    ("INSERT INTO migrations VALUES (9999, 'future', '', 0)", "newer"),
    ("UPDATE migrations SET checksum = 'other'", "checksum"),
    (None, "not a database"),
])
def test_a_store_that_is_not_understood_is_refused(daemon, change, named):
    daemon.stop()
    store = Sqlite(daemon.data_dir / "store.db")
    if change:
        store.query(change)
    else:
        store.path.write_text("damaged " * 1000)
    assert named in refusal(daemon)


def test_plain_syncd_serves_where_syncctl_looks(programs, new_daemon):
    state = new_daemon().socket.parent
    env = {"XDG_STATE_HOME": str(state)}
    process = programs.start(programs.syncd, env=env)
    eventually(lambda: (state / "syncd/syncd.sock").exists() and "serving" in process.stderr)
    programs.run(programs.syncctl, "status", env=env)


def test_the_check_refuses_a_second_owner(daemon, stripe, destination, pipeline):
    daemon.create("first", pipeline(destination, ["customer", "coupon"]))
    daemon.reaches("first", "ready")
    rival = {"id": "rival", **pipeline(destination, ["product", "coupon"])}
    error = daemon.api("POST", "/pipelines", rival, expect=400).json["error"]
    assert error["code"] == "stream_owned" and '"coupon"' in error["message"]
    assert "product" not in destination.tables()

    key = stripe.add_key("rk_live_other", account=stripe.new_account("acct_other"))
    daemon.create("neighbour", pipeline(destination, ["coupon"], api_key=key))
    daemon.create("disjoint", pipeline(destination, ["product"]))
    assert daemon.api("POST", "/pipelines/first/check").messages[-1]["eof"]["status"] == "succeeded"
    widened = {"streams": rival["streams"]}
    daemon.api("PATCH", "/pipelines/disjoint", widened, expect=400)
