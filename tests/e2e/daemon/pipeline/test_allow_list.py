"""What a caller over TCP may not name. Each address here is a server of the test's own."""

import copy
import json
import re
import signal
import socket
from types import SimpleNamespace

import pytest

from fakes.stripe import TEST_KEY, FakeStripe
from harness import ROOT, eventually
from harness.remote import Remote


@pytest.fixture
def site(new_daemon, programs, stripe, cleanup, paused):
    """A daemon that allows `stripe`, hooks under it, one database and one folder."""
    other = cleanup.enter_context(FakeStripe())
    ports = [cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
             for _ in range(2)]
    folder = programs.folder / "copies"
    folder.mkdir()
    paused["destination"]["sqlite"]["path"] = str(folder / "copy.db")
    remote = Remote(programs)
    daemon = new_daemon("syncd", *remote.flags, "--allow", f"{stripe.url}, {other.url}/hooks",
                        "--allow", f"postgres://127.0.0.1:{ports[0]}/app,{folder}/").start()
    yield SimpleNamespace(daemon=daemon, api=remote.api, other=other, ports=ports, folder=folder)
    assert not other.requests


def with_source(config, **keys):
    config = copy.deepcopy(config)
    config["source"]["stripe"] = {
        key: value for key, value in {**config["source"]["stripe"], **keys}.items() if value}
    return config


def test_only_listed_places_can_be_named(site, paused, stripe, programs):
    def status(config):
        return site.api("PUT", "/pipelines/one?dry_run=true", config).status

    def into(kind, key, value):
        return status({**paused, "destination": {"type": kind, kind: {key: str(value)}}})

    other, folder, (port, other_port) = site.other.url, site.folder, site.ports
    paused = with_source(paused, api_key=TEST_KEY)  # a live key's webhook_url must be https
    for url in stripe.url, f"{stripe.url}/", f"{other}/hooks/one", None:
        assert status(with_source(paused, base_url=url)) == 200, url
        assert status(with_source(paused, webhook_url=url)) == 200, url
    for url in (other, f"{other}/hooks2", f"{other}/hooks/../x", f"{other}/hooks/%2e%2e/x",
                stripe.url.replace("http", "https"), f"{stripe.url}@{other[len('http://'):]}"):
        assert status(with_source(paused, base_url=url)) == 403, url
        assert status(with_source(paused, webhook_url=url)) == 403, url

    (folder / "out").symlink_to(programs.folder)
    (folder / "dangling").symlink_to(programs.folder / "absent")
    for path in ("copies/a.db", f"{folder}2", folder / "../a.db", folder / "out/a.db",
                 folder / "dangling", folder / "..", f"file:{folder}/a.db", f" {folder}/a.db"):
        assert into("sqlite", "path", path) == 403, path

    good = f"postgres://me:secret@127.0.0.1:{port}/app"
    for url in good, f"{good}\n", f"{good}?sslmode=require&sslrootcert={folder}/ca.pem":
        assert into("postgres", "url", url) == 200, url
    for url in (f"{good}2", f"{good}?dbname=other", f"{good}?port={other_port}",
                f"{good}?host={folder}", f"{good}?%68ostaddr=127.0.0.1", f"{good}?service=a",
                f"{good}?passfile={programs.folder}/a", f"{good}?sslkey={programs.folder}/a",
                f"postgres://127.0.0.1:{port},127.0.0.1:{other_port}/app",
                f"postgres://:{port}/app", f"host=127.0.0.1 port={other_port} dbname=app"):
        for key in "url", "connection_string":
            assert into("postgres", key, url) == 403, url


def test_a_refusal_says_what_is_wrong_and_what_is_allowed(site, paused, stripe, programs):
    def mistakes(config):
        error = site.api("PUT", "/pipelines/one?dry_run=true", config, expect=403).json["error"]
        return {each["field"]: each["message"].partition(": ")[2] for each in error["mistakes"]}

    def into(kind, key, value):
        return {**paused, "destination": {"type": kind, kind: {key: str(value)}}}

    def about_file(path):
        return mistakes(into("sqlite", "path", path))["destination.sqlite.path"]

    folder, outside = site.folder, programs.folder
    (folder / "out").symlink_to(outside)
    (folder / "dangling").symlink_to(outside / "absent")
    assert about_file("a.db") == f"must be an absolute path. The daemon allows {folder}/"
    assert about_file(folder / "x/y/a.db").startswith("is in a folder that does not exist")
    # Whether a folder outside exists makes no difference.
    assert {about_file(path) for path in (
        outside / "a.db", outside / "absent/a.db", folder / "out/a.db", folder / "out/absent/a.db",
        folder / "dangling/a.db", outside / "absent/../copies/x/a.db",
        outside / "syncd/../copies/x/a.db", outside / "syncd/../copies/a.db")} == {
            f"is not on the daemon's allow list. The daemon allows {folder}/"}

    server = f"127.0.0.1:{site.ports[0]}/app"
    found = mistakes(with_source(into("postgres", "url", f"postgres://me:pw@{server}?service=a"),
                                 base_url="stripe proxy", poll_interval=-1))
    assert len(found) == 3 and "source.stripe.poll_interval" in found
    assert re.fullmatch(f"must be an http or https URL.* allows {stripe.url}, .*/hooks",
                        found["source.stripe.base_url"])
    assert re.fullmatch(f"has the parameter service.* allows postgres://{server}",
                        found["destination.postgres.url"])

    programs.file("tokens", "tenant admin tenant-0123456789abcdef team=a\n")
    site.daemon.process.signal(signal.SIGHUP)
    theirs = {**into("sqlite", "path", outside / "a.db"), "labels": {"team": "a"}}
    answer = eventually(lambda: site.api("PUT", "/pipelines/one", theirs, "tenant-0123456789abcdef",
                                         expect=403))
    assert answer.json["error"]["code"] == "not_allowed" and "copies" not in str(answer.json)


def test_a_stored_key_cannot_be_sent_elsewhere(site, paused, stripe):
    def refused(method, path, body, field):
        error = site.api(method, path, body, expect=403).json["error"]
        assert (error["code"], error["field"]) == ("not_allowed", field)

    def credential(**keys):
        return {"type": "stripe", "stripe": keys}

    other, key = site.other.url, paused["source"]["stripe"]["api_key"]
    shown = site.api("PUT", "/pipelines/inline", paused, expect=201).json
    moved = with_source(shown, base_url=other)
    for method in "PUT", "PATCH":
        refused(method, "/pipelines/inline", moved, "source.stripe.base_url")

    site.api("PUT", "/credentials/live", credential(api_key=key), expect=201)
    borrowing = with_source(paused, api_key=None, credential_id="live", base_url=other)
    refused("POST", "/pipelines", borrowing, "source.stripe.base_url")
    refused("PATCH", "/credentials/live", credential(base_url=other), "stripe.base_url")
    refused("POST", "/credentials", {"id": "new", **credential(base_url=other)}, "stripe.base_url")

    # An address that was given over the socket stays usable, but gets no other key.
    site.daemon.api("PUT", "/credentials/proxy", credential(base_url=other), expect=201)
    refused("PUT", "/pipelines/inline", with_source(shown, base_url=None, credential_id="proxy"),
            "source.stripe.base_url")
    local = site.daemon.api("PUT", "/pipelines/local?skip_check=true",
                            with_source(paused, base_url=other, api_key="sk_test_own")).json
    site.api("PUT", "/pipelines/local?skip_check=true", with_source(local, poll_interval=9),
             expect=200)
    refused("PUT", "/pipelines/local", borrowing, "source.stripe.base_url")
    site.daemon.api("PUT", "/pipelines/local?skip_check=true", borrowing, expect=200)
    refused("PATCH", "/credentials/live", credential(api_key="sk_test_b"), "source.stripe.base_url")

    site.daemon.api("PATCH", "/credentials/proxy", credential(api_key="sk_test_c"), expect=200)
    site.api("PUT", "/pipelines/whole?dry_run=true",
             with_source(paused, api_key=None, base_url=None, credential_id="proxy"), expect=200)


def test_a_stored_password_gets_no_other_authority(site, paused):
    def put(api, status, **keys):
        config = {**paused, "destination": {"type": "postgres", "postgres": keys}}
        return api("PUT", "/pipelines/one?skip_check=true", config, expect=status).json

    ours, theirs = (f"-----BEGIN CERTIFICATE-----\n{name}" for name in ("ours", "theirs"))
    url = f"postgres://me:secret@127.0.0.1:{site.ports[0]}/app"
    shown = put(site.api, 201, url=url, ssl_ca_pem=ours)["destination"]["postgres"]["url"]
    error = put(site.api, 403, url=shown, ssl_ca_pem=theirs)["error"]
    assert error["field"] == "destination.postgres.ssl_ca_pem"
    put(site.api, 403, url=shown)
    put(site.api, 200, url=shown, ssl_ca_pem=ours, batch_size=7)
    put(site.api, 200, url=url.replace("secret", "own"), ssl_ca_pem=theirs)

    site.api("PUT", "/credentials/house", {"type": "postgres", "postgres": {"url": url}},
             expect=201)
    put(site.api, 403, credential_id="house", ssl_ca_pem=theirs)
    change = ("PATCH", "/credentials/house", {"postgres": {"ssl_ca_pem": ours}})
    site.api(*change, expect=403)
    site.daemon.api(*change, expect=200)
    put(site.api, 200, credential_id="house")
    site.api("PATCH", "/credentials/house?skip_check=true",
             {"postgres": {"url": url.replace("secret", "next")}}, expect=200)


def test_a_draft_is_tried_with_the_stored_secrets_only_where_it_could_be_saved(site, paused):
    shown = site.daemon.create("one", paused)
    site.daemon.api("POST", "/credentials", {
        "id": "live", "type": "stripe", "stripe": {"api_key": "sk_test_shared"}}, expect=201)
    unlisted = {"type": "sqlite", "sqlite": {"path": str(site.folder.parent / "unlisted.db")}}
    for draft in (with_source(shown, base_url=site.other.url),
                  with_source(shown, base_url=site.other.url, api_key=None, credential_id="live"),
                  with_source(shown, webhook_url=site.other.url),
                  {**shown, "destination": unlisted}):
        refusal = site.api("PATCH", "/pipelines/one", draft, expect=403).json
        for step in "check", "discover":
            answer = site.api("POST", f"/pipelines/one/draft/{step}", draft, expect=403)
            assert answer.json == refusal

    def statuses(draft):
        messages = site.api("POST", "/pipelines/one/draft/check", draft, expect=200).messages
        return [each["connection_status"]["status"] for each in messages
                if each["type"] == "connection_status"]

    assert statuses(with_source(shown, poll_interval=9)) == ["succeeded", "succeeded"]
    assert statuses(with_source(shown, api_key="sk_test_unknown")) == ["failed", "succeeded"]
    catalog = site.api("POST", "/pipelines/one/draft/discover", shown).messages[0]["catalog"]
    groups = {stream["name"]: stream["metadata"].get("group") for stream in catalog["streams"]}
    assert groups["usage_record_summary"] == groups["invoice"] == "Billing" != groups["charge"]
    assert site.daemon.get("/pipelines/one")["generation"] == shown["generation"]


def test_each_key_that_looks_like_a_place_is_marked():
    specs = list(ROOT.glob("lib/connectors/*/spec.json"))
    assert specs
    for spec in specs:
        config = json.loads(spec.read_text())["config"]
        for key, schema in config["properties"].items():
            if config.get("x-remote") and re.search("ur[li]|path|file|host|command|_spec", key):
                assert "x-place" in schema, f"{key} in {spec}"
