"""Fixtures for the image that scripts/image has written, which runs under bubblewrap."""

import json
import os
import ssl
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from fakes.stripe import FakeStripe
from harness import ROOT, Programs, eventually
from harness.remote import make_certificate

BUNDLE = "etc/ssl/certs/ca-certificates.crt"


class Container:
    """Has its own users, mounts and processes, and shares this machine's loopback."""

    def __init__(self, process):
        self.process = process

    @property
    def first(self):
        """The id, out here, of its process 1."""
        return eventually(lambda: self.process.children)[0]


class Image:
    def __init__(self, archive, folder):
        self.archive, self.root = archive, folder / "bundle/rootfs"
        self.config = json.loads(subprocess.check_output(
            ["skopeo", "inspect", "--config", f"oci-archive:{archive}"]))["config"]
        subprocess.run(["skopeo", "copy", "-q", f"oci-archive:{archive}", f"oci:{folder}/oci:it"],
                       check=True)
        subprocess.run(["umoci", "unpack", "--rootless", "--image", f"{folder}/oci:it",
                        folder / "bundle"], check=True)
        (folder / "bundle").chmod(0o755)
        self.user = self.config["User"].split(":")[0]

    def volume(self, path):
        """A new folder that the container may write in."""
        path.mkdir()
        path.chmod(0o777)
        return path

    def start(self, programs, arguments, writable=None, readable=None, env=None, entrypoint=None):
        """`writable` and `readable` give the folder or file to mount at each path."""
        # In a user namespace that root made, the user would own every file of the image.
        drop = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}",
                "--clear-groups"] if os.geteuid() == 0 else []
        options = ["--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        for flag, mounts in ("--bind", writable), ("--ro-bind", readable):
            for path, source in (mounts or {}).items():
                if source.is_dir():
                    (self.root / path[1:]).mkdir(parents=True, exist_ok=True)
                options += [flag, source, path]
        for name, value in {**dict(each.split("=", 1) for each in self.config["Env"]),
                            **(env or {})}.items():
            options += ["--setenv", name, value]
        return Container(programs.start(
            *drop, "bwrap", "--unshare-user", "--uid", self.user, "--gid", self.user,
            "--unshare-pid", "--as-pid-1", "--die-with-parent", "--new-session", "--clearenv",
            *options, "--chdir", self.config["WorkingDir"],
            *(entrypoint or self.config["Entrypoint"]), *arguments))


@pytest.fixture(scope="session")
def build():
    return ROOT / os.environ.get("SYNCD_BUILD", "build")


def open_folder():
    """One that the image's user can enter, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="syncd-image-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def image(build):
    for folder in open_folder():
        yield Image(build / "syncd-image.tar", folder)


@pytest.fixture
def programs(build):
    for folder in open_folder():
        with closing(Programs(build, folder)) as programs:
            yield programs


@pytest.fixture
def certificate(programs):
    """For 127.0.0.1: its file, and its key's."""
    return make_certificate(programs)


@pytest.fixture
def stripe(certificate):
    """A fake Stripe that speaks HTTPS, and has customers."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    with FakeStripe(1) as stripe:
        stripe.speak_tls(context)
        stripe.account.seed("customer", 250)
        yield stripe


@pytest.fixture
def trust(image, programs, certificate):
    """A mount that adds that certificate to the image's own bundle."""
    bundle = (image.root / BUNDLE).read_text() + certificate[0].read_text()
    return {f"/{BUNDLE}": programs.file("bundle.pem", bundle)}
