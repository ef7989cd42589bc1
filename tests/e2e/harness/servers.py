"""What a fleet's tests run beside the daemons: a store, a pooler, and a network that can fail."""

import os
import secrets
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from urllib.parse import urlsplit

import psycopg2

from .processes import ROOT
from .waiting import eventually, free_port


class OwnPostgres:
    """A server that nothing else uses, so that it may be crashed."""

    def __init__(self):
        settings = dict(line.split("=", 1) for line in self._script("start").splitlines())
        self.url, self.ca = settings["POSTGRES_URL"], settings["POSTGRES_CA"]
        self._folder = settings["POSTGRES_DIR"]

    def log(self):
        return Path(self._folder, "server.log").read_text()

    def crash_and_restart(self):
        self._script("crash", self._folder)

    def close(self):
        self._script("stop", self._folder)

    def _script(self, *arguments):
        return subprocess.check_output([ROOT / "scripts/postgres", *arguments], text=True)


class SharedStore:
    """An empty database and a key file."""

    def __init__(self, server, programs):
        self._server, self._name = server.url, f"store_{secrets.token_hex(6)}"
        self.url = urlsplit(server.url)._replace(path=f"/{self._name}").geturl()
        self.key_file = programs.file(f"{self._name}.key", secrets.token_hex(32) + "\n")
        self.key_file.chmod(0o600)
        self._connection = None
        self._administer(f"CREATE DATABASE {self._name}")

    def flags(self, url=None):
        return ["--store", url or self.url, "--key-file", self.key_file]

    def query(self, sql):
        """On one connection, since tests poll with this and a login costs more than a query."""
        if not self._connection:
            self._connection = psycopg2.connect(self.url)
            self._connection.autocommit = True
        cursor = self._connection.cursor()
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else []

    def disconnect(self):
        if self._connection:
            self._connection.close()
        self._connection = None

    def close(self):
        self.disconnect()
        self._administer(f"DROP DATABASE {self._name} WITH (FORCE)")

    def _administer(self, sql):
        with closing(psycopg2.connect(self._server)) as connection:
            connection.autocommit = True
            connection.cursor().execute(sql)


def start_pooler(programs, url, socket_folder=""):
    """The URL of a PgBouncer in transaction mode, which has one connection to hand round."""
    server, port = urlsplit(url), free_port()
    settings = programs.file("pgbouncer.ini", f"""\
[databases]
pooled = host={server.hostname} port={server.port or 5432} dbname={server.path[1:]} \
user={server.username} password='{server.password or "none"}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir = {socket_folder}
auth_type = any
pool_mode = transaction
default_pool_size = 1
""")
    as_user = ["-u", "postgres"] if os.geteuid() == 0 else []  # it refuses to run as root
    process = programs.start("/usr/sbin/pgbouncer", *as_user, settings)
    eventually(lambda: "process up" in process.stderr, "PgBouncer")
    return f"postgres://anyone@127.0.0.1:{port}/pooled"


class Cable:
    """Relays connections to the server of a URL, which is then reached at `url`.

    While `plugged` is clear, all connections stay open and silent, and nothing is lost.
    """

    def __init__(self, url):
        target = urlsplit(url)
        self._target = target.hostname, target.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0))
        user, at, _ = target.netloc.rpartition("@")
        port = self._listener.getsockname()[1]
        self.url = target._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()
        self.plugged, self.hung = Event(), Event()
        self.plugged.set()
        self.refusing = False  # new connections are closed at once
        self.carried = 0  # bytes, both ways
        self._sign, self._ends, self._dead, self._lock = None, set(), set(), Lock()
        self._thread = Thread(target=self._accept, daemon=True)
        self._thread.start()

    def hang_at(self, sign):
        """The next connection to carry these bytes, either way, hangs after them for good.

        Like a frozen pooler, it goes on acknowledging and tells neither end when the other closes.
        """
        self.hung.clear()
        self._sign = sign

    def cut(self):
        """Ends every connection."""
        with self._lock:
            for end in self._ends:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self.cut()
        self.plugged.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        ends = [client]
        with suppress(OSError):
            if not self.refusing:
                ends.append(socket.create_connection(self._target))
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._lock:
                    self._ends.update(ends)
                back = Thread(target=self._pump, args=ends[::-1], daemon=True)
                back.start()
                self._pump(*ends)
                back.join()
        with self._lock:
            self._ends.difference_update(ends)
        for end in ends:
            end.close()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.plugged.wait()
                if source not in self._dead:
                    sink.sendall(self._until_sign(data, source, sink))
        self.plugged.wait()
        if source not in self._dead:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def _until_sign(self, data, *ends):
        with self._lock:
            self.carried += len(data)
            if self._sign is None or self._sign not in data:
                return data
            sign, self._sign = self._sign, None
            self._dead.update(ends)
        self.hung.set()
        return data[:data.index(sign) + len(sign)]
