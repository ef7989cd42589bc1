"""Waiting for conditions, in place of sleeping."""

import secrets
import socket
import time
from contextlib import suppress

TIMEOUT = 90  # seconds; generous, for sanitizer builds on a busy machine


def eventually(check, what="the condition", timeout=TIMEOUT, pause=0.05):
    """Calls `check` until it neither fails an assertion nor returns something false but None."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result is None or result, f"it gave {result!r}"
            return result
        except AssertionError as error:
            if time.monotonic() > deadline:
                raise AssertionError(f"waited {timeout} s for {what}: {error}") from error
        time.sleep(pause)


def free_port():
    """Below those of outgoing connections, which could take it while its server is down."""
    while True:
        with suppress(OSError), socket.create_server(
                ("127.0.0.1", 10_000 + secrets.randbelow(10_000))) as server:
            return server.getsockname()[1]
