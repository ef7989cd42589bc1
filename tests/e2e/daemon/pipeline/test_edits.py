"""Changing a pipeline while it runs."""

import pytest

from fakes.stripe import API_KEY
from harness import Sqlite, eventually


def edit(daemon, **changes):
    daemon.api("PATCH", "/pipelines/books", changes, expect=200)
    daemon.reaches("books", "ready")


def listed(stripe):
    """The lists that were read since the last call."""
    paths = set(filter(stripe.pages_of, ["/v1/customers", "/v1/products"]))
    stripe.requests.clear()
    return paths


def test_an_edit_of_one_stream_touches_no_other(stripe, account, daemon, pipeline, destination):
    account.seed("customer", 20, {"email": "someone@example.com"})
    product, *_ = account.seed("product", 20)
    daemon.create("books", pipeline(destination, ["customer"], poll_interval=1))
    daemon.reaches("books", "ready")
    listed(stripe)

    edit(daemon, streams=[{"name": "customer"}, {"name": "product"}])
    assert listed(stripe) == {"/v1/products"}
    destination.assert_exact(account, "customer", "product")

    edit(daemon, streams=[{"name": "customer", "exclude_fields": ["email"]}, {"name": "product"}])
    assert listed(stripe) == {"/v1/customers"}
    assert not any("email" in row for row in destination.rows("customer"))

    edit(daemon, streams=[{"name": "customer", "exclude_fields": ["email"]}])
    account.update("product", product, {"name": "unseen"})
    customer = account.create("customer")
    eventually(lambda: destination.row("customer", customer) is not None, "a poll")
    assert not listed(stripe)
    assert destination.row("product", product)["name"] != "unseen"

    edit(daemon, streams=[{"name": "customer", "exclude_fields": ["email"]}, {"name": "product"}])
    destination.assert_exact(account, "product")


@pytest.mark.parametrize("inline", [True, False])
def test_rotating_a_key(stripe, account, daemon, pipeline, sqlite, inline):
    def rotate(key):
        if inline:
            source = pipeline(sqlite, api_key=key, poll_interval=1)["source"]
            return daemon.api("PATCH", "/pipelines/books", {"source": source})
        return daemon.api("PATCH", "/credentials/live", {"stripe": {"api_key": key}})

    account.seed("customer", 20)
    daemon.api("POST", "/credentials",
               {"id": "live", "type": "stripe", "stripe": {"api_key": API_KEY}}, expect=201)
    key = {} if inline else {"api_key": None, "credential_id": "live"}
    daemon.create("books", pipeline(sqlite, ["customer"], poll_interval=1, **key))
    daemon.reaches("books", "ready")
    listed(stripe)
    refused = rotate(stripe.add_key("rk_live_theirs", account=stripe.new_account("acct_theirs")))
    assert refused.status == 400 and "acct_theirs" in refused.text
    assert rotate(stripe.add_key("rk_live_next")).status == 200
    stripe.revoke_key()
    account.create("customer")
    sqlite.becomes_exact(account, "customer")
    assert "/v1/customers" not in listed(stripe)


def test_moving_gives_up_the_old_place(stripe, account, daemon, pipeline, destination, tmp_path):
    account.seed("customer", 20)
    daemon.create("books", pipeline(destination, ["customer"]))
    daemon.reaches("books", "ready")
    listed(stripe)
    edit(daemon, destination=destination.config(batch_size=7))
    assert not listed(stripe)

    new = Sqlite(tmp_path / "new.db")
    edit(daemon, destination=new.config())
    new.assert_exact(account, "customer")
    assert destination.count("customer") == 20
    daemon.create("heir", pipeline(destination, ["customer"]))
    daemon.reaches("heir", "ready")


def test_a_broken_old_destination_holds_nothing_up(account, daemon, pipeline, sqlite, postgres):
    account.seed("customer", 20)
    daemon.create("books", pipeline(sqlite, ["customer"]))
    daemon.reaches("books", "ready")
    sqlite.path.write_text("no database" * 100)
    edit(daemon, destination=postgres.config())
    postgres.assert_exact(account, "customer")
    assert "old destination" in daemon.api("GET", "/pipelines/books/logs?level=warn").text


def test_mistakes_are_refused(daemon, new_daemon, pipeline, sqlite):
    own = daemon.api("POST", "/pipelines", pipeline(Sqlite(daemon.data_dir / "store.db")))
    assert own.status == 400 and "own store" in own.text
    key = daemon.api("POST", "/pipelines", {"id": "sk_live_hunter2", **pipeline(sqlite)})
    assert key.status == 400 and "hunter2" not in key.text + daemon.log
    assert "NAME=VALUE" in daemon.api("GET", "/pipelines?label", expect=400).text

    second = new_daemon("second", "--socket", daemon.socket)
    assert "in use" in second.spawn().wait(1).stderr
    assert not second.data_dir.exists()


def test_a_named_stream_recovers_by_itself(stripe, account, daemon, pipeline, sqlite):
    account.seed("charge", 3)
    stripe.denied.add("charge")
    daemon.api("PUT", "/pipelines/books?skip_check=true",
               pipeline(sqlite, ["customer", "charge"], poll_interval=0.2), expect=201)
    daemon.reaches("books", "error")
    stripe.denied.clear()
    stripe.clock.skip(3700)
    sqlite.becomes_exact(account, "charge")
    daemon.reaches("books", "ready")
