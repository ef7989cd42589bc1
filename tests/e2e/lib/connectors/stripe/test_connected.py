"""One pipeline follows a platform and its connected accounts."""

from fakes.stripe import DAY, DEFAULT_STREAMS, seed_business
from harness import eventually
from harness.marks import on_sqlite


def connect(stripe, count, customers=3):
    accounts = [stripe.connect(f"acct_{len(stripe.connected)}Shop") for _ in range(count)]
    for each in accounts:
        each.seed("customer", customers)
    return accounts


def lists_of(stripe, path):
    return sorted(str(each.acting_as) for each in stripe.requests_to(path))


def test_all_accounts_are_loaded_and_followed(stripe, account, sync, destination):
    shops = connect(stripe, 20)
    for each in (account, *shops):
        each.add("coupon", {"id": "WELCOME", "name": each.id})
    streams = ["customer", "coupon"]
    run = sync(streams, connected_accounts="all")
    assert run.eof["run_progress"]["source"]["accounts"] == {
        "connected": 20, "loaded": 20, "revoked": 0}

    shops[0].delete("coupon", "WELCOME")
    shops[1].update("coupon", "WELCOME", {"name": "Renamed"})
    shops += connect(stripe, 1)
    stripe.requests.clear()
    sync(streams, connected_accounts="all")
    for each in (account, *shops):
        destination.assert_exact(each, *streams)
    assert lists_of(stripe, "/v1/customers") == [shops[-1].id]


@on_sqlite
def test_default_streams_with_products_switched_off(stripe, sync, destination):
    [shop] = connect(stripe, 1)
    seed_business(shop, customers=20)
    stripe.switched_off = {"treasury"}
    sync(None, connected_accounts="all")
    shop.create("balance_transaction", event=None)
    shop.create("terminal_location", event=None)
    sync(None, connected_accounts="all")
    destination.assert_exact(shop, *(name for name in DEFAULT_STREAMS if "treasury" not in name))
    [(size,)] = destination.query("SELECT length(state) FROM _checkpoints WHERE key = ?",
                                  f"@{shop.id}")
    assert size < 2000


@on_sqlite
def test_an_organizations_key_reaches_them_through_the_platform(stripe, account, sync, destination):
    [shop] = connect(stripe, 1)
    account.seed("customer", 2)
    sync(["customer"], api_key=stripe.add_key("sk_org_live_a"), account_id=account.id,
         connected_accounts="all")
    for each in (account, shop):
        destination.assert_exact(each, "customer")


@on_sqlite
def test_only_the_accounts_that_are_named(stripe, sync, destination):
    followed, other = connect(stripe, 2)
    sync(["customer"], connected_accounts=[followed.id])
    assert destination.query("SELECT DISTINCT _account_id FROM @customer") == [(followed.id,)]
    assert not stripe.requests_to("/v1/accounts")

    followed.delete("customer", followed.ids("customer")[0])
    stripe.clock.skip(600)
    sync(["customer"], connected_accounts=[other.id])
    sync(["customer"], connected_accounts=[followed.id, other.id])
    for each in (followed, other):
        destination.assert_exact(each, "customer")


def test_one_that_revokes_access_keeps_its_rows_and_stops_no_other(stripe, sync, destination):
    leaving, staying = connect(stripe, 2)
    streams = ["customer", "account"]
    sync(streams, connected_accounts="all")
    stripe.disconnect(leaving.id)
    staying.create("customer")
    stripe.clock.skip(8 * DAY)
    run = sync(streams, connected_accounts="all")

    assert f"{leaving.id} is not synced" in run.stdout
    assert run.eof["run_progress"]["source"]["accounts"]["revoked"] == 1
    assert not run.eof["has_more"]
    for each in (leaving, staying):
        destination.assert_exact(each, "customer")
    destination.assert_exact(stripe.account, "account")

    leaving.create("customer")
    stripe.connected[leaving.id] = leaving
    sync(streams, connected_accounts="all")
    destination.assert_exact(leaving, "customer")


@on_sqlite
def test_a_stream_that_is_added_or_dropped_is_loaded_alone(stripe, sync, destination):
    shops = connect(stripe, 2)
    for each in shops:
        each.seed("product", 2)
    sync(["customer"], connected_accounts="all")
    for _ in range(2):
        sync(["customer", "product"], connected_accounts="all")
        for each in shops:
            destination.assert_exact(each, "product")
        destination.query("DROP TABLE @product")
    assert len(stripe.requests_to("/v1/customers")) == 3


@on_sqlite
def test_bounded_runs_add_up(stripe, sync, destination):
    shops = connect(stripe, 3, customers=250)
    for _ in range(60):
        if not sync(["customer"], "--state-limit", "3", connected_accounts="all").eof["has_more"]:
            break
    else:
        raise AssertionError("the runs never catch up")
    for each in shops:
        destination.assert_exact(each, "customer")


def test_the_daemon_picks_up_new_accounts(stripe, daemon, pipeline, postgres):
    [first] = connect(stripe, 1)
    daemon.create("platform", pipeline(postgres, ["customer"], connected_accounts="all",
                                       poll_interval=0.2))
    daemon.reaches("platform", "ready")
    postgres.assert_exact(first, "customer")
    [second] = connect(stripe, 1)
    first.create("customer")
    eventually(lambda: [postgres.assert_exact(each, "customer") for each in (first, second)],
               "exact copies of both")


def test_the_daemon_picks_up_an_account_that_returns(stripe, daemon, pipeline, sqlite):
    def revoked():
        return daemon.get("/pipelines/books/status")["accounts"]["revoked"]

    returning, _ = stripe.connect("acct_returning"), stripe.connect("acct_staying")
    daemon.create("books", pipeline(sqlite, ["customer"], poll_interval=0.2,
                                    connected_accounts="all"))
    daemon.reaches("books", "ready")
    stripe.disconnect(returning.id)
    eventually(lambda: revoked() == 1)
    stripe.clock.skip(3600)  # its next try is refused too, and the one after is an hour away
    stripe.requests.clear()
    eventually(lambda: bool(stripe.requests_to(f"/v1/accounts/{returning.id}")))
    customer = returning.create("customer")
    stripe.reconnect(returning)
    eventually(lambda: sqlite.row("customer", customer) is not None, timeout=20)
