"""TLS on a system whose authorities are in a bundle, in a folder, or partly in each."""

import shutil
import ssl
import subprocess

import pytest

from harness.marks import on_sqlite
from harness.remote import make_certificate

pytestmark = on_sqlite
# A mount namespace of the program's own, in which "$0" stands in for the system's folder.
WITH_FOLDER = ["unshare", "--map-root-user", "--mount", "sh", "-c",
               'mount --bind "$0" /etc/ssl/certs && exec "$@"']


@pytest.mark.parametrize("layout", ["bundle", "folder", "added to the bundle"])
def test_the_systems_authorities_are_found(layout, stripe, account, sync, programs, destination,
                                           tmp_path):
    folder = tmp_path / "certs"
    folder.mkdir()
    if subprocess.run([*WITH_FOLDER, folder, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    text = ""
    if layout == "added to the bundle":
        text = make_certificate(programs)[0].read_text()
        (folder / "other.pem").write_text(text)
    certificate, key = make_certificate(programs)
    if layout == "folder":
        shutil.copy(certificate, folder / "ours.pem")
    programs.run("openssl", "rehash", folder)
    if layout != "folder":
        (folder / "ca-certificates.crt").write_text(text + certificate.read_text())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    stripe.speak_tls(context)

    account.seed("customer", 3)
    programs.run(*WITH_FOLDER, folder, programs.syncd, "sync", "--config",
                 programs.file("pipeline.json", sync.config(["customer"])))
    destination.assert_exact(account, "customer")
