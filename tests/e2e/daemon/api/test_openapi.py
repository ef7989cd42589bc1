"""/openapi.json describes the answers that the daemon really gives, on every route."""

import json

import pytest
from jsonschema import Draft202012Validator, ValidationError

from harness import eventually
from harness.webhooks import SECRET, signed


class Witness:
    """Calls routes, and holds each request and answer against the description."""

    def __init__(self, daemon):
        self.daemon, self.document = daemon, daemon.get("/openapi.json")
        self.unseen = {(method, path) for path, methods in self.document["paths"].items()
                       for method in methods}

    def validate(self, schema, value):
        Draft202012Validator({**schema, "components": self.document["components"]}).validate(value)

    def __call__(self, method, path, name="", query="", body=None, headers=None, expect=200):
        operation = self.document["paths"][path][method]
        answer = self.daemon.api(method.upper(), f"{path.format(id=name)}?{query}", body, headers,
                                 expect)
        if "requestBody" in operation:
            self.validate(operation["requestBody"]["content"]["application/json"]["schema"], body)
        named = {each["name"] for each in operation["parameters"]}
        assert {pair.split("=")[0] for pair in query.split("&") if pair} <= named
        kind = answer.headers["Content-Type"]
        described = operation["responses"][str(expect) if expect < 400 else "default"]
        values = answer.messages if "json" in kind else [answer.text]
        for value in values:
            self.validate(described["content"][kind]["schema"], value)
        if expect < 400:
            self.unseen.discard((method, path))
        return values[-1]


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgres"])
def test_every_route_answers_as_described(stripe, account, new_daemon, pipeline, sqlite, shared,
                                          request):
    daemon = new_daemon("syncd", *(request.getfixturevalue("store").flags() if shared else ()))
    call = Witness(daemon.start())
    for schema in call.document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    event = account.update("customer", account.add("customer"), {"name": "new"})
    config = pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_interval=3600)
    keys = {"type": "stripe", "stripe": {"api_key": "sk_test_a"}}

    call("post", "/credentials", body={"id": "live", **keys}, expect=201)
    call("put", "/credentials/{id}", "spare", body=keys, expect=201)
    call("patch", "/credentials/{id}", "live", body={"stripe": {"rate_limit": 5}})
    call("delete", "/credentials/{id}", "spare")
    call("post", "/pipelines", body={"id": "live", **config}, expect=201)
    call("post", "/pipelines", body={"id": "live", **config}, expect=409)
    daemon.reaches("live", "ready")
    call("put", "/pipelines/{id}", "live", "dry_run=true", {**config, "labels": {"a": "b"}})
    for step in "check", "setup", "sync", "sync_batch", "simulate_webhook_sync", "verify":
        call("post", f"/pipelines/{{id}}/{step}", "live")
    for step in "check", "discover":
        call("post", f"/pipelines/{{id}}/draft/{step}", "live", body=config)
    own = {"pipeline": pipeline(sqlite, ["coupon"])}
    for step in "check", "setup", "read", "sync", "sync_batch", "teardown":
        call("post", f"/pipeline_{step}", body=own)
    call("post", "/pipeline_write", body={**own, "stdin": []})
    call("post", "/pipeline_handle_events", body={**own, "events": [event]})
    call("post", "/source_discover", body={"source": config["source"]})
    call("get", "/meta/sources/{id}", "stripe")
    call("get", "/meta/destinations/{id}", "sqlite")
    body = json.dumps(event).encode()
    call("post", "/webhooks/{id}", "live", body=body, headers=signed(body))
    customer = event["data"]["object"]["id"]
    call("post", "/pipelines/{id}/refresh", "live", "timeout=60",
         {"objects": [{"stream": "customer", "id": customer}], "references": True})
    call("post", "/pipelines/{id}/erase", "live", body={"customer": customer})

    stripe.fail("500", times=10**6, path="/v1/customers")  # so that the job stays open
    job = call("post", "/pipelines/{id}/resync", "live", "wait=false", expect=202)
    call("post", "/jobs/{id}/retry", job["id"])
    call("post", "/jobs/{id}/cancel", job["id"])
    stripe.revoke_key()
    call("put", "/pipelines/{id}", "live", "skip_check=true", {**config, "labels": {"a": "c"}})
    daemon.reaches("live", "error")
    assert call("get", "/pipelines", query="label=a&label=a=c&label=a!=b")["data"]
    for method, path in sorted(call.unseen):
        if method == "get":
            call(method, path, job["id"] if path.startswith("/jobs") else "live")
    call("patch", "/pipelines/{id}", "live", body={"desired_status": "paused"})
    eventually(lambda: call("get", "/pipelines/{id}", "live")["status"] == "paused")
    call("post", "/pipelines/{id}/teardown", "live")
    shown = call("get", "/pipelines/{id}", "live")
    call("delete", "/pipelines/{id}", "live", "dry_run=true")
    call("delete", "/pipelines/{id}", "live", "force=true")
    assert not call.unseen

    with pytest.raises(ValidationError):
        call.validate({"$ref": "#/components/schemas/Pipeline"}, {**shown, "undescribed": 1})
    with pytest.raises(ValidationError):
        call.validate({"$ref": "#/components/schemas/PipelineInput"},
                      {**config, "streams": [{"name": "customer", "fields": "email"}]})
