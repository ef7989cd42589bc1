"""Tokens with a label selector see and touch only the pipelines that match it."""

import re
import signal

import pytest

from fakes.stripe import API_KEY
from harness import ROOT, Sqlite, eventually
from harness.remote import Remote

OURS, ALL_BUT_B, READER, APP = (f"{name}-0123456789abcdef"
                                for name in ("ours", "but", "reader", "app"))
TOKENS = (f"a admin {OURS} team=a  # ours\n"
          f"not-b admin {ALL_BUT_B} team!=b\n"
          f"app refresh {APP} team=a\n"
          f"reader read {READER} team, team!=b\n")
KEYS = {"type": "stripe", "stripe": {"api_key": API_KEY}}
# Each of team b's names has this in it, so that an answer can be searched for them all.
THEIRS = "theirs"


class Tenants:
    """Teams a and b have a credential and a running pipeline each."""

    def __init__(self, daemon, remote, pipeline, folder):
        self.daemon, self.remote, self._pipeline, self._folder = daemon, remote, pipeline, folder
        for name, team in ("ours", "a"), (THEIRS, "b"):
            daemon.api("PUT", f"/credentials/{name}", {**KEYS, "labels": {"team": team}},
                       expect=201)
            daemon.create(name, self.document(name, team, name))

    def document(self, name, team, credential="ours"):
        return {**self._pipeline(Sqlite(self._folder / f"{name}.db"), ["customer"], api_key=None,
                                 credential_id=credential, poll_interval=3600),
                "labels": {"team": team, name: "1"}}

    def api(self, method, path, body=None, expect=200, token=OURS):
        return self.remote.api(method, path, body, token=token, expect=expect)

    def refusal(self, method, path, body=None, token=OURS):
        answer = self.api(method, path, body, None, token)
        return answer.status, answer.json["error"]["code"]


@pytest.fixture(params=["sqlite", "postgres"])
def tenants(request, new_daemon, programs, pipeline, stripe):
    remote = Remote(programs)
    programs.file("tokens", TOKENS)
    store = request.getfixturevalue("store").flags() if request.param == "postgres" else ()
    copies = programs.folder / "copies"
    copies.mkdir()
    daemon = new_daemon("syncd", *remote.flags, *store, "--allow", f"{stripe.url},{copies}")
    return Tenants(daemon.start(), remote, pipeline, copies)


def test_every_route_keeps_to_the_scope(tenants, stripe):
    daemon = tenants.daemon
    daemon.reaches(THEIRS, "ready")
    stripe.revoke_key()
    daemon.api("POST", f"/pipelines/{THEIRS}/verify?wait=false", expect=202)
    daemon.reaches(THEIRS, "error")
    before = daemon.get(f"/pipelines/{THEIRS}")["generation"]
    job = daemon.get(f"/jobs?pipeline={THEIRS}")["data"][0]["id"]
    borrowing = tenants.document("new", "a", THEIRS)
    bodies = {"/pipelines": [borrowing, tenants.document("new", "b")],
              "/credentials": [{"id": "new", **KEYS},
                               {"id": "new", **KEYS, "labels": {"team": "b"}}],
              "/source_discover": [{"source": borrowing["source"]}]}
    by_scoping = {}
    for path, methods in daemon.get("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            by_scoping.setdefault(operation.get("x-scope"), []).append(
                (method.upper(), path, operation))

    def paths(scoping):
        return {path for _, path, _ in by_scoping.pop(scoping)}

    def body_for(path, operation, document):
        extra = {"/pipeline_write": {"stdin": []}, "/pipeline_handle_events": {"events": []}}
        if path.startswith("/pipeline_"):
            return {"pipeline": document, **extra.get(path, {})}
        return document if "requestBody" in operation else None

    for token in OURS, ALL_BUT_B:
        for scoping, name, absent in (("pipeline", THEIRS, "absent"), ("job", job, 987654),
                                      ("credential", THEIRS, "absent")):
            for method, path, operation in by_scoping[scoping]:
                body = body_for(path, operation, {"labels": {"team": "a"}})
                if method == "PUT":
                    assert tenants.refusal(method, path.format(id=name), body, token) == (
                        409, "already_exists")
                    continue
                hidden, missing = (tenants.api(method, path.format(id=each), body, 404, token).text
                                   for each in (name, absent))
                assert hidden.replace(str(name), str(absent)) == missing, (method, path)
        for method, path, operation in by_scoping["body"]:
            for body in bodies.get(path) or [body_for(path, operation, document)
                                             for document in bodies["/pipelines"]]:
                error = tenants.api(method, path, body, None, token).json["error"]
                assert (error["code"] == "out_of_scope"
                        or f'there is no credential "{THEIRS}"' in error["message"]), (path, error)
        for method, path, _ in by_scoping["filtered"]:
            assert THEIRS in daemon.api(method, path, expect=200).text, path
            assert THEIRS not in tenants.api(method, path, token=token).text, path
        for method, path, _ in by_scoping["refused"]:
            assert tenants.refusal(method, path.format(id="ours"), token=token)[0] == 403

    # A route that is added to either of these needs a reason.
    assert paths(None) == {"/health"}
    assert {path for path in paths("needless") if not path.startswith("/meta/")} == {
        "/ready", "/caller", "/openapi.json"}
    assert set(by_scoping) == {"pipeline", "job", "credential", "body", "filtered", "refused"}
    assert daemon.get(f"/pipelines/{THEIRS}")["generation"] == before
    assert len(daemon.get("/pipelines")["data"]) == len(daemon.get("/credentials")["data"]) == 2


def test_a_refresh_token_keeps_to_its_routes_and_its_scope(tenants, account):
    tenants.daemon.reaches("ours", "ready")
    body = {"objects": [{"stream": "customer", "id": account.add("customer")}]}
    for path, methods in tenants.daemon.get("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            sent = body if method == "post" else None
            ours, theirs = ((method.upper(), path.format(id=name), sent)
                            for name in ("ours", THEIRS))
            if "x-also-role" in operation:
                tenants.api(*ours, token=APP)
                assert tenants.refusal(*theirs, APP) == (404, "not_found")
            elif path != "/health":
                assert tenants.refusal(*ours, APP) == (403, "forbidden"), (method, path)


def test_only_the_handler_reaches_the_store_for_a_token():
    direct = {path.name for path in (ROOT / "daemon/api").glob("*.c")
              if re.search(r"\bstore_submit", path.read_text())}
    # The webhooks' route refuses such tokens, /ready reads no pipeline, and a refresh only waits
    # there for what the handler has admitted.
    assert direct <= {"handler.c", "webhook_routes.c", "status_routes.c", "refresh_routes.c"}


def test_totals_count_only_the_scope(tenants):
    for name in "ours", THEIRS:
        tenants.daemon.reaches(name, "ready")
    tenants.daemon.create("more", {**tenants.document("more", "b"), "desired_status": "paused"})
    for token in OURS, ALL_BUT_B, READER:
        status = tenants.api("GET", "/status", token=token).json
        assert (status["pipelines"]["total"], status["pipelines"]["paused"]) == (1, 0)
        assert status["jobs"]["queued"] + status["jobs"]["running"] == 1
        assert set(status) <= {"version", "started_at", "store", "pipelines", "jobs", "problems",
                               "failing", "stale", "warned", "drifted", "troubles", "owing"}
        counted = tenants.api("GET", "/pipelines?total=true&starting_after=a", token=token).json
        assert counted["total"] == 1
        metrics = tenants.api("GET", "/metrics", token=token).text
        assert 'syncd_pipelines{status="ready"} 1\n' in metrics and '{pipeline="ours"}' in metrics
        assert all(name.startswith(("pipeline", "jobs_"))
                   for name in re.findall(r"^syncd_(\w+)", metrics, re.M))
        labels = tenants.api("GET", "/labels", token=token).json["data"]
        assert {(each["name"], each["count"]) for each in labels} == {("team", 1), ("ours", 1)}
        credentials = tenants.api("GET", "/credentials", token=token).json["data"]
        assert [(each["id"], each["used_by"]) for each in credentials] == [("ours", 1)]
    assert tenants.api("GET", "/pipelines?label=team=b").json["data"] == []
    assert tenants.api("GET", f"/jobs?pipeline={THEIRS}").json["data"] == []
    assert tenants.api("GET", "/caller", token=READER).json["scope"] == "team,team!=b"


def test_a_tenant_runs_its_own_pipelines_and_cannot_label_them_away(tenants):
    api, new = tenants.api, tenants.document("new", "a", "own")
    api("POST", "/credentials", {"id": "own", **KEYS, "labels": {"team": "a"}}, 201)
    api("PUT", "/pipelines/new", new, 201)
    tenants.daemon.reaches("new", "ready")
    for step in "check", "sync", "verify":
        assert api("POST", f"/pipelines/new/{step}").messages[-1]["eof"]["status"] == "succeeded"
    api("GET", f"/jobs/{api('GET', '/jobs').json['data'][0]['id']}")
    assert api("POST", "/pipeline_check", {"pipeline": tenants.document("own", "a")}
               ).messages[-1]["eof"]["status"] == "succeeded"
    api("PATCH", "/pipelines/new", {"labels": {"team": "a", "tier": "gold"}})
    for labels in {"team": "b"}, {"tier": "gold"}, None:
        for path in "/pipelines/new", "/credentials/own":
            assert tenants.refusal("PATCH", path, {"labels": labels}) == (403, "out_of_scope")
    api("PATCH", "/credentials/own", {"stripe": {"poll_events": True}})
    api("DELETE", "/pipelines/new")
    eventually(lambda: api("GET", "/pipelines/new", expect=404))
    api("DELETE", "/credentials/own")


def test_a_credential_of_others_can_be_kept_and_not_turned_elsewhere(tenants):
    daemon, lent = tenants.daemon, tenants.document("lent", "a", "shared")
    daemon.api("PUT", "/credentials/shared", KEYS, expect=201)
    daemon.create("lent", lent)
    daemon.reaches("lent", "ready")
    for token in OURS, ALL_BUT_B:
        tenants.api("GET", "/credentials/shared", expect=404, token=token)
        tenants.api("PUT", "/pipelines/lent", {**lent, "streams": [{"name": "coupon"}]},
                    token=token)
        turned = {**lent, "source": {"type": "stripe", "stripe": {
            **lent["source"]["stripe"], "connected_accounts": "all"}}}
        for method, path in ("PUT", "/pipelines/lent"), ("POST", "/pipelines/lent/draft/check"):
            assert tenants.refusal(method, path, turned, token) == (403, "out_of_scope")
        # A guess at the key must not be told apart from a wrong one, nor from no credential.
        answers = set()
        for name, guess in ("shared", API_KEY), ("shared", "sk_test_wrong"), ("absent", API_KEY):
            guessed = tenants.document("ours", "a", name)
            guessed["source"]["stripe"]["api_key"] = guess
            answers.add(tenants.api("PUT", "/pipelines/ours", guessed, 400, token).text.replace(
                name, ""))
        assert len(answers) == 1

    generation = daemon.get("/pipelines/lent")["generation"]
    daemon.api("PATCH", "/credentials/shared", {"labels": {"team": "a"}}, expect=200)
    assert daemon.get("/pipelines/lent")["generation"] == generation
    daemon.create("more", {**tenants.document("more", "b", "shared"), "desired_status": "paused"})
    tenants.api("PUT", "/credentials/shared", {**KEYS, "labels": {"team": "a"}})
    for method, body in ("PATCH", {"stripe": {"poll_events": True}}), ("DELETE", None):
        assert tenants.refusal(method, "/credentials/shared", body) == (403, "out_of_scope")


def test_a_secret_in_the_document_can_be_kept_and_not_turned_elsewhere(tenants, postgres):
    daemon, given = tenants.daemon, tenants.document("given", "a")
    daemon.api("PUT", "/credentials/tuning", {"type": "postgres", "labels": {"team": "a"},
                                              "postgres": {"batch_size": 50}}, expect=201)
    daemon.create("given", {**given, "destination": postgres.config()})
    daemon.create("tuned", {**given, "desired_status": "paused", "destination": {
        "type": "postgres", "postgres": {"url": postgres.url, "credential_id": "tuning"}}})
    daemon.reaches("given", "ready")
    shown = tenants.api("GET", "/pipelines/given").json
    tenants.api("PUT", "/pipelines/given", {**shown, "streams": [{"name": "coupon"}]})

    # The whole URL is no better than its redacted form, since it is not on the allow list.
    for url in shown["destination"]["postgres"]["url"], postgres.url:
        turned = {**given, "desired_status": "paused", "destination": {
            "type": "postgres", "postgres": {"url": url, "schema": THEIRS}}}
        for method, path in ("PUT", ""), ("PATCH", ""), ("POST", "/draft/check"):
            assert tenants.refusal(method, f"/pipelines/given{path}", turned)[0] == 403
    assert tenants.refusal("PATCH", "/credentials/tuning", {"postgres": {"schema": THEIRS}}) == (
        403, "out_of_scope")


def test_a_side_is_changed_only_by_one_who_knows_its_secrets(tenants):
    document = tenants.document("inline", "a")
    config = document["source"]["stripe"]
    del config["credential_id"]
    config["api_key"] = API_KEY
    tenants.daemon.create("inline", document)
    tenants.daemon.reaches("inline", "ready")
    source = tenants.api("GET", "/pipelines/inline").json["source"]
    source["stripe"]["connected_accounts"] = "all"
    assert tenants.refusal("PATCH", "/pipelines/inline", {"source": source}) == (
        403, "out_of_scope")
    config["poll_interval"] = 1800
    tenants.api("PUT", "/pipelines/inline", document)

    # A key that the tenant's own credential lacks is not the tenant's either.
    tenants.api("PUT", "/credentials/pace", {"type": "stripe", "labels": {"team": "a"},
                                             "stripe": {"poll_events": True}}, 201)
    config["credential_id"] = "pace"
    tenants.daemon.api("PUT", "/pipelines/inline", document, expect=200)
    assert tenants.refusal("PATCH", "/credentials/pace", {
        "stripe": {"connected_accounts": "all"}}) == (403, "out_of_scope")


def test_what_outlives_a_pipeline_keeps_its_scope(tenants):
    daemon = tenants.daemon
    for name in "ours", THEIRS:
        daemon.reaches(name, "ready")
        daemon.api("DELETE", f"/pipelines/{name}?force=true", expect=200)
    assert tenants.api("GET", "/pipelines/ours/leftovers").json["data"]
    for route in "leftovers", "history", "logs":
        tenants.api("GET", f"/pipelines/{THEIRS}/{route}", expect=404)
    reused = {"id": THEIRS, **tenants.document("reused", "a"), "desired_status": "paused"}
    assert tenants.refusal("POST", "/pipelines", reused) == (409, "already_exists")
    tenants.api("PUT", "/pipelines/ours", tenants.document("ours", "a"), 201)

    daemon.api("POST", "/pipelines", reused, expect=201)
    history = tenants.api("GET", f"/pipelines/{THEIRS}/history").json["data"]
    assert history and "ready" not in {row["to"] for row in history}
    for route in "leftovers", "history?deleted=true":
        assert tenants.api("GET", f"/pipelines/{THEIRS}/{route}").json["data"] == []


def test_a_selector_that_could_be_misread_is_refused(new_daemon, programs, paused):
    remote = Remote(programs)
    programs.file("tokens", TOKENS)
    daemon = new_daemon("syncd", *remote.flags).start()
    daemon.create("one", {**paused, "labels": {"team": "b"}})
    for selector in ("team!=b env=test", "team!=b#theirs", "team = a", "team=", "team=a,",
                     ",".join("abcdefghi"), "team=b"):
        before = daemon.log.count('"reloaded"')
        programs.file("tokens", f"a admin {OURS} {selector}\n")
        daemon.process.signal(signal.SIGHUP)
        eventually(lambda: daemon.log.count('"reloaded"') > before, "the reload")
        remote.api("GET", "/pipelines/one", token=OURS, expect=200 if selector == "team=b" else 404)
    assert daemon.log.count("line 1: ") == 6
