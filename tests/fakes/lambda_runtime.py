"""Lambda's Runtime API, version 2018-06-01, for one instance, from AWS's developer guide."""

import base64
import json
import re
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from threading import Thread
from typing import Any

BASE = "/2018-06-01/runtime"
SCHEDULED = {"version": "0", "detail-type": "Scheduled Event", "source": "aws.events", "detail": {}}


@dataclass
class Outcome:
    body: Any
    error_type: str | None  # the header of an error; None for a response


def url_event(body: bytes, headers: dict[str, str], method: str = "POST",
              in_base64: bool = False) -> dict[str, Any]:
    """The payload, in format 2.0, of a request to a function URL."""
    return {"version": "2.0", "routeKey": "$default", "rawPath": "/", "rawQueryString": "",
            "headers": {name.lower(): value for name, value in headers.items()},
            "requestContext": {"accountId": "anonymous", "http": {"method": method, "path": "/"}},
            "body": (base64.b64encode(body) if in_base64 else body).decode(),
            "isBase64Encoded": in_base64}


class FakeRuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.init_error: Future[Outcome] = Future()
        self.waiting: SimpleQueue[tuple[bytes, float, Future[Outcome]] | None] = SimpleQueue()
        self.running: dict[str, Future[Outcome]] = {}
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def invoke(self, payload: object, timeout: float = 60) -> "Future[Outcome]":
        outcome: Future[Outcome] = Future()
        text = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.waiting.put((text, timeout, outcome))
        return outcome

    def fail(self) -> None:
        """Answers the next request with a container error, after which a runtime must exit."""
        self.waiting.put(None)

    def close(self) -> None:
        self.fail()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FakeRuntimeApi

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, status: int, body: bytes = b"{}", **headers: str) -> None:
        with suppress(OSError):
            self.send_response(status)
            for name, value in {**headers, "Content_Length": str(len(body))}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path != f"{BASE}/invocation/next" or self.server.running:
            return self.answer(403)
        if not (call := self.server.waiting.get()):
            return self.answer(500)
        payload, timeout, outcome = call
        request_id, deadline = str(uuid.uuid4()), time.time() + timeout
        self.server.running[request_id] = outcome
        self.answer(200, payload, Lambda_Runtime_Aws_Request_Id=request_id,
                    Lambda_Runtime_Deadline_Ms=str(int(deadline * 1000)),
                    Lambda_Runtime_Invoked_Function_Arn="arn:aws:lambda:eu-west-1:1:function:f")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        error_type = self.headers.get("Lambda-Runtime-Function-Error-Type", "")
        match = re.fullmatch(f"{BASE}/invocation/([^/]+)/(response|error)", self.path)
        if self.path == f"{BASE}/init/error":
            self.server.init_error.set_result(Outcome(body, error_type))
        elif match and match[1] in self.server.running:
            outcome = self.server.running.pop(match[1])
            outcome.set_result(Outcome(body, error_type if match[2] == "error" else None))
        else:
            return self.answer(400)
        self.answer(202)
