"""Finding pipelines by their account."""

import json

import pytest

from harness import Sqlite


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgres"])
def test_pipelines_are_found_by_account(new_daemon, pipeline, sqlite, shared, request):
    store = request.getfixturevalue("store") if shared else None
    daemon = new_daemon("syncd", *(store.flags() if store else ())).start()

    def found(query):
        return [each["id"] for each in daemon.get(f"/pipelines?{query}")["data"]]

    def create_paused(name, **source):
        config = {**pipeline(sqlite, ["customer"], **source), "desired_status": "paused"}
        daemon.api("PUT", f"/pipelines/{name}?skip_check=true", config, expect=201)

    daemon.create("pinned", pipeline(sqlite, ["customer"]))
    pinned = daemon.reaches("pinned", "ready")["source"]["stripe"]["account_id"]
    daemon.api("PUT", "/credentials/keys",
               {"type": "stripe", "stripe": {"account_id": "acct_Lent"}}, expect=201)
    create_paused("given", account_id="acct_Given")
    create_paused("lent", credential_id="keys")
    create_paused("unknown")
    daemon.api("PATCH", "/credentials/keys?skip_check=true", {"stripe": {"account_id": "acct_New"}},
               expect=200)
    for _ in "as stored now", "as an earlier release stored them":
        assert found(f"account={pinned}") == ["pinned"]
        assert found("account=acct_New") == ["lent"]
        assert found("account=acct_Lent") == found("account=acct_Giv") == []
        assert found("search=ACCT_giv") == ["given"]
        if store:
            store.query("UPDATE syncd.pipelines SET account_id = NULL")
        else:
            Sqlite(daemon.data_dir / "store.db").query("UPDATE pipelines SET account_id = NULL")
    listed = daemon.ctl("pipeline", "list", "--account", "acct_Given", "-o", "json")
    assert [each["id"] for each in json.loads(listed.stdout)["data"]] == ["given"]
