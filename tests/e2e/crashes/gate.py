"""The other end of common/crash.c: it hears of each commit boundary, and kills at one."""

import os
import select
import signal
import socket
import struct
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread

from harness import TIMEOUT

VARIABLE = "SYNCD_CRASH_SOCKET"


@dataclass
class Boundary:
    side: str  # before or after
    point: str
    writes: list[str]  # of the store, how each statement begins
    in_worker: bool

    def __str__(self):
        return " | ".join([f"{self.side} {self.point}", *self.writes])


class Gate:
    """Once armed, it counts the boundaries that `counts` accepts, and kills at the `number`th.

    It kills the daemon or the command, whichever process is at the boundary. With `worker_alone`
    it counts only a worker's boundaries, and kills that worker.
    """

    def __init__(self, number, worker_alone, counts):
        self.seen, self.fatal = 0, None
        self._number, self._worker_alone, self._counts = number, worker_alone, counts
        self._folder = tempfile.TemporaryDirectory(prefix="syncd-gate-", dir="/tmp")
        self.env = {VARIABLE: f"{self._folder.name}/gate"}
        self._hidden = f"{self._folder.name}/hidden"
        self._listener = socket.create_server(self._hidden, family=socket.AF_UNIX)
        self._thread = Thread(target=self._serve, daemon=True)
        self._thread.start()

    def arm(self):
        os.rename(self._hidden, self.env[VARIABLE])

    def disarm(self):
        """syncd no longer waits at its boundaries, where its transactions' time-outs run on."""
        with suppress(FileNotFoundError):
            os.unlink(self.env[VARIABLE])

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._folder.cleanup()

    def _serve(self):
        with suppress(OSError):  # until it is closed
            while True:
                # A process may end while it reports, if its daemon has.
                with self._listener.accept()[0] as caller, suppress(OSError, ValueError):
                    self._hear(caller)

    def _hear(self, caller):
        with caller.makefile() as report:
            heading, *writes = report.read().splitlines()
        if not os.path.exists(self.env[VARIABLE]):
            return
        [pid] = struct.unpack("i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
        leader = os.getpgid(pid)
        boundary = Boundary(*heading.split(), writes, in_worker=pid != leader)
        if not self._counts(boundary) or (self._worker_alone and not boundary.in_worker):
            return
        self.seen += 1
        if self.seen == self._number:
            self.fatal = boundary
            self.disarm()
            os.kill(pid if self._worker_alone else leader, signal.SIGKILL)
            # Hanging up would let a worker go on for a moment.
            ended = select.poll()
            ended.register(caller, select.POLLHUP)
            ended.poll(TIMEOUT * 1000)
