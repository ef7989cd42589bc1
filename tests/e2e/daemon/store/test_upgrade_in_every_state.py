"""Whatever 0.1.0 was doing when it ended, the pipeline goes on to what its user had asked for.

The release's store holds a paused pipeline. Each case changes its rows to those of another state.
"""

import base64
import ctypes
import ctypes.util
import json
import os
from contextlib import closing

import pytest

from harness import Sqlite, eventually, pipeline_config
from released import RELEASES, scene

RELEASE = RELEASES / "0.1.0"
REFUSED = """failing_since = 1, last_error = '{"code": "unauthorized", "message": "refused"}'"""


def seal(row, document):
    """As daemon/store/keyring.h describes it, with the release's key."""
    crypto = ctypes.CDLL(ctypes.util.find_library("crypto"))
    crypto.EVP_CIPHER_CTX_new.restype = crypto.EVP_aes_256_gcm.restype = ctypes.c_void_p
    cipher, plain = ctypes.c_void_p(crypto.EVP_CIPHER_CTX_new()), json.dumps(document).encode()
    nonce, size, get_tag = os.urandom(12), ctypes.byref(ctypes.c_int()), 0x10
    secret, tag = ctypes.create_string_buffer(len(plain)), ctypes.create_string_buffer(16)
    assert all([crypto.EVP_EncryptInit_ex(cipher, ctypes.c_void_p(crypto.EVP_aes_256_gcm()), None,
                                          bytes.fromhex((RELEASE / "key").read_text()), nonce),
                crypto.EVP_EncryptUpdate(cipher, None, size, row.encode(), len(row)),
                crypto.EVP_EncryptUpdate(cipher, secret, size, plain, len(plain)),
                crypto.EVP_EncryptFinal_ex(cipher, tag, size),
                crypto.EVP_CIPHER_CTX_ctrl(cipher, get_tag, len(tag), tag)])
    crypto.EVP_CIPHER_CTX_free(cipher)
    return "1:" + base64.b64encode(nonce + secret.raw + tag.raw).decode()


def pipeline(status, *columns, wish="active"):
    return "UPDATE @pipelines SET " + ", ".join(
        [f"status = '{status}'", f"desired_status = '{wish}'", *columns])


def job(kind, state="queued", generation=2, attended=0, interrupted=0):
    lease = "'gone', 1" if state == "running" or attended else "NULL, NULL"
    return ("INSERT INTO @jobs (pipeline_id, kind, state, generation, attended, interrupted, owner,"
            f" lease_until, heavy, run_at, created_at) VALUES ('live', '{kind}', '{state}',"
            f" {generation}, {attended}, {interrupted}, {lease}, 0, 1, 1)")


STOPPED_SYNC = job("sync", "running", generation=1, interrupted=1)


@pytest.fixture(params=["sqlite", "postgres"])
def upgrade(request, stripe, programs, new_daemon, cleanup):
    """Starts this build on the release's store, after those changes to it. Returns the site."""
    scene.fill(stripe, seconds_later=3600)
    scene.rename_a_customer(stripe, event=None)
    database = request.getfixturevalue("store") if request.param == "postgres" else None
    site = cleanup.enter_context(closing(scene.Site(programs, new_daemon, database)))
    credential = seal("credentials/live", {"id": "live", "type": "stripe", "stripe": {
        "api_key": scene.API_KEY, "base_url": stripe.url}})

    def start(*changes):
        site.restore(RELEASE, f"UPDATE @credentials SET document = '{credential}'", *changes)
        return site

    return start


def has_done(daemon, kind):
    return any((each["kind"], each["state"]) == (kind, "done")
               for each in daemon.get("/jobs")["data"])


@pytest.mark.parametrize("changes", [
    pytest.param([pipeline("setup"), STOPPED_SYNC, job("setup")], id="edited"),
    pytest.param([pipeline("backfill"), job("sync", "running"), job("sync", attended=1)],
                 id="loading"),
    pytest.param([pipeline("error", REFUSED), job("setup")], id="setup_failed"),
    pytest.param([pipeline("error", REFUSED), job("sync"), job("setup", "running", attended=1)],
                 id="sync_failed"),
])
def test_an_active_pipeline_becomes_ready(upgrade, stripe, changes):
    site = upgrade(*changes)
    eventually(lambda: site.daemon.get("/pipelines/live")["status"] == "ready")
    site.copy.becomes_exact(stripe.account, *scene.TABLES)


def test_a_pause_takes_effect(upgrade):
    site = upgrade(pipeline("backfill", "observed_generation = 1", wish="paused"), STOPPED_SYNC)
    site.daemon.reaches("live", "paused")
    assert site.daemon.get("/pipelines/live")["observed_generation"] == 2


def test_an_owed_resync_is_made(upgrade):
    daemon = upgrade(pipeline("backfill", "owes_resync = 1"), job("sync")).daemon
    eventually(lambda: has_done(daemon, "resync"))


@pytest.fixture
def left_destination(stripe, programs):
    """The column for a destination that the pipeline was moved from, and has yet to release."""
    former = pipeline_config(stripe, Sqlite(programs.folder / "former.db"), scene.TABLES,
                             api_key=scene.API_KEY, account_id=stripe.account.id)
    return f"""former_document = '{seal("former/live", {**former, "id": "live"})}'"""


def test_a_move_is_finished(upgrade, left_destination):
    daemon = upgrade(pipeline("setup", left_destination), job("setup")).daemon
    daemon.reaches("live", "ready")
    assert has_done(daemon, "release_destination")


def test_a_deletion_is_finished(upgrade, left_destination):
    site = upgrade(pipeline("teardown", left_destination, "drop_data = 1", wish="deleted"),
                   job("teardown"))
    eventually(lambda: site.daemon.api("GET", "/pipelines/live").status == 404)
    assert site.copy.count("customer") == 0


def test_a_move_whose_record_is_damaged_is_an_error(upgrade):
    daemon = upgrade(pipeline("setup", "former_document = '1:AAAA'"), job("setup")).daemon
    daemon.reaches("live", "error")
    assert daemon.get("/pipelines/live")["last_error"]["code"] == "undecryptable"
