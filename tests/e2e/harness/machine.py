"""The machine as a daemon sees it: clocks that can be moved, and a disk that can be full."""

import os
import struct
import subprocess
from pathlib import Path

from .waiting import eventually

DIALS = struct.Struct("qqq4096s")  # as in machine.c


def compile_machine(folder):
    library = folder / "machine.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", library,
                    Path(__file__).with_suffix(".c")], check=True)
    return library


class Machine:
    """Programs that are started with `env` run on it."""

    def __init__(self, library, programs, stripe):
        self.elapsed, self._jumped, self._full, self._stripe = 0, 0, "", stripe
        self._suspended = 0
        self._dials = programs.file("dials", bytes(DIALS.size))
        self.env = {"LD_PRELOAD": str(library), "MACHINE_DIALS": str(self._dials),
                    "ASAN_OPTIONS": f"{programs.env['ASAN_OPTIONS']}:verify_asan_link_order=0"}

    def fill_disk(self, path):
        """SQLite can write no file whose path starts with this one."""
        self._full = os.path.realpath(path)
        self._set()

    def free_disk(self):
        self._full = ""
        self._set()

    def jump(self, seconds):
        """Sets the time of day, here alone."""
        self._jumped += seconds
        self._set()

    def skip(self, seconds):
        """Lets time pass, at Stripe too. A worker is silent meanwhile, so give a long --lease."""
        self.elapsed += seconds
        self._stripe.clock.skip(seconds)
        self._set()

    def suspend(self, seconds):
        """Lets time pass with the machine asleep, which its timers do not count."""
        self._suspended += seconds
        self._stripe.clock.skip(seconds)
        self._set()

    def hurry_until(self, check, what, step=5):
        """Like `eventually`, and `step` seconds pass after each look that fails."""
        def look():
            found = False
            try:
                found = check()
                return found
            finally:
                if found is not None and not found:
                    self.skip(step)

        return eventually(look, what)

    def _set(self):
        passed = self.elapsed + self._suspended
        with self._dials.open("r+b") as dials:
            dials.write(
                DIALS.pack(self._jumped + passed, self.elapsed, passed, self._full.encode()))
