"""--listen: tokens, roles, TLS and the cap on connections."""

import signal
import socket
import ssl
from contextlib import closing

import pytest

from harness import TIMEOUT, eventually
from harness.remote import ADMIN_TOKEN, READ_TOKEN, REFRESH_TOKEN, Remote, make_certificate


def reload(daemon):
    before = daemon.log.count('"reloaded"')
    daemon.process.signal(signal.SIGHUP)
    eventually(lambda: daemon.log.count('"reloaded"') > before, "the reload")


def test_every_route_asks_for_its_role(new_daemon, programs):
    remote = Remote(programs)
    daemon = new_daemon("syncd", *remote.flags).start()
    routes = [(method.upper(), path, operation["x-role"])
              for path, methods in daemon.get("/openapi.json")["paths"].items()
              for method, operation in methods.items()]
    assert [path for _, path, role in routes if role == "anyone"] == ["/health"]
    assert {method for method, _, role in routes if role == "read"} == {"GET"}
    callers = [(None, ["anyone"]), (ADMIN_TOKEN[:-1], ["anyone"]), (READ_TOKEN, ["anyone", "read"]),
               (ADMIN_TOKEN, ["anyone", "read", "admin"]), (REFRESH_TOKEN, ["anyone", "refresh"])]
    for_apps = {("POST", "/pipelines/{id}/refresh"), ("GET", "/pipelines/{id}/status")}
    for method, path, role in routes:
        for token, roles in callers:
            answer = remote.api(method, path.replace("{id}", "absent"), token=token)
            code = answer.json["error"]["code"] if answer.status >= 400 else None
            if role in roles or ("refresh" in roles and (method, path) in for_apps):
                assert code not in ("unauthorized", "forbidden"), (method, path, token)
            else:
                refusal = (403, "forbidden") if len(roles) > 1 else (401, "unauthorized")
                assert (answer.status, code) == refusal, (method, path, token)
    for method, path in ("GET", "/nowhere"), ("PUT", "/status"):
        headers = remote.api(method, path, token=None, expect=401).headers
        assert headers["WWW-Authenticate"].startswith("Bearer") and "Allow" not in headers
    for token in READ_TOKEN, REFRESH_TOKEN:
        remote.api("GET", "/nowhere", token=token, expect=404)


def test_tokens_are_reloaded_and_history_names_them(new_daemon, programs, paused):
    remote, new_token = Remote(programs), "another/0123456789+abc="
    daemon = new_daemon("syncd", *remote.flags, "--log-level", "debug").start()
    daemon.create("one", paused)
    remote.api("PATCH", "/pipelines/one", {"labels": {"a": "b"}}, expect=200)
    actors = [row["actor"] for row in daemon.get("/pipelines/one/history")["data"]]
    assert actors[0] == "token deploy" and actors[-1].startswith("uid ")

    programs.file("tokens", f"\ufeff# Ours\r\n\r\n  zoë\tREAD  {new_token} # for now\r\n")
    reload(daemon)
    remote.api("GET", "/status", expect=401)
    remote.api("GET", "/status", token=new_token, expect=200)

    programs.file("tokens", f"deploy {ADMIN_TOKEN} admin")
    reload(daemon)
    assert "line 1: the role must be read, refresh or admin" in daemon.log
    remote.api("GET", "/status", token=new_token, expect=200)
    assert ADMIN_TOKEN not in daemon.log and new_token not in daemon.log


def test_tls_serves_runs_and_takes_a_renewed_certificate(new_daemon, programs, paused):
    certificate, key = make_certificate(programs)
    remote = Remote(programs, certificate)
    daemon = new_daemon("syncd", *remote.flags, "--tls-cert", certificate, "--tls-key", key).start()
    daemon.create("one", paused)
    remote.certificate = None
    with pytest.raises(OSError):
        remote.api("GET", "/health", token=None)
    remote.certificate = certificate
    assert remote.api("POST", "/pipelines/one/check").messages[-1]["eof"]["status"] == "succeeded"
    remote.api("PATCH", "/pipelines/one", "{" + " " * 1_000_000 + "}", expect=200)

    make_certificate(programs)
    with pytest.raises(ssl.SSLCertVerificationError):
        remote.api("GET", "/health")
    reload(daemon)
    remote.api("GET", "/ready", expect=200)
    key.write_text("damaged")
    reload(daemon)
    assert "the certificate stays as it was" in daemon.log
    remote.api("GET", "/ready", expect=200)


def test_a_run_keeps_its_place_until_its_caller_hangs_up(new_daemon, programs, paused, stripe):
    certificate, key = make_certificate(programs)
    remote = Remote(programs, certificate)
    daemon = new_daemon("syncd", *remote.flags, "--tls-cert", certificate, "--tls-key", key,
                        "--clients", "2").start()
    daemon.create("one", paused)
    stripe.fail("hang", times=100, path="/v1/customers")
    with closing(remote.connect()) as caller:
        caller.request("POST", "/pipelines/one/sync",
                       headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
        with caller.getresponse():
            eventually(lambda: stripe.requests_to("/v1/customers"), "the run to hang")
            with socket.create_connection(("127.0.0.1", remote.port), TIMEOUT) as silent:
                assert silent.recv(1) == b""
            assert remote.api("GET", "/status").json["jobs"]["running"] == 1
    eventually(lambda: daemon.get("/status")["jobs"]["running"] == 0, "the run to stop")


def test_idle_and_slow_clients_make_room(new_daemon, programs, cleanup):
    remote = Remote(programs)
    daemon = new_daemon("syncd", *remote.flags, "--clients", "4").start()
    beginnings = [b"", b"GET /hea", b"PUT /pipelines/a HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"] * 2
    hogs = []
    for beginning in beginnings:
        hogs.append(
            cleanup.enter_context(socket.create_connection(("127.0.0.1", remote.port), TIMEOUT)))
        hogs[-1].sendall(beginning)
    metrics = remote.api("GET", "/metrics", expect=200).text
    figures = dict(line.split() for line in metrics.splitlines() if 'listener="api"' in line)
    assert int(figures['syncd_http_connections{listener="api"}']) <= 4
    assert int(figures['syncd_http_evictions_total{listener="api"}']) >= 3
    assert [hog.recv(1) for hog in hogs[:3]] == [b""] * 3
    assert daemon.get("/ready") == {"ready": True}


def test_syncctl_takes_a_url_a_token_and_an_authority(new_daemon, programs, paused):
    certificate, key = make_certificate(programs)
    remote = Remote(programs, certificate)
    daemon = new_daemon("syncd", *remote.flags, "--tls-cert", certificate, "--tls-key", key).start()
    for name in "one", "two":
        daemon.create(name, paused)
    programs.file("admin.token", f"\ufeff{ADMIN_TOKEN}\r\n")
    programs.file("relative.json", {**paused, "id": "six", "destination": {
        "type": "sqlite", "sqlite": {"path": "six.db"}}})
    env = {"SYNCD_URL": f"https://127.0.0.1:{remote.port}/", "SYNCD_TOKEN": READ_TOKEN,
           "SYNCD_CA_FILE": str(certificate)}
    for line, changes, status, phrase in [
        ("pipeline list", {}, 0, "two"),
        ("pipeline label one a=b --token-file admin.token", {}, 0, "labelled"),
        ("pipeline start one two", {}, 1, "2 of 2"),
        ("pipeline apply -f relative.json", {}, 2, "another machine"),
        ("status", {"SYNCD_TOKEN": ""}, 2, "needs a token"),
        ("status", {"SYNCD_TOKEN": ADMIN_TOKEN + "x"}, 1, "unknown"),
        ("status --token-file tokens", {}, 2, "token alone"),
        ("status", {"SYNCD_CA_FILE": ""}, 1, "--ca-file"),
        ("status --ca-file admin.token", {}, 2, "PEM"),
        (f"status --url https://localhost:{remote.port}", {}, 1, "certificate lists"),
        (f"status --url https://u:{ADMIN_TOKEN}@127.0.0.1:{remote.port}", {}, 2, "no user"),
        (f"status --url http://[::ffff:127.0.0.1]:{remote.port}", {}, 2, "must be https"),
        ("status", {"SYNCD_SOCKET": str(daemon.socket)}, 2, "two daemons"),
        (f"pipeline list --socket {daemon.socket}", {"SYNCD_TOKEN": ""}, 0, "a=b"),
    ]:
        ended = programs.run(programs.syncctl, *line.split(), env={**env, **changes}, expect=status)
        shown = ended.stdout + ended.stderr
        assert phrase in shown and ADMIN_TOKEN not in shown and READ_TOKEN not in shown, ended
