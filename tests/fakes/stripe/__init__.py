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

Rows that no plain list shows:

    account.attach_payment_method(customer)  # only the customer's list has it
    account.archive_tax_rate(rate)           # only `active=false` has it
    account.add_test_clock()                 # and a customer and its objects; use stripe.twin
    account.add_inline_price()               # and its product. Both can only be retrieved
    account.add_automatic_tax_rate()         # so can this
    account.bill(customer, price, rate)      # an invoice and a line that name those by id
    account.add_discount("subscription", subscription, coupon)       # seen by `expand`

Changes with an event only on another object:

    account.dispute(charge)
    account.fail_refund(account.refund(charge))
    account.invoice_pending_items(customer)  # those with {"invoice": None}
    account.invoice_from_credit(customer)    # changes its `balance`
    account.redeem("customer", customer, coupon)     # `times_redeemed`; see also remove_discount
    account.edit_price(price, fields)        # in each account.subscribe(customer, price, rates)
    account.update("tax_rate", rate, fields)         # the same; objects.COPIES has all such copies
    stripe.update_connected(shop.id, fields)

Changes with no event, or a late one:

    account.offer_coupon(seconds)            # lapses by the clock; turns.py has all such fields
    account.offer_promotion_code(coupon, seconds)
    account.receive_funds(seconds)           # pending until then, in account.balance() too
    account.update("payment_intent", intent, fields)         # also setup_intent, quote, invoiceitem
    account.create("terminal_reader"), account.create("file")
    with account.late(600): ...              # or `lag=600` on one change

Fields that come only by expansion are in objects.INCLUDABLE. Those that a copy must have are in
catalog.STORED_EXPANDED.

As a program: PYTHONPATH=tests python3 -m fakes.stripe --help
"""

from .access import BALANCE, CONNECT, EVENTS, OWN_ACCOUNT, PRODUCTS, WEBHOOK_WRITE, WEBSOCKET
from .account import Account
from .catalog import API_VERSION, DEFAULT_STREAMS, KINDS, OLD_API_VERSION, STREAMS, Json, Stream
from .clock import DAY, Clock
from .faults import FAULTS
from .messages import Refusal, Request, Response
from .samples import seed_business, seed_every_stream
from .server import API_KEY, TEST_KEY, FakeStripe

__all__ = [
    "API_KEY", "API_VERSION", "BALANCE", "CONNECT", "DAY", "DEFAULT_STREAMS", "EVENTS", "FAULTS",
    "KINDS", "OLD_API_VERSION", "OWN_ACCOUNT", "PRODUCTS", "STREAMS", "TEST_KEY", "WEBHOOK_WRITE",
    "WEBSOCKET", "Account", "Clock", "FakeStripe", "Json", "Refusal", "Request", "Response",
    "Stream", "seed_business", "seed_every_stream",
]
