"""The two promises: a release's names keep working, and what it stored opens in this build."""

import json
from contextlib import closing

import pytest

from harness import eventually
from released import RELEASES, features, scene, surface


def releases_with(name):
    found = sorted(path.parent for path in RELEASES.glob(f"*/{name}"))
    return pytest.mark.parametrize("release", found, ids=lambda path: path.name)


every_release = releases_with("surface.txt")


def assert_resumed(stripe):
    """A load that began again would ask for the newest page."""
    pages = stripe.pages_of("/v1/customers")
    assert pages and all("starting_after" in page.query for page in pages), pages


def test_nothing_public_is_gone(stripe, programs, daemon):
    scene.fill(stripe)
    current = surface.survey(programs, daemon, scene.customers_pipeline(daemon, stripe))
    for path in sorted(RELEASES.glob("*/surface.txt")):
        released = surface.from_text(path.read_text())
        gone = surface.lost(released, current)
        assert not gone, "\n".join([f"users of {path.parent.name} rely on these:", *gone])

    del current["route GET /health"]
    current["table charge"].remove("amount:bigint")
    assert surface.lost(released, current) == ["route GET /health", "table charge: amount:bigint"]


@pytest.mark.parametrize("change, is_input, is_seen", [
    ({"properties": {"a": {"default": "x z"}, "b": {}}}, True, True),
    ({"required": ["a", "b"]}, True, True),
    ({"required": ["a", "b"]}, False, False),
    ({"required": []}, False, True)])
def test_the_surface_pins_defaults_and_required_keys(change, is_input, is_seen):
    def survey(schema):
        items = set(surface.keys_of(schema, is_input=is_input))
        return surface.from_text(surface.to_text({"shape": items}))

    schema = {"properties": {"a": {"default": "x y"}, "b": {}}, "required": ["a"]}
    assert bool(surface.lost(survey(schema), survey({**schema, **change}))) == is_seen


@every_release
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_its_store_opens_and_the_load_is_finished(release, kind, stripe, programs, new_daemon,
                                                  request):
    scene.fill(stripe, seconds_later=3600)
    scene.rename_a_customer(stripe, event=None)
    stripe.account.delete("customer", "cus_001")
    database = request.getfixturevalue("store") if kind == "postgres" else None
    with closing(scene.Site(programs, new_daemon, database)) as site:
        site.restore(release)
        daemon = site.daemon
        pipeline, status = daemon.get("/pipelines/live"), daemon.get("/pipelines/live/status")
        assert (pipeline["status"], pipeline["labels"]) == ("paused", scene.LABELS)
        assert pipeline["sync_state"]["source"]["streams"]["customer"]
        assert (status["inbox_depth"], status["streams"]["customer"]["record_count"]) == (1, 200)
        history = daemon.get("/pipelines/live/history")["data"]
        assert [each["to"] for each in history] == ["paused", "backfill", "setup"]

        daemon.api("PATCH", "/credentials/live", {"stripe": {"base_url": stripe.url}}, expect=200)
        daemon.ctl("pipeline", "start", "live")
        daemon.reaches("live", "ready")
        site.copy.becomes_exact(stripe.account, *scene.TABLES)
        eventually(lambda: daemon.get("/pipelines/live/status")["inbox_depth"] == 0)
        assert site.copy.value("SELECT sum(amount) FROM @line_item") == scene.LINES
        assert_resumed(stripe)


@releases_with("features")
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_all_that_it_had_under_way_goes_on(release, kind, stripe, programs, new_daemon, receiver,
                                           request):
    scene.fill(stripe, seconds_later=3600)
    shop = features.fill_as_left(stripe)
    database = request.getfixturevalue("store") if kind == "postgres" else None
    tokens = (release / "features/tokens").read_text()
    with closing(features.Site(programs, new_daemon, database, receiver, tokens)) as site:
        site.restore(release / "features")
        daemon, copy = site.daemon, site.copy
        eventually(lambda: "failing" in receiver.told("live"), "the waiting notification")
        seen = site.remote.api("GET", "/pipelines", token=features.TEAM_TOKEN, expect=200).json
        assert [each["id"] for each in seen["data"]] == ["live"]
        site.remote.api("GET", "/pipelines/live", token=features.OTHER_TOKEN, expect=404)
        assert site.status()["owed"]
        assert [each["last_run"]["state"] for each in site.status()["schedules"]] == [
            "done", "done", "failed"]

        # Only the owed fetch can bring its change, and only the account's own cursor the shop's.
        shop.update("customer", "cus_shop_1", {"name": "Later"})
        stripe.account.update("customer", features.ERASED, {"name": "Erased before"})
        daemon.api("PATCH", "/credentials/live", {"stripe": {"base_url": stripe.url}}, expect=200)
        daemon.ctl("pipeline", "start", "live")
        eventually(lambda: copy.row("customer", features.OWED)["name"] == "Owed", "the owed fetch")
        copy.becomes_exact(shop, "customer")
        daemon.reaches("live", "ready")
        eventually(lambda: stripe.endpoints.all, "the owed webhook endpoint")
        eventually(lambda: daemon.api("GET", "/pipelines/leaving").status == 404, "the teardown")
        eventually(lambda: not site.status()["owed"])
        assert not copy.row("customer", features.ERASED).get("name")
        assert all("created[gte]" in page.query for page in stripe.pages_of("/v1/customers"))
        assert site.versions_of(features.OWED) == ["Zoë 3", "Owed"]
        assert site.versions_of("cus_000") == ["Zoë 0", "Renamed"]
        assert copy.value("SELECT count(*) FROM @v_customer") == copy.count("customer")

        assert site.run_schedule(features.EXPORT)["state"] == "done"
        site.lake.assert_equals(copy, "customer")
        assert len(site.lake.lines("customer")) < 2 * scene.CUSTOMERS, "it wrote a new snapshot"


@every_release
def test_its_spreadsheet_is_finished(release, stripe, programs, sheets):
    scene.fill(stripe, seconds_later=3600)
    scene.restore_spreadsheet(sheets, release)
    scene.sync_to_sheets(programs, stripe, sheets)
    sheets.assert_exact(stripe.account, *scene.TABLES)
    assert_resumed(stripe)


@every_release
def test_a_state_that_its_caller_kept_is_resumed(release, stripe, daemon):
    scene.fill(stripe, seconds_later=3600)
    kept = json.loads((release / "caller.json").read_text())
    rest, _ = scene.read_customers(daemon, stripe, state=kept["state"])
    assert sorted(kept["read"] + rest) == sorted(stripe.account.ids("customer"))
