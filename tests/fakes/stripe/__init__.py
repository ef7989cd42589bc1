"""A fake Stripe, built on its own description of Stripe, and by default an ordinary account.

    with FakeStripe() as stripe:
        customers = stripe.account.seed("customer", 250)             # history, with no events
        stripe.account.update("customer", customers[0], {"name": "Ada"})   # a change and its event
        stripe.fail("html_502", times=3)
        ...                                                          # sync from stripe.url
        stripe.account.truth("customer")                             # what an exact copy holds

`Account` has the data and the ways to change it; `FakeStripe` has keys, limits, faults and hooks:

    stripe.make_ideal()                      # in a test: @ideal_account, from harness.marks
    stripe.twin, TEST_KEY                    # the same account id, in test mode
    stripe.add_key("rk_live_next")           # another key of the account; revoke_key expires one
    stripe.add_key("rk_live_x", account=stripe.new_account("acct_x"))
    stripe.withdraw(EVENTS, CONNECT, "charge", key=API_KEY)          # and stripe.grant(...)
    stripe.refuse("/v1/events", seconds=1)   # 400s; also as a `with` block, or until .end()
    stripe.refuse_parent(customer_id)        # 403 for the lists of its children
    stripe.unrenderable.add(charge_id)       # 500 for it, and for any page that holds it
    stripe.switched_off.add("sigma")         # see PRODUCTS

As a program: PYTHONPATH=tests python3 -m fakes.stripe --help
"""

from .access import CONNECT, EVENTS, OWN_ACCOUNT, PRODUCTS, WEBHOOK_WRITE, WEBSOCKET
from .account import Account
from .catalog import API_VERSION, DEFAULT_STREAMS, OLD_API_VERSION, STREAMS, Json, Stream
from .clock import DAY, Clock
from .faults import FAULTS
from .messages import Refusal, Request, Response
from .samples import seed_business, seed_every_stream
from .server import API_KEY, TEST_KEY, FakeStripe

__all__ = [
    "API_KEY", "API_VERSION", "CONNECT", "DAY", "DEFAULT_STREAMS", "EVENTS", "FAULTS",
    "OLD_API_VERSION", "OWN_ACCOUNT", "PRODUCTS", "STREAMS", "TEST_KEY", "WEBHOOK_WRITE",
    "WEBSOCKET", "Account", "Clock", "FakeStripe", "Json", "Refusal", "Request", "Response",
    "Stream", "seed_business", "seed_every_stream",
]
