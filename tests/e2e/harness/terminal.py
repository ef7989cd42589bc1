"""A program on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import suppress

from .waiting import eventually

# What a terminal obeys, and what reorders a line.
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Terminal:
    def __init__(self, programs, *command, size=(24, 80)):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, size)
        self.child = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave,
                                      env=programs.env)
        os.close(slave)
        self.text = ""

    def read_until(self, pattern):
        def check():
            self._read()
            assert re.search(pattern, self.text), self.text[-2000:]

        eventually(check, pattern)

    def type(self, text):
        os.write(self._master, text.encode())

    def wait(self):
        eventually(lambda: self._read() or self.child.poll() is not None, "the program to end")
        self._read()
        return self.child.returncode

    def close(self):
        self.child.kill()
        self.child.wait()
        os.close(self._master)

    def _read(self):
        with suppress(OSError):  # EIO, once the child has gone
            while select.select([self._master], [], [], 0)[0]:
                self.text += os.read(self._master, 65536).decode(errors="replace")
