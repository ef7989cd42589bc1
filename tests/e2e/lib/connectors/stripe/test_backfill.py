"""What a first `syncd sync` stores."""

from fakes.stripe import DAY, DEFAULT_STREAMS, STREAMS, seed_business, seed_every_stream
from fakes.stripe.api import RETIRED
from harness.marks import ideal_account, on_postgres, on_sqlite


def statuses(run):
    return {name: each["status"] for name, each in run.eof["run_progress"]["streams"].items()}


@ideal_account
def test_every_stream_loads_exactly(account, sync, destination):
    seed_every_stream(account)
    streams = [name for name in STREAMS if name not in RETIRED]
    run = sync(streams)
    destination.assert_exact(account, *streams)
    assert statuses(run) == dict.fromkeys(streams, "completed")
    assert (run.eof["status"], run.eof["has_more"]) == ("succeeded", False)


@ideal_account
def test_with_no_streams_named_the_default_ones_load(stripe, account, sync, destination):
    seed_every_stream(account)
    sync()
    destination.assert_exact(account, *DEFAULT_STREAMS)
    assert {name for name in destination.tables() if name[0] != "_"} == set(DEFAULT_STREAMS)
    assert all(each.path.endswith("/payment_methods") for each in stripe.requests
               if "cus_" in f"{each.path} {each.query}")


def test_fields_are_typed_columns(account, sync, destination):
    seed_business(account, customers=40)
    large = account.add("charge", {"amount": 2 ** 53 - 1, "status": "never_seen", "novel": [1]})
    odd = account.add("charge", {"amount": "many", "customer": {"id": "cus_1", "name": "Ada"}})
    account.add("subscription", {"id": "sub_1", "application_fee_percent": 12.5})
    sync(["charge", "subscription"])

    destination.assert_exact(account, "charge", "subscription")
    amounts = [row["amount"] for row in account.truth("charge") if row["id"] != odd]
    assert destination.value("SELECT sum(amount) FROM @charge") == sum(amounts)
    assert destination.query("SELECT status, paid, _account_id FROM @charge WHERE id = ?",
                             large) == [("never_seen", True, account.id)]
    assert destination.query("SELECT amount, customer FROM @charge WHERE id = ?",
                             odd) == [(None, "cus_1")]
    assert destination.value(
        "SELECT application_fee_percent FROM @subscription WHERE id = 'sub_1'") == 12.5


@on_sqlite
def test_rows_are_stamped_by_stripes_clock(stripe, account, sync, destination):
    stripe.clock.skip(-400 * DAY)
    customer = account.add("customer")
    before = stripe.clock.now()
    sync(["customer"])
    assert before - 60 <= destination.row("customer", customer)["_updated_at"] < stripe.clock.now()


def test_client_secrets_are_dropped(account, sync, destination):
    account.add("payment_intent", {"client_secret": "pi_1_secret_hidden"})
    run = sync(["payment_intent"])
    [row] = destination.rows("payment_intent")
    assert "client_secret" not in row
    assert "secret_hidden" not in run.stdout + run.stderr


def test_awkward_text_stays_text(account, sync, destination):
    names = ["Zoë 山田 🎉", "'); DROP TABLE customer; --", 'a "quote" \\ and \\u0000', "\t\r\n\\.\n",
             "nul\0inside", "lone \ud800 surrogate", "\u2028\x7f\x1b[31m", "", "x" * 300_000]
    ids = [account.add("customer", {"name": name, "metadata": {name[:40]: name}}) for name in names]
    sync(["customer"])
    destination.assert_exact(account, "customer")
    for object_id, name in list(zip(ids, names))[:4]:
        assert destination.value("SELECT name FROM @customer WHERE id = ?", object_id) == name


@on_sqlite
@ideal_account
def test_rows_that_lists_hide_by_default(account, sync, destination):
    account.seed("subscription", 5)
    account.seed("subscription", 110, {"status": "canceled"})
    account.seed("price", 5)
    account.seed("price", 110, {"active": False})
    account.seed("v2_core_account", 25, {"closed": True})
    account.seed("v2_money_management_financial_account", 25, {"status": "closed"})
    streams = ["subscription", "price", "v2_core_account", "v2_money_management_financial_account"]
    sync(streams)
    destination.assert_exact(account, *streams)
    assert all(row["tiers"] for row in destination.rows("price"))


@on_sqlite
def test_an_inline_price_is_found_through_its_subscription(account, sync, destination):
    inline = account.add("price", {"active": False, "tiers": None}, listed=False)
    account.add("subscription_item", {"price": inline}, parent=account.add("subscription"))
    sync(["price", "subscription", "subscription_item"])
    assert [row["id"] for row in destination.rows("price")] == [inline]


def test_long_child_lists_are_paged_and_short_ones_cost_nothing(stripe, account, sync, destination):
    invoices = account.seed("invoice", 120)
    for invoice, lines in zip(invoices, [0, 1, 10, 11, 250]):
        account.seed("line_item", lines, parent=invoice)
    account.seed("subscription_item", 17, parent=account.add("subscription"))
    account.seed("active_entitlement", 101, parent=account.add("customer"))
    streams = ["invoice", "line_item", "subscription", "subscription_item", "active_entitlement"]
    sync(streams)
    destination.assert_exact(account, *streams)
    paged = {each.path.split("/")[3] for each in stripe.requests if each.path.endswith("/lines")}
    assert paged == set(invoices[3:5])


@on_sqlite
def test_a_child_loads_without_its_parents_table(account, sync, destination):
    for invoice in account.seed("invoice", 110):
        account.add("line_item", parent=invoice)
    sync(["line_item"])
    destination.assert_exact(account, "line_item")
    assert "invoice" not in destination.tables()


def test_a_stream_added_later_is_loaded_alone(stripe, account, sync, destination):
    seed_business(account, customers=30)
    sync(["customer", "invoice"])
    stripe.requests.clear()
    sync(["customer", "invoice", "charge", "line_item"])
    destination.assert_exact(account, "customer", "invoice", "charge", "line_item")
    assert not stripe.requests_to("/v1/customers")


def test_a_table_dropped_by_hand_is_loaded_again(account, sync, destination):
    account.seed("customer", 120)
    sync(["customer"])
    destination.query("DROP TABLE @customer")
    sync(["customer"])
    destination.assert_exact(account, "customer")


def test_two_accounts_share_tables(stripe, account, sync, destination):
    other = stripe.new_account("acct_1Other")
    for each in (account, other):
        each.add("coupon", {"id": "WELCOME"})
    sync(["coupon"])
    config = sync.config(["coupon"], api_key=stripe.add_key("sk_test_other", account=other))
    sync.start_with({"id": "other", **config}).wait(expect=0)
    assert destination.count("coupon") == 2
    destination.assert_exact(account, "coupon")
    destination.assert_exact(other, "coupon")


@on_postgres
def test_a_schema_name_that_needs_quotes(account, sync, destination):
    destination.schema += '-Billing "EU"'
    account.seed("customer", 3)
    sync(["customer"])
    destination.assert_exact(account, "customer")
