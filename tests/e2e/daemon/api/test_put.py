"""PUT, as a tool that applies files uses it: dry runs, diffs, versions and label filters."""


def credential(key):
    return {"type": "stripe", "stripe": {"api_key": key}}


def test_putting_the_same_again_changes_nothing(daemon, paused, stripe):
    first = daemon.api("PUT", "/pipelines/one", paused, expect=201).json
    assert first["change"]["action"] == "created"
    history = daemon.get("/pipelines/one/history")
    del paused["desired_status"]
    again = daemon.api("PUT", "/pipelines/one", paused, expect=200).json
    assert again == {**first, "change": {"action": "unchanged", "diff": []}}
    assert daemon.get("/pipelines/one/history") == history


def test_a_check_that_meets_a_rate_limit_says_to_try_again(daemon, paused, stripe):
    stripe.refuse("/v1/customers", status=429)
    paused["streams"] = ["customer"]
    error = daemon.api("PUT", "/pipelines/one", paused, expect=400).json["error"]
    assert error["code"] == "stripe_rate_limited"
    assert error["hint"].endswith("lower rate_limit; nothing was saved, so try again")
    daemon.api("GET", "/pipelines/one", expect=404)


def test_a_dry_run_shows_the_difference_and_no_secret(daemon, paused):
    assert daemon.api("PUT", "/pipelines/one?dry_run=true", paused, expect=200)
    daemon.api("GET", "/pipelines/one", expect=404)
    stored = daemon.create("one", paused)
    paused["source"]["stripe"]["api_key"] = "sk_test_that_no_check_would_pass"
    answer = daemon.api("PUT", "/pipelines/one?dry_run=true", {**paused, "labels": {"a": "b"}})
    assert sorted(answer.json["change"]["diff"], key=lambda each: each["path"]) == [
        {"path": "labels.a", "from": None, "to": "b"},
        {"path": "source.stripe.api_key", "from": "********", "to": "********"}]
    assert "sk_test" not in answer.text
    assert daemon.get("/pipelines/one") == stored


def test_a_dry_run_can_assume_credentials(daemon, paused):
    paused["source"]["stripe"] = {"credential_id": "live"}
    path = "/pipelines/one?dry_run=true&assume_credentials=other,live"
    daemon.api("PUT", "/pipelines/one?dry_run=true", paused, expect=400)
    daemon.api("PUT", "/pipelines/one?assume_credentials=live", paused, expect=400)
    daemon.api("PUT", path, paused, expect=200)
    daemon.api("PUT", path, {**paused, "streams": [{"name": "custmer"}]}, expect=400)
    paused["source"]["stripe"]["pol_interval"] = 1
    error = daemon.api("PUT", path, paused, expect=400).json["error"]
    assert error["field"] == "source.stripe.pol_interval"
    assert error["message"] == f'{error["field"]}: unknown key; the nearest is "poll_interval"'
    assert daemon.get("/credentials")["data"] == []


def test_a_credential_is_put_and_has_a_version(daemon):
    def put(key, query="", **options):
        return daemon.api("PUT", f"/credentials/live{query}", credential(key), **options).json

    assert put("sk_test_a", expect=201)["change"]["action"] == "created"
    version = daemon.api("GET", "/credentials/live").headers["ETag"]
    assert put("sk_test_b", "?dry_run=true")["change"]["action"] == "updated"
    assert put("sk_test_a")["change"]["action"] == "unchanged"
    put("sk_test_b", headers={"If-Match": version}, expect=200)
    daemon.api("DELETE", "/credentials/live", headers={"If-Match": version}, expect=412)


def test_a_pipelines_etag_guards_each_change(daemon, paused):
    daemon.create("one", paused)
    guard = {"If-Match": daemon.api("GET", "/pipelines/one").headers["ETag"]}
    daemon.api("PUT", "/pipelines/one", {**paused, "labels": {"a": "b"}}, guard, expect=200)
    for method in "PUT", "PATCH", "DELETE":
        daemon.api(method, "/pipelines/one", None if method == "DELETE" else paused, guard,
                   expect=412)


def test_label_filters(daemon, paused):
    for name, labels in ("one", {"team": "a"}), ("two", {"team": "b"}), ("six", {"teams": "a"}):
        daemon.create(name, {**paused, "labels": labels})
    for query, ids in [("team=a", ["one"]), ("team!=a", ["six", "two"]), ("team", ["one", "two"]),
                       ("team&label=team!=a", ["two"]), ("t%25", [])]:
        assert [each["id"] for each in daemon.get(f"/pipelines?label={query}")["data"]] == ids
