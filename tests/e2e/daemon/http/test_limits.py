"""docs/reference/limits.md: what happens past each limit, and that slow clients starve nobody."""

import http.client
import json
import re
import select
import signal
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

import pytest

from fakes.stripe import Response
from harness import TIMEOUT, Process, eventually, free_port
from harness.connectors import command_map
from harness.marks import on_sqlite
from harness.remote import ADMIN_TOKEN, Remote, make_certificate

MIB = 1 << 20
SECRET = "whsec_givenByTheUser"


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


@dataclass
class Door:
    """One of the four kinds of listener."""

    process: Process
    address: object
    body_mib: int
    tls: ssl.SSLContext | None = None

    def connect(self, handshake=True):
        peer = socket.socket(socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET)
        peer.settimeout(TIMEOUT)
        peer.connect(self.address)
        if self.tls and handshake:
            return self.tls.wrap_socket(peer, server_hostname="127.0.0.1")
        return peer

    def ask(self, data):
        with self.connect() as peer:
            peer.sendall(data)
            return answer_on(peer)

    def assert_serves(self):
        assert self.ask(head(2) + b"{}")[0] == 401


def head(size, *more):
    framing = "Transfer-Encoding: chunked" if size is None else f"Content-Length: {size}"
    return "\r\n".join(["POST /webhooks/one HTTP/1.1", f"Authorization: Bearer {ADMIN_TOKEN}",
                        framing, *more, "", ""]).encode()


def answer_on(peer):
    with http.client.HTTPResponse(peer) as response:
        response.begin()
        return response.status, json.load(response)["error"]["message"]


@pytest.fixture(params=["socket", "tls", "webhooks", "follow"])
def door(request, programs, new_daemon, pipeline, sqlite):
    if request.param == "follow":
        port = free_port()
        config = pipeline(sqlite, ["customer"], webhook_port=port, webhook_secret=SECRET)
        process = programs.start(programs.syncd, "sync", "--follow", "--config",
                                 programs.file("pipeline.json", config))
        door = Door(process, ("127.0.0.1", port), 1)
        eventually(lambda: f":{port}" in process.stdout, "the listener")
        eventually(door.assert_serves)
        yield door
        process.signal(signal.SIGTERM)
        process.wait(0)
        return
    certificate, key = make_certificate(programs)
    remote, port = Remote(programs, certificate), free_port()
    daemon = new_daemon("syncd", *remote.flags, "--tls-cert", certificate, "--tls-key", key,
                        "--webhook-listen", f"127.0.0.1:{port}", "--clients", "100").start()
    yield {
        "socket": Door(daemon.process, str(daemon.socket), 16),
        "tls": Door(daemon.process, ("127.0.0.1", remote.port), 16,
                    ssl.create_default_context(cafile=certificate)),
        "webhooks": Door(daemon.process, ("127.0.0.1", port), 1),
    }[request.param]


def assert_oversized_requests_are_refused(door):
    limit, named = door.body_mib * MIB, f"limit of {door.body_mib} MiB"
    for data, status, phrase in [
        (head(limit + 1) + b" " * (limit + 1), 413, named),
        (head(limit + 1, "Expect: 100-continue"), 413, named),
        (head(1 << 60), 413, named),
        (head(None) + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * (limit // 0x10000 + 1), 413,
         named),
        (head(0, "Cookie: " + "a" * 40_000), 431, "32 KiB"),
        (b"POST /" + b"a" * MIB, 431, "32 KiB"),
        (head(0, *["a: b"] * 98), 431, "100 lines"),
        (head(None) + b"0\r\n" + b"a: b\r\n" * 101, 431, "100 lines"),
        (head(None) + b"2\r\n{}\r\nzz\r\n", 400, "chunk"),
        (head(None) + b"0" * 40_000, 400, "chunk"),
        (head(None) + b"\r\n" * 3, 400, "chunk"),
        (head(None).replace(b"chunked", b"gzip, chunked") + b"0\r\n\r\n", 400, "not understood"),
        (head(-1), 400, "not understood"),
        (b"hello\r\n\r\n", 400, "not understood"),
        (b"TRACE / HTTP/1.1\r\n\r\n", 501, "method"),
    ]:
        answer = door.ask(data)
        assert answer[0] == status and phrase in answer[1], data[:200]
    lines = b"zz\n" * 200
    assert door.ask(head(len(lines), *["a: b"] * 97) + lines)[0] == 401
    chunk = b"%X\r\n%s\r\n" % (len(lines), lines)
    assert door.ask(head(None) + chunk * 200 + b"0\r\n\r\n")[0] == 401


def assert_large_bodies_share_a_budget(door, cleanup):
    size = door.body_mib * MIB
    peers = [cleanup.enter_context(door.connect()) for _ in range(80 // door.body_mib)]
    endings = select.poll()
    for peer in peers:
        peer.sendall(head(size) + b" " * (size - 1))
        endings.register(peer, select.POLLRDHUP)
    assert endings.poll(TIMEOUT * 1000), "none was refused"
    door.assert_serves()
    answers = []
    for peer in peers:
        peer.sendall(b" ")
        answers.append(answer_on(peer))
        peer.close()
    refusals = [message for status, message in answers if status == 503]
    assert 0 < len(refusals) < len(peers) and "64 MiB" in refusals[0]


def test_a_listener_refuses_what_is_too_much_and_goes_on_serving(door, cleanup):
    before = peak_mib(door.process)
    assert_oversized_requests_are_refused(door)
    assert_large_bodies_share_a_budget(door, cleanup)

    half_a_handshake = b"\x16\x03\x01\x02\x00\x01"
    beginnings = [b"", half_a_handshake] if door.tls else [b"", b"POST /webh", head(9) + b"{"]
    for beginning in beginnings * (300 // len(beginnings)):
        peer = cleanup.enter_context(door.connect(handshake=False))
        peer.sendall(beginning)
    door.assert_serves()
    assert peak_mib(door.process) - before < 200


def test_a_client_that_never_reads_is_cut_off(daemon):
    door, before = Door(daemon.process, str(daemon.socket), 16), peak_mib(daemon.process)
    with door.connect() as peer, pytest.raises(ConnectionError):
        for _ in range(100):
            peer.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 40_000)
    door.assert_serves()
    assert peak_mib(daemon.process) - before < 100


def test_requests_on_one_connection_are_measured_apart(daemon):
    body = b"zz\n" * 200
    plain = head(len(body), *["a: b"] * 90) + body
    chunked = head(None) + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    with Door(daemon.process, str(daemon.socket), 16).connect() as peer:
        peer.sendall((plain + chunked) * 10 + head(0, "Connection: close"))
        with peer.makefile("rb") as answers:
            assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"401"] * 21


def test_what_follows_a_request_waits_in_the_kernel(daemon, stripe, paused):
    stripe.fail("hang", times=100)
    body = json.dumps(paused).encode()
    with Door(daemon.process, str(daemon.socket), 16).connect() as peer:
        peer.sendall(b"POST /pipelines HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
        eventually(lambda: stripe.requests, "the check")
        peer.settimeout(0.5)
        with pytest.raises(TimeoutError):
            peer.sendall(b" " * 32 * MIB)
    daemon.kill()


def test_a_body_is_measured_before_it_is_parsed(daemon, paused):
    before = peak_mib(daemon.process)
    many = "[" + "{}," * MIB + "{}]"
    for path, body, status, phrase in [
        ("/pipeline_sync", f'{{"state": {many}}}', 400, "200,000 values"),
        ("/pipeline_write", f'{{"stdin": {many}}}', 413, "200,000 items"),
        ("/pipeline_write", '{"stdin": ' + "[" * MIB, 400, "depth, which is 32"),
        ("/pipelines", {**paused, "labels": {f"l{n}": "" for n in range(65)}}, 400, "64"),
        ("/pipelines", {**paused, "labels": {"a" * 129: ""}}, 400, "128"),
        ("/pipelines", {**paused, "labels": {"a": "\0"}}, 400, "cannot hold a NUL"),
        ("/pipelines", {**paused, "labels": {"a": "a" * 257}}, 400, "256"),
        ("/pipelines", {**paused, "streams": [{"name": "customer"}] * 2001}, 400, "2000"),
    ]:
        assert phrase in daemon.api("POST", path, body, expect=status).json["error"]["message"]
    assert daemon.get("/pipelines")["data"] == []
    assert peak_mib(daemon.process) - before < 150


def test_a_file_is_measured_as_it_is_read(programs):
    bomb = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    for name, text, phrase in [
        ("large.json", " " * (16 * MIB + 1), "16 MiB"),
        ("many.json", "[" + "{}," * MIB + "{}]", "500,000 values"),
        ("deep.json", "[" * 33 + "]" * 33, "32 deep"),
        ("deep.yaml", "[" * MIB, "32 deep"),
        ("bomb.yaml", "a0: &a0 {}\n" + bomb, "500,000 values"),
        ("long.yaml", f"a0: &a0 {'x' * 1000}\n" + bomb, "16 MiB"),
    ]:
        refused = programs.run(programs.syncd, "sync", "--config", programs.file(name, text),
                               expect=2, env={"ASAN_OPTIONS": "hard_rss_limit_mb=200"})
        assert phrase in refused.stderr, refused
    assert "16 MiB" in programs.run(programs.syncd, "sync", "--config", "/dev/zero",
                                    expect=2).stderr


@on_sqlite
def test_a_page_that_is_too_deep_is_an_error_and_is_read_again(sync, stripe, account, destination):
    account.seed("customer", 3)
    deep = b'{"data": [{"id": "cus_1", "a": ' + b"[" * MIB + b"]" * MIB + b"}]}"
    stripe.before = lambda request: Response(200, deep) if "custom" in request.path else None
    run = sync.start(["customer"])
    eventually(lambda: "200 deep" in run.stdout, "the reason")
    stripe.before = lambda request: None
    run.wait(0)
    destination.assert_exact(account, "customer")


@pytest.mark.parametrize("excess, phrase", [
    ("row(2, text='x' * (16 << 20))", "record is larger than 16 MiB"),
    ("print('[' * 201 + ']' * 201)", "200 deep"),
    ("send('source_state', stream='thing', data={'at': [{}] * 500000})", "500,000 values"),
])
def test_a_program_that_sends_too_much_keeps_what_came_before(programs, sqlite, excess, phrase):
    config = {"source": {"type": "scripted", "scripted": {"read": f"row(1); state(1); {excess}"}},
              "destination": sqlite.config()}
    ended = programs.run(programs.syncd, "sync", *command_map(programs), "--config",
                         programs.file("pipeline.json", config), expect=1)
    assert phrase in ended.eof["error"]["message"]
    assert sqlite.count("thing") == 1


def test_the_body_of_a_head_request_is_not_taken_for_another_request(daemon):
    body = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    with Door(daemon.process, str(daemon.socket), 16).connect() as peer:
        peer.sendall(b"HEAD /health HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        assert b"".join(iter(lambda: peer.recv(4096), b"")).count(b"HTTP/1.1 200") == 1
