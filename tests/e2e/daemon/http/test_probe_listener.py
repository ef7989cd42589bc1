"""serve --probe-listen: what a stranger with no token gets."""

import http.client

from harness import TIMEOUT, free_port
from harness.daemon import request


def ask(port, method, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    return request(connection, method, path, None, None, None)


def test_only_the_two_probes_are_served(new_daemon, paused):
    port = free_port()
    daemon = new_daemon("syncd", "--probe-listen", f"127.0.0.1:{port}").start()
    daemon.create("books", paused)
    served = {(method.upper(), path)
              for path, methods in daemon.get("/openapi.json")["paths"].items()
              for method in methods
              if ask(port, method.upper(), path.replace("{id}", "books")).status != 404}
    assert served == {("GET", "/health"), ("GET", "/ready")}
    assert ask(port, "GET", "/health").json["ok"] and ask(port, "GET", "/ready").json["ready"]
    assert ask(port, "GET", "/").status == 404


def test_a_stranger_is_not_told_why_it_is_unready(new_daemon, store):
    port, closed = free_port(), free_port()
    daemon = new_daemon("syncd", "--probe-listen", f"127.0.0.1:{port}",
                        *store.flags(f"postgres://me@127.0.0.1:{closed}/store")).start()
    answer = ask(port, "GET", "/ready")
    assert (answer.status, answer.json["error"]["code"]) == (503, "not_ready")
    assert str(closed) not in answer.text and str(closed) in daemon.log
    assert ask(port, "GET", "/health").status == 200
