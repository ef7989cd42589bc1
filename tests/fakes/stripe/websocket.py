"""The sessions and the WebSocket through which Stripe's CLI gets events."""

import base64
import hashlib
import json
import secrets
import socket
import ssl
import struct
from contextlib import suppress
from http.client import parse_headers
from io import BufferedReader
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Lock, Thread
from urllib.parse import parse_qs

from .account import Account
from .catalog import API_VERSION, Json
from .messages import Request, Response, encode

SESSIONS_PATH = "/v1/stripecli/sessions"
TEXT, CLOSE, PING, PONG = 1, 8, 9, 10


class Feed:
    """Sends each event to the connections that are open at the time, and replays nothing."""

    def __init__(self) -> None:
        self.reconnect_delay = 3600
        self.url: str | None = None  # to name in sessions, in place of its own
        self.latest_version = API_VERSION  # each event comes in this and in the account's own
        self.exclusive = False  # a connection is refused while another is open
        self.tls: ssl.SSLContext | None = None  # makes it wss, if set before the first session
        self.sessions: set[str] = set()
        self.connections: list[Connection] = []  # all there have been
        self.acks: list[Json] = []
        self._server: Listener | None = None
        self._lock = Lock()

    @property
    def open(self) -> list["Connection"]:
        return [each for each in self.connections if not each.ended and not each.stalled]

    def drop(self) -> None:
        """Cuts the open connections, with no closing handshake."""
        for connection in self.connections:
            with suppress(OSError):
                connection.request.shutdown(socket.SHUT_RDWR)

    def stall(self) -> None:
        """The open connections stay up, but nothing more comes from them."""
        for connection in self.open:
            connection.stalled = True

    def expire(self) -> None:
        """The sessions so far admit no more connections."""
        self.sessions.clear()

    def send(self, message: bytes) -> None:
        for connection in self.open:
            connection.send(TEXT, message)

    def announce(self, account: Account, event: Json) -> None:
        if not self.open:
            return
        for version in dict.fromkeys([event["api_version"], self.latest_version]):
            self.send(encode({
                "type": "webhook_event", "webhook_id": f"we_{event['id']}",
                "webhook_conversation_id": f"wc_{event['id']}", "http_headers": {},
                "event_payload": encode(account.in_version(event, version)).decode(),
                "endpoint": {"api_version": version if version == self.latest_version else None}}))

    def create_session(self, account: Account, request: Request) -> Response:
        form = parse_qs(request.body.decode())
        assert form["device_name"] and form["websocket_features[]"] == ["webhooks"]
        with self._lock:
            self._server = self._server or Listener(self)
        session = secrets.token_hex(8)
        self.sessions.add(session)
        url = f"{'wss' if self.tls else 'ws'}://127.0.0.1:{self._server.server_address[1]}/feed"
        return Response.json({
            "websocket_url": self.url or url,
            "websocket_id": session, "websocket_authorized_feature": "webhook-payloads",
            "secret": "whsec_ofTheSession", "reconnect_delay": self.reconnect_delay,
            "default_version": account.api_version, "latest_version": self.latest_version})

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self.drop()
            self._server.server_close()


class Listener(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, feed: Feed) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.feed = feed
        if feed.tls:
            self.socket = feed.tls.wrap_socket(self.socket, server_side=True)
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class Connection(StreamRequestHandler):
    server: Listener
    rfile: BufferedReader
    stalled = ended = False
    pings = 0
    close_code: int | None = None  # that the client sent

    def handle(self) -> None:
        self._lock = Lock()
        with suppress(OSError, struct.error):  # clients get killed
            if self._shake_hands():
                self._listen()
        self.ended = True

    def send(self, opcode: int, payload: bytes) -> None:
        size = len(payload)
        length = (bytes([size]) if size < 126 else struct.pack("!BH", 126, size) if size < 65536
                  else struct.pack("!BQ", 127, size))
        with self._lock, suppress(OSError):
            self.request.sendall(bytes([0x80 | opcode]) + length + payload)

    def _shake_hands(self) -> bool:
        line, headers = self.rfile.readline(), parse_headers(self.rfile)
        if (line != b"GET /feed?websocket_feature=webhook-payloads HTTP/1.1\r\n"
                or headers["Websocket-Id"] not in self.server.feed.sessions
                or (self.server.feed.exclusive and self.server.feed.open)):
            self.wfile.write(b'HTTP/1.1 401 Unauthorized\r\nConnection: close\r\n\r\n'
                             b'{"error": {"message": "Unknown WebSocket ID."}}')
            return False
        salted = headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        with self._lock:  # so that no event is lost or sent ahead of the answer
            self.server.feed.connections.append(self)
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                             b"Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n"
                             % base64.b64encode(hashlib.sha1(salted.encode()).digest()))
        return True

    def _listen(self) -> None:
        while self.close_code is None:
            opcode, payload = self._read_frame()
            if opcode == CLOSE:
                [self.close_code] = struct.unpack("!H", payload[:2])
            elif opcode == TEXT:
                self.server.feed.acks.append(json.loads(payload))
            elif opcode == PING and not self.stalled:
                self.pings += 1
                self.send(PONG, payload)

    def _read_frame(self) -> tuple[int, bytes]:
        first, second = struct.unpack("!BB", self.rfile.read(2))
        assert first & 0x80 and second & 0x80, "a client's frames are whole and masked"
        size = second & 0x7F
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
        mask = self.rfile.read(4)
        return first & 0x0F, bytes(byte ^ mask[i % 4]
                                   for i, byte in enumerate(self.rfile.read(size)))
