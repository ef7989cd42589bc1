"""Runs the programs under test, ends them with the test, and collects sanitizer reports."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .waiting import TIMEOUT

ROOT = Path(__file__).resolve().parents[3]
SANITIZER_REPORT = re.compile(r"ERROR: (Address|Leak)Sanitizer|:\d+: runtime error: ")


class Process:
    """A child in a process group of its own. Its output goes to files, so it never blocks."""

    def __init__(self, command, env, stem, stdin=None):
        self.command = [str(word) for word in command]
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        source = stem.with_suffix(".in")
        source.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin or b"")
        with source.open("rb") as given, self._out.open("wb") as out, self._err.open("wb") as err:
            self._child = subprocess.Popen(self.command, stdin=given, stdout=out, stderr=err,
                                           env=env, cwd=stem.parent.parent, start_new_session=True)
        self.pid = self._child.pid

    def __repr__(self):
        return (f"<{' '.join(self.command)}: exit {self.returncode}\n"
                f"stdout: {self.stdout[-1500:]}\nstderr: {self.stderr[-3000:]}>")

    @property
    def returncode(self):
        """None while it runs."""
        return self._child.poll()

    @property
    def output(self):
        """Standard output as it was written."""
        return self._out.read_bytes()

    @property
    def children(self):
        """Their ids. A daemon's are its workers."""
        listed = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [int(each) for each in listed.split()]

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def messages(self):
        """Standard output as NDJSON."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def eof(self):
        last = self.messages[-1]
        assert last["type"] == "eof", self
        return last["eof"]

    def wait(self, expect=None, timeout=TIMEOUT):
        """Waits for the end, and checks the exit status if `expect` gives one."""
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        assert self.returncode is not None, f"still running after {timeout} s: {self}"
        assert expect in (None, self.returncode), f"expected exit {expect}: {self}"
        return self

    def signal(self, number):
        """Signals the process alone."""
        self._child.send_signal(number)

    def signal_group(self, number):
        if self.returncode is None:  # once it is reaped, its id may be someone else's
            os.killpg(self.pid, number)

    def kill(self):
        """kill -9, of its children too."""
        self.signal_group(signal.SIGKILL)
        return self.wait()


class Programs:
    """Starts programs in `folder`, with an environment that holds none of the user's settings."""

    def __init__(self, build, folder):
        self.syncd, self.syncctl = build / "daemon/syncd", build / "ctl/syncctl"
        self.folder = folder
        self._logs = folder / "processes"
        self._logs.mkdir()
        self._started = []
        report = f"log_path={self._logs}/sanitizer"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8",
                    "AWS_EC2_METADATA_DISABLED": "true",
                    "ASAN_OPTIONS": report, "UBSAN_OPTIONS": f"{report}:print_stacktrace=1"}

    def start(self, *command, env=None, stdin=None):
        stem = self._logs / f"{len(self._started)}-{Path(command[0]).name}"
        self._started.append(Process(command, {**self.env, **(env or {})}, stem, stdin))
        return self._started[-1]

    def run(self, *command, expect=0, timeout=TIMEOUT, **options):
        """`expect` is the exit status, or None for any."""
        return self.start(*command, **options).wait(expect, timeout)

    def file(self, name, content):
        """Writes bytes, text, or anything else as JSON, and gives the path."""
        if not isinstance(content, (bytes, str)):
            content = json.dumps(content, indent=2)
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def close(self):
        for process in self._started:
            process.kill()
        # Workers get a clean environment, so their reports go to standard error.
        texts = [path.read_text(errors="replace") for pattern in ("sanitizer.*", "*.err")
                 for path in self._logs.glob(pattern)]
        reports = [text[match.start():][:6000] for text in texts
                   if (match := SANITIZER_REPORT.search(text))]
        assert not reports, "\n".join(reports)
