"""A Stripe with no objects, over HTTPS, that can answer thousands of polls a second."""

import asyncio
import json
import re
import ssl
import time
from email.utils import formatdate
from threading import Thread

LATENCY = 0.25
REQUEST = re.compile(rb"GET ([^? ]*)(\S*).*Bearer (\S+)", re.DOTALL)


def account_of(key):
    return key.replace("sk_test", "acct")


class Connection(asyncio.Protocol):
    def __init__(self, stripe):
        self._stripe, self._received = stripe, b""

    def connection_made(self, transport):
        self._transport = transport
        self._stripe.handshakes += 1

    def data_received(self, data):
        self._received += data
        if not self._received.endswith(b"\r\n\r\n"):
            return
        path, query, key = (each.decode() for each in REQUEST.match(self._received).groups())
        self._received = b""
        if key not in self._stripe.hanging:
            asyncio.get_running_loop().call_later(LATENCY, self._send,
                                                  self._stripe.answer(path, query, key))

    def _send(self, value):
        body = json.dumps(value, indent=2)
        if not self._transport.is_closing():
            self._transport.write(
                f"HTTP/1.1 200 OK\r\nDate: {formatdate(usegmt=True)}\r\nContent-Type: "
                f"application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


class QuietStripe:
    def __init__(self, certificate, key):
        self.hanging = set()  # keys whose requests get no answer
        self.polls = []  # the key of each that was answered
        self.handshakes = 0
        self.read_at = {}  # by key: when a run, and not a probe, first read its event
        self._events = {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(self._loop.create_server(
            lambda: Connection(self), "127.0.0.1", 0, ssl=context, backlog=4096))
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = Thread(target=self._loop.run_forever)
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()

    def emit(self, key):
        """Gives the key an event, about nothing that a stream holds."""
        self.read_at.pop(key, None)
        self._events[key] = {"id": f"evt_{time.time_ns()}", "object": "event", "data": {},
                             "type": "account.external_account.created",
                             "created": int(time.time())}

    def answer(self, path, query, key):
        if path == "/v1/account":
            return {"id": account_of(key), "object": "account", "created": 1600000000}
        found = []
        if path == "/v1/events":
            self.polls.append(key)
            event, since = self._events.get(key), re.search(r"gte%5D=(\d+)", query)
            found = [event] if event and since and event["created"] >= int(since[1]) else []
        if found and "limit=100" in query:
            self.read_at.setdefault(key, time.monotonic())
        return {"object": "list", "data": found, "has_more": False, "url": path}
