"""Runs from cron: bounded runs through a pooler, each on a machine that remembers nothing."""

from fakes.stripe import API_KEY
from harness.servers import start_pooler


def test_bounded_runs_through_pgbouncer(stripe, account, programs, postgres):
    def run(limit):
        return programs.run(
            programs.syncd, "sync", "--stripe-base-url", stripe.url, "--postgres-schema",
            postgres.schema, "--streams", "customer,invoice", "--time-limit", limit,
            env={"STRIPE_API_KEY": API_KEY, "POSTGRES_URL": pooler, "RATE_LIMIT": "4",
                 "HOME": "/nonexistent", "TMPDIR": "/nonexistent"}).eof["has_more"]

    pooler = start_pooler(programs, postgres.url)
    customer, *_ = account.seed("customer", 800)
    account.seed("invoice", 5)
    assert run("1s"), "at four requests a second, nine pages cannot fit"
    limit = 1
    while run(f"{limit}s"):
        limit *= 2  # so that a slow machine gets there too
    postgres.assert_exact(account, "customer", "invoice")

    account.update("customer", customer, {"name": "between two runs"})
    stripe.requests.clear()
    assert not run("60s")
    assert [request.path for request in stripe.requests] == [
        "/v1/account", "/v1/events", f"/v1/customers/{customer}"]
    postgres.assert_exact(account, "customer", "invoice")
    assert [each.name for each in programs.folder.iterdir() if each.suffix != ".ini"] == [
        "processes"]
