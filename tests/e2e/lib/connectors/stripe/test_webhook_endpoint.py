"""The endpoint that a pipeline with `webhook_url` keeps at Stripe."""

from threading import Event

import pytest

from fakes.stripe import API_VERSION
from fakes.stripe.webhooks import PATH
from harness import TIMEOUT, eventually, free_port
from harness.marks import ideal_account
from harness.webhooks import post


@pytest.fixture
def url():
    return f"https://127.0.0.1:{free_port()}/webhooks/billing?from=a&b=c"


@pytest.fixture
def config(pipeline, sqlite, url):
    return lambda streams=("customer",), **source: pipeline(sqlite, streams,
                                                            **{"webhook_url": url, **source})


def start(daemon, config, status="ready"):
    daemon.create("billing", config)
    return daemon.reaches("billing", status)


def edit(daemon, config):
    generation = daemon.api("PATCH", "/pipelines/billing", config, expect=200).json["generation"]
    eventually(lambda: daemon.get("/pipelines/billing")["observed_generation"] == generation)
    return daemon.reaches("billing", "ready")["source"]["stripe"]


def delete(daemon):
    daemon.api("DELETE", "/pipelines/billing", expect=200)
    eventually(lambda: daemon.api("GET", "/pipelines/billing").status == 404, "its end")


def test_setup_makes_one_and_teardown_removes_only_that(daemon, stripe, config, url):
    others = [stripe.endpoints.add(url)["id"],
              stripe.endpoints.add(url + "&elsewhere", metadata={
                  "syncd_pipeline": "billing", "syncd_origin": "another"})["id"]]
    source = start(daemon, config(["customer", "invoice"]))["source"]["stripe"]
    endpoint = stripe.endpoints.all[source["webhook_endpoint_id"]]
    assert (endpoint["url"], endpoint["api_version"]) == (url, API_VERSION)
    types = set(endpoint["enabled_events"])
    assert {"customer.updated", "customer.deleted", "invoice.paid"} <= types
    assert not {"*", "invoice.created", "charge.succeeded"} & types
    assert source["webhook_secret"] == "********"
    assert "whsec_" not in str(source) + daemon.log + str(daemon.get("/pipelines/billing/logs"))
    delete(daemon)
    assert list(stripe.endpoints.all) == others


@ideal_account
def test_it_is_never_asked_to_approve_card_payments(daemon, stripe, config):
    start(daemon, config(["issuing_authorization"], poll_events=False))
    [endpoint] = stripe.endpoints.all.values()
    assert [each for each in endpoint["enabled_events"] if "authorization" in each] == [
        "issuing_authorization.created", "issuing_authorization.updated"]


def test_it_gets_the_events_that_imply_a_change_to_its_streams(daemon, stripe, config):
    start(daemon, config(["charge", "subscription_item"]))
    [endpoint] = stripe.endpoints.all.values()
    assert {"charge.dispute.created", "refund.failed", "price.updated"} <= set(
        endpoint["enabled_events"])


def test_it_gets_the_events_of_expanded_objects(daemon, stripe, config):
    start(daemon, config([{"name": "refund", "expand": ["charge.customer"]}]))
    [endpoint] = stripe.endpoints.all.values()
    assert {"charge.updated", "charge.dispute.created", "customer.updated"} <= set(
        endpoint["enabled_events"])


def test_an_upgrade_gives_it_the_event_types_that_it_lacks(daemon, stripe, config, sqlite):
    start(daemon, config(["charge"], poll_interval=1))
    [endpoint] = stripe.endpoints.all.values()
    wanted = endpoint["enabled_events"]
    daemon.kill()
    # Leave what 0.1.0 would have.
    endpoint["enabled_events"] = [each for each in wanted if "dispute" not in each]
    stripe.account.update("webhook_endpoint", endpoint["id"],
                          {"enabled_events": endpoint["enabled_events"]})
    sqlite.query("UPDATE @_checkpoints SET state = json_remove(state, '$.endpoint_check') "
                 "WHERE key = '@global'")
    daemon.start()
    eventually(lambda: stripe.endpoints.all[endpoint["id"]]["enabled_events"] == wanted)
    stripe.requests.clear()
    eventually(lambda: len(stripe.requests_to("/v1/events")) >= 3)
    assert not stripe.requests_to(PATH)


def test_stripe_reaches_the_daemon_through_it(new_daemon, stripe, account, config, sqlite):
    address = f"127.0.0.1:{free_port()}"
    url = f"https://{address}/webhooks/billing"
    shop = stripe.connect("acct_1Shop")
    daemon = new_daemon("syncd", "--webhook-listen", address).start()
    start(daemon, config(webhook_url=url, webhook_secret="whsec_own", connected_accounts="all",
                         poll_interval=3600))
    for each in (account, shop):
        each.create("customer")
        sqlite.becomes_exact(each, "customer")
    eventually(lambda: len(stripe.endpoints.deliveries) == 2)  # a row can precede its answer
    assert [status for *_, status in stripe.endpoints.deliveries] == [200, 200]
    assert stripe.deliver(url, ["whsec_own"], {"id": "evt_1", "type": "of.no.concern"}) == 200


def test_edits_update_replace_and_remove_it(daemon, stripe, config, url):
    first = start(daemon, config())["source"]["stripe"]["webhook_endpoint_id"]
    edit(daemon, config(["charge"], webhook_url=url + "2", webhook_secret="whsec_own"))
    [endpoint] = stripe.endpoints.all.values()
    assert (endpoint["id"], endpoint["url"]) == (first, url + "2")
    assert "customer.updated" not in endpoint["enabled_events"]

    source = edit(daemon, config(api_version="2026-01-28.clover", connected_accounts="all"))
    assert source["webhook_endpoint_id"] == list(stripe.endpoints.all)
    assert [(each["connect"], each["api_version"]) for each in stripe.endpoints.all.values()] == [
        (False, "2026-01-28.clover"), (True, "2026-01-28.clover")]

    assert not edit(daemon, config(webhook_url=None))["webhook_endpoint_id"]
    assert not stripe.endpoints.all


def test_a_crash_before_the_secret_is_stored_leaves_no_orphan(daemon, stripe, config):
    created, killed = Event(), Event()

    def hold(request, response):
        if (request.method, request.path) == ("POST", PATH):
            created.set()
            killed.wait(TIMEOUT)

    stripe.after = hold
    daemon.create("billing", config())
    assert created.wait(TIMEOUT)
    [orphan] = stripe.endpoints.all
    daemon.kill()
    killed.set()
    kept = daemon.start().reaches("billing", "ready")["source"]["stripe"]["webhook_endpoint_id"]
    assert list(stripe.endpoints.all) == [kept] != [orphan]


def test_a_lost_answer_makes_no_second_one(daemon, stripe, config):
    def lose_the_first(request, response):
        if request.method == "POST" and len(stripe.requests_to(PATH)) == 2:
            request.fault = "reset"

    stripe.after = lose_the_first
    start(daemon, config())
    assert [request.method for request in stripe.requests_to(PATH)] == ["GET", "POST", "POST"]
    assert len(stripe.endpoints.all) == 1


def test_the_limit_is_explained_and_nothing_is_left(daemon, stripe, config, url):
    others = [stripe.endpoints.add(url)["id"] for _ in range(15)]
    start(daemon, config(connected_accounts="all", poll_events=False), "error")
    assert "16 webhook endpoints" in daemon.get("/pipelines/billing/status")["last_error"]["hint"]
    assert list(stripe.endpoints.all) == others


def test_a_key_that_may_not_write_is_explained(daemon, stripe, config):
    stripe.endpoints.writable = False
    start(daemon, config())
    assert "Webhook Endpoints: Write" in daemon.get("/pipelines/billing/status")["warning"]["hint"]


@pytest.mark.parametrize("mishap, said", [("gone", "gone already"), ("revoked", "delete it")])
def test_nothing_lasting_blocks_deletion(daemon, stripe, config, mishap, said):
    endpoint = start(daemon, config())["source"]["stripe"]["webhook_endpoint_id"]
    if mishap == "gone":
        stripe.endpoints.remove(endpoint)
    else:
        stripe.revoke_key()
    delete(daemon)
    assert said in daemon.log


def test_a_pipeline_without_the_setting_never_asks(daemon, stripe, config):
    start(daemon, config(webhook_url=None))
    delete(daemon)
    assert not stripe.requests_to(PATH)


ENGINES = {"managed_by": "stripe-sync"}


def test_the_sync_engines_is_reused_if_its_schema_has_the_secret(
        daemon, stripe, account, pipeline, postgres, url):
    old = stripe.endpoints.add("https://old.example.com/hook", metadata=ENGINES)
    postgres.query(f"""CREATE SCHEMA {postgres.schema};
        CREATE TABLE @_managed_webhooks (id text, secret text, account_id text);
        INSERT INTO @_managed_webhooks VALUES (?, ?, ?)""", old["id"], old["secret"], account.id)
    start(daemon, pipeline(postgres, ["customer"], webhook_url=url))
    daemon.ctl("pipeline", "setup", "billing")
    assert list(stripe.endpoints.all) == [old["id"]] and old["url"] == url
    event = account.update("customer", account.add("customer"), {"name": "Ada"})
    assert post(daemon, event, "billing", secret=old["secret"]).status == 200
    assert old["secret"] not in daemon.log


def test_the_sync_engines_is_reused_if_the_pipeline_has_the_secret(daemon, stripe, config, url):
    old = stripe.endpoints.add(url, metadata=ENGINES)
    start(daemon, config(webhook_secret=old["secret"]))
    assert list(stripe.endpoints.all) == [old["id"]]


def test_one_that_cannot_be_reused_is_named(daemon, stripe, config):
    old = stripe.endpoints.add("https://old.example.com/hook", metadata=ENGINES)
    start(daemon, config(webhook_secret="whsec_own"))
    assert len(stripe.endpoints.all) == 2 and old["url"] == "https://old.example.com/hook"
    assert f"two webhook endpoints: syncd's, and {old['id']}" in daemon.log
