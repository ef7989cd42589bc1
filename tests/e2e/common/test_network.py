"""How requests leave the machine: whom they trust, and which of them take a proxy."""

import ssl

import pytest

from fakes.stripe import FakeStripe
from harness.marks import on_sqlite
from harness.remote import make_certificate

pytestmark = on_sqlite


@pytest.fixture
def certificate(stripe, programs):
    """Stripe speaks TLS with it."""
    certificate, key = make_certificate(programs)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    stripe.speak_tls(context)
    return certificate


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_workers_trust_the_authority_that_the_environment_names(
        variable, certificate, programs, new_daemon, pipeline, account, destination):
    account.seed("customer", 150)
    programs.run("openssl", "rehash", certificate.parent)
    programs.env[variable] = str(certificate if variable == "SSL_CERT_FILE" else certificate.parent)
    new_daemon().start().create("billing", pipeline(destination, ["customer"]))
    destination.becomes_exact(account, "customer")


def test_no_key_goes_to_a_server_that_is_not_trusted(certificate, sync, stripe):
    assert "certificate" in sync(["customer"], expect=1).stderr
    assert not stripe.requests


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_no_key_for_loopback_goes_to_a_proxy(variable, sync, programs):
    """Only there may a live key travel in the clear."""
    with FakeStripe() as proxy:
        programs.env[variable] = proxy.url
        sync(["customer"])
        assert not proxy.requests
