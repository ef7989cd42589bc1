"""The two promises: a release's names keep working, and what it stored opens in this build."""

import json
from contextlib import closing

import pytest

from harness import eventually
from released import RELEASES, scene, surface

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()),
                                     ids=lambda path: path.name)


def assert_resumed(stripe):
    """A load that began again would ask for the newest page."""
    pages = stripe.pages_of("/v1/customers")
    assert pages and all("starting_after" in page.query for page in pages), pages


def test_nothing_public_is_gone(release, stripe, programs, daemon):
    scene.fill(stripe)
    released = surface.from_text((release / "surface.txt").read_text())
    current = surface.survey(programs, daemon, scene.customers_pipeline(daemon, stripe))
    gone = surface.lost(released, current)
    assert not gone, "\n".join([f"users of {release.name} rely on these:", *gone])

    del current["route GET /health"]
    current["table charge"].remove("amount:bigint")
    assert surface.lost(released, current) == ["route GET /health", "table charge: amount:bigint"]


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


def test_its_spreadsheet_is_finished(release, stripe, programs, sheets):
    scene.fill(stripe, seconds_later=3600)
    scene.restore_spreadsheet(sheets, release)
    scene.sync_to_sheets(programs, stripe, sheets)
    sheets.assert_exact(stripe.account, *scene.TABLES)
    assert_resumed(stripe)


def test_a_state_that_its_caller_kept_is_resumed(release, stripe, daemon):
    scene.fill(stripe, seconds_later=3600)
    kept = json.loads((release / "caller.json").read_text())
    rest, _ = scene.read_customers(daemon, stripe, state=kept["state"])
    assert sorted(kept["read"] + rest) == sorted(stripe.account.ids("customer"))
