"""One story for every pair of ends: load, change, delete, kill, resume, compare."""

import threading

import pytest
from harness import TIMEOUT, eventually, pipeline_config
from harness.connectors import Shelf, as_program, command_map, install_examples

STREAMS = "customer", "product"


@pytest.fixture(params=["postgres", "sqlite", "sheets", "program"])
def target(request, programs):
    if request.param == "program":
        install_examples(programs)
        return Shelf(programs.folder / "shelf.db")
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("source", ["built_in", "program"])
def test_the_copy_is_exact(programs, new_daemon, stripe, account, target, source):
    customers, products = account.seed("customer", 120), account.seed("product", 4)
    killed = threading.Event()

    def first_pages():
        """A check of the key asks for one object, and a list of changed objects has bounds."""
        return [each for each in stripe.requests_to("/v1/products")
                if each.query["limit"] != "1" and "created[gte]" not in each.query]

    def hold_later_pages(request, response):
        if request.path == "/v1/customers" and "starting_after" in request.query:
            killed.wait(TIMEOUT)

    def has_half_a_load():
        state = daemon.get("/pipelines/story").get("sync_state") or {}
        product = state.get("source", {}).get("streams", {}).get("product", {})
        return "listed_at" in product and target.count("customer") >= 100

    def change(name):
        stripe.clock.skip(2)
        for stream, ids in ("customer", customers), ("product", products):
            account.update(stream, ids[0], {"name": name})
            account.update(stream, ids[-2], {"name": name})
            account.delete(stream, ids.pop())
            account.create(stream)

    pipeline = pipeline_config(stripe, target, STREAMS, poll_interval=0.3)
    if source == "program":
        pipeline["source"] = as_program(pipeline["source"])
    stripe.after = hold_later_pages
    daemon = new_daemon("syncd", *command_map(programs)).start()
    daemon.create("story", pipeline)
    eventually(has_half_a_load)

    daemon.kill()
    killed.set()
    change("While it was down")
    daemon.start().reaches("story", "ready")
    target.becomes_exact(account, *STREAMS)
    change("While it ran")
    target.becomes_exact(account, *STREAMS)
    assert len(first_pages()) == 1, "it loaded again, and did not resume"
