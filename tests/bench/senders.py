"""Sending signed webhooks over TCP, without waiting for each answer."""

import select
import socket

from fakes.stripe.webhooks import signature

SECRET = "whsec_bench"
CONNECTIONS = 200


def signed_request(body, to="live"):
    return (f"POST /webhooks/{to} HTTP/1.1\r\nHost: localhost\r\n"
            f"Stripe-Signature: {signature(body, SECRET)}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n".encode() + body)


class Senders:
    """Kept-alive connections, each with one request under way at most."""

    def __init__(self, port):
        self._port, self._idle, self.busy = port, [], []

    def send(self, request):
        while len(self.busy) >= CONNECTIONS:
            self.take_answers(None)
        sender = (self._idle.pop() if self._idle else
                  socket.create_connection(("127.0.0.1", self._port)))
        sender.sendall(request)
        self.busy.append(sender)

    def take_answers(self, timeout, others=()):
        for sender in set(select.select([*self.busy, *others], [], [], timeout)[0]) - {*others}:
            answer = sender.recv(4096)
            assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"}\n"), answer
            self.busy.remove(sender)
            self._idle.append(sender)

    def close(self):
        for sender in self._idle + self.busy:
            sender.close()
