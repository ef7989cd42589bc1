"""The kinds of rows and changes that a plain list or a plain event does not show.

A history has a topic or two, beside the ordinary changes. Each names the tables that it adds, and
for each change the tables that it touches, with how soon the manual promises them.
"""

import time

from fakes.stripe import DAY, OLD_API_VERSION

from .world import ANNOUNCED, BY_THE_CLOCK, CHILD_OF, HOUR, IMPLIED, REFERRED_TO, UNANNOUNCED

INVOICES = {"invoice": ANNOUNCED, "line_item": ANNOUNCED}
SUBSCRIPTIONS = {"subscription": ANNOUNCED, "subscription_item": ANNOUNCED}


class Topic:
    tables = ()  # selected, beside the ordinary ones
    kept = ()  # streams that no edit removes, since hidden rows are found through them
    untimed = ()  # selected too, but not in the timeline: `check` answers for them
    most_in_a_burst = 3

    def __init__(self, world, random):
        self.world, self.random = world, random

    @property
    def changes(self):
        """The methods whose names start with `change_`. Each takes an account."""
        return [getattr(self, name) for name in dir(self) if name.startswith("change_")]

    def populate(self, account):
        """Adds history that a first load must list."""

    def begin(self, account):
        """Makes the changes that come before the account's first load."""

    def check(self, destination):
        """Fails unless the `untimed` tables are right. Every change is due by now."""

    def any(self, account, stream):
        """An object, which is never deleted from now on."""
        return self.world.spare(self.random.choice(self.world.ordinary(account, stream)))

    def hide(self, *object_ids):
        self.world.hidden.update(object_ids)
        return object_ids[0]


class LateEvents(Topic):
    """Events that enter the list up to 50 minutes after they happened."""

    def populate(self, account):
        self.world.very_late_share = 0.4

    def change_anything(self, account):
        self.world.change(account, self.world.pick()[1])


class Bulk(Topic):
    """More changes than are worth fetching one by one, all in the older version."""

    most_in_a_burst = 2

    def __init__(self, world, random):
        super().__init__(world, random)
        self._stream = random.choice(["customer", "invoice", "price", "subscription"])

    def populate(self, account):
        if account is self.world.stripe.account:
            account.seed(self._stream, self.random.randint(80, 160))
            # More than a page of them share a second.
            second = account.clock.now() - self.random.randint(1, 700) * DAY
            account.seed(self._stream, self.random.choice([5, 110]), start=second, end=second)

    def change_many_neighbours(self, account):
        ids = self.world.ordinary(account, self._stream)
        first = self.random.randrange(len(ids) + 1)
        near = ids[max(0, first - self.random.choice([10, 40, 130])):first]
        self._edit(account, [each for each in near if self.random.random() < 0.7])

    def change_a_scattered_few(self, account):
        ids = self.world.ordinary(account, self._stream)
        self._edit(account, self.random.sample(ids, min(len(ids), self.random.randint(2, 8))))

    def change_by_a_billing_run(self, account):
        def bill():
            for _ in range(count):
                invoice = account.create("invoice", {"status": "open"})
                for _ in range(self.random.choices([0, 1, 11], [10, 10, 1])[0]):
                    account.create("line_item", parent=invoice, event=None)
                account.update("invoice", invoice, {"status": "paid"}, event="invoice.paid")
            return f"bill {count}"

        count = self.random.choice([5, 15, 55])
        self.world.act(account, INVOICES, bill, version=OLD_API_VERSION)

    def _edit(self, account, ids):
        def edit():
            for each in ids:
                if self.random.random() > 0.1 or each in self.world.spared:
                    self.world.revise(account, stream, each)
                elif stream == "subscription":
                    account.cancel_subscription(each)
                else:
                    account.delete(stream, each)
            return f"edit or delete {len(ids)}"

        stream = self._stream
        self.world.act(account, dict.fromkeys([stream, CHILD_OF.get(stream, stream)], ANNOUNCED),
                       edit, version=OLD_API_VERSION)


class References(Topic):
    """Archived tax rates; and the prices, products and tax rates that can only be retrieved."""

    tables = ("tax_rate",)
    kept = (*INVOICES, *SUBSCRIPTIONS)
    _FOUND = dict.fromkeys(["price", "product", "tax_rate"], REFERRED_TO)

    def populate(self, account):
        account.seed("tax_rate", 2)
        account.seed("tax_rate", 2, {"active": False})

    def begin(self, account):
        self.change_by_a_bill(account)
        self.change_by_a_subscription(account)

    def change_by_a_bill(self, account):
        def bill():
            price, rate = self._inline_price(account), self.hide(account.add_automatic_tax_rate())
            invoice = account.bill(self.any(account, "customer"), price, rate)
            return f"{self.world.spare(invoice)} names {price} and {rate}"

        self.world.act(account, {**INVOICES, **self._FOUND}, bill)

    def change_by_a_subscription(self, account):
        def subscribe():
            price = self._inline_price(account)
            subscription = account.subscribe(self.any(account, "customer"), price)
            return f"{self.world.spare(subscription)} holds {price}"

        self.world.act(account, {**SUBSCRIPTIONS, **self._FOUND}, subscribe)

    def change_a_tax_rate(self, account):
        self.world.act(account, {"tax_rate": ANNOUNCED}, lambda: self.world.revise(
            account, "tax_rate", self.any(account, "tax_rate")))

    def _inline_price(self, account):
        price = account.add_inline_price()
        return self.hide(price, account.get("price", price)["product"])


class OtherObjects(Topic):
    """Changes whose event is about another object. That one's stream need not be selected."""

    tables = ("invoiceitem", "refund")

    def populate(self, account):
        # Too many, and too old, for a look at the newest to find them.
        many = account is self.world.stripe.account and self.random.random() < 0.3
        self.world.spare(customer := account.ids("customer")[0])
        for _ in range(3):
            account.add("invoiceitem", {"customer": customer, "invoice": None},
                        at=account.clock.now() - self.random.randint(40, 700) * DAY)
        account.seed("invoiceitem", 310 if many else 2, {"invoice": "in_longAgo"})

    def change_by_a_dispute(self, account):
        def dispute():
            charge = self.any(account, "charge")
            return f"{account.dispute(charge)} disputes {charge}"

        self.world.act(account, {"charge": ANNOUNCED}, dispute)

    def change_by_a_refund(self, account):
        def refund():
            made = [each["id"] for each in account.snapshot("refund") if each["status"] != "failed"]
            if not made:
                return f"refund {account.refund(self.any(account, 'charge'))}"
            account.fail_refund(made[0])
            return f"{made[0]} fails"

        self.world.act(account, {"charge": ANNOUNCED, "refund": ANNOUNCED}, refund)

    def change_by_taking_pending_items(self, account):
        def add_items():
            items = [account.create("invoiceitem", {"customer": customer, "invoice": None})
                     for _ in range(self.random.choice([1, 1, 2, 12]))]
            return f"{len(items)} items are pending, such as {items[0]}"

        customer = account.ids("customer")[0]
        self.world.act(account, {**INVOICES, "invoiceitem": IMPLIED}, lambda: (
            f"{self.world.spare(account.invoice_pending_items(customer))} takes the pending items"))
        self.world.act(account, {"invoiceitem": ANNOUNCED}, add_items)

    def change_by_using_credit(self, account):
        def use():
            customer = self.any(account, "customer")
            return f"{account.invoice_from_credit(customer)} uses the credit of {customer}"

        # The timeline lacks the draft, which a payload in the pinned version could store.
        self.world.act(account, {**INVOICES, "customer": ANNOUNCED}, use, version=OLD_API_VERSION)


class EmbeddedCopies(Topic):
    """A price, its plan and a tax rate change, and so do the subscriptions that hold them."""

    tables = ("plan", "tax_rate")
    _HOLDERS = dict.fromkeys(SUBSCRIPTIONS, IMPLIED)

    def populate(self, account):
        for _ in range(2):
            self.hide(account.add("plan", {"id": account.add("price")}), account.add("tax_rate"))
            self._subscribe(account)

    def change_by_a_subscription(self, account):
        self.world.act(account, SUBSCRIPTIONS, lambda: f"create {self._subscribe(account)}")

    def change_a_price(self, account):
        def edit():
            price = self.random.choice(account.ids("plan"))
            account.edit_price(price, self.world.revision())
            return f"edit {price}"

        self.world.act(account, {"price": ANNOUNCED, "plan": ANNOUNCED, **self._HOLDERS}, edit)

    def change_a_tax_rate(self, account):
        self.world.act(account, {"tax_rate": ANNOUNCED, **self._HOLDERS}, lambda: self.world.revise(
            account, "tax_rate", self._rate(account)))

    def _rate(self, account):
        return self.random.choice([row.id for row in account.tables["tax_rate"]
                                   if row.id in self.world.hidden and account.lists(row)])

    def _subscribe(self, account):
        return account.subscribe(self.any(account, "customer"),
                                 self.random.choice(account.ids("plan")), [self._rate(account)])


class ByTheClock(Topic):
    """Fields that turn when a time passes."""

    tables = ("promotion_code", "balance_transaction", "file_link")
    _TURNING = dict.fromkeys(["coupon", *tables], BY_THE_CLOCK)

    def populate(self, account):
        many = account is self.world.stripe.account and self.random.random() < 0.3
        account.seed("balance_transaction", 310 if many else 2)
        for _ in range(2):
            self._offer(account)
            self._receive(account)

    def change_by_an_offer(self, account):
        self.world.act(account, {"coupon": ANNOUNCED, "promotion_code": ANNOUNCED},
                       lambda: self._offer(account))

    def change_by_a_payment(self, account):
        self.world.act(account, {"balance_transaction": UNANNOUNCED},
                       lambda: self._receive(account))

    def change_by_a_link(self, account):
        self.world.act(account, {"file_link": UNANNOUNCED}, lambda: "create " + self._lasting(
            account, lambda seconds: account.create(
                "file_link", {"expires_at": account.clock.now() + seconds})))

    def _offer(self, account):
        coupon = self.world.spare(self._lasting(account, account.offer_coupon))
        code = self._lasting(account, lambda seconds: account.offer_promotion_code(coupon, seconds))
        return f"offer {coupon} and {code}"

    def _receive(self, account):
        return f"receive {self._lasting(account, account.receive_funds)}"

    def _lasting(self, account, make):
        seconds = self.random.choice([20, 200, HOUR, 2 * DAY, 7 * DAY, 40 * DAY])
        made = make(seconds)
        self.world.expect_turn(account, seconds, self._TURNING)
        return made


class PartialEvents(Topic):
    """New objects, and edits of recent ones, in streams whose events leave those out."""

    tables = ("payment_intent", "setup_intent", "quote", "terminal_reader", "file")

    def populate(self, account):
        long_list = self.random.choice([None, None, "payment_intent", "setup_intent"])
        for stream in self.tables:
            many = stream == long_list and account is self.world.stripe.account
            account.seed(stream, 310 if many else 2, end=account.clock.now() - 40 * DAY)

    def change_by_a_creation(self, account, stream=None):
        stream = stream or self.random.choice(self.tables)
        promise = UNANNOUNCED if stream in ("terminal_reader", "file") else ANNOUNCED
        self.world.act(account, {stream: promise}, lambda: f"create {account.create(stream)}")

    def change_by_an_edit(self, account):
        stream = self.random.choice(self.tables[:-1])
        if account.tables[stream][-1].position[0] < account.clock.now() - HOUR:
            return self.change_by_a_creation(account, stream)
        self.world.act(account, {stream: UNANNOUNCED},
                       lambda: self.world.revise(account, stream, account.ids(stream)[-1]))


class TestClocks(Topic):
    """Objects that lists show only by their clock or customer. The account is in test mode."""

    tables = ("quote", "subscription_schedule")
    _OWNED = ("customer", "subscription", "invoice", "subscription_schedule")

    def populate(self, account):
        for _ in range(2):
            made = account.add_test_clock()
            self.hide(*made.values())
            account.add("line_item", parent=made["invoice"])
            account.add("payment_method", {"customer": made["customer"]})

    def change_by_a_sign_up(self, account):
        self.world.act(account, {"customer": ANNOUNCED}, lambda: "create " + self.hide(
            account.create("customer", {"test_clock": account.ids("test_helpers_test_clock")[0]})))

    def change_by_an_edit(self, account):
        stream = self.random.choice(self._OWNED)
        owned = [row.id for row in account.tables[stream] if row.fields["test_clock"]]
        self.world.act(account, {stream: ANNOUNCED},
                       lambda: self.world.revise(account, stream, self.random.choice(owned)))


class Discounts(Topic):
    """They have no list and cannot be retrieved, so they are found in their owners."""

    tables = ("discount",)
    kept = ("customer", *SUBSCRIPTIONS)
    _OWNERS = ("customer", "subscription")

    def begin(self, account):
        self.world.spare(account.ids("coupon")[0])
        for stream in self._OWNERS:
            self.change_by_a_redemption(account, stream)

    def change_by_a_redemption(self, account, stream=None):
        def redeem():
            owner, coupon = self.any(account, stream), account.ids("coupon")[0]
            return f"{owner} gets {account.redeem(stream, owner, coupon)} from {coupon}"

        stream = stream or self.random.choice(self._OWNERS)
        # The timeline lacks the customer between two discounts, which a payload could store.
        self.world.act(account, {stream: ANNOUNCED, "discount": REFERRED_TO, "coupon": IMPLIED},
                       redeem, version=OLD_API_VERSION)

    def change_by_a_removal(self, account):
        def remove():
            account.remove_discount(stream, discount[stream], discount["id"])
            return f"{discount[stream]} loses {discount['id']}"

        if discounts := account.snapshot("discount"):
            discount = self.random.choice(discounts)
            stream = "subscription" if discount["subscription"] else "customer"
            self.world.act(account, {stream: ANNOUNCED, "discount": REFERRED_TO}, remove)


class ConnectedAccounts(Topic):
    """The platform's row of a connected account changes, with an event in that account's list."""

    tables = ("account",)

    def populate(self, account):
        # Too many to list them all in each run. A pipeline that finds accounts would open these.
        if account is self.world.stripe.account and not self.world.timeline.follows_platform:
            account.seed("account", 310)

    def change_an_account(self, account):
        def update():
            stripe.update_connected(shop.id, self.world.revision())
            return f"update {shop.id}"

        stripe, shop = self.world.stripe, self.random.choice(self.world.accounts[1:])
        self.world.act(stripe.account, {"account": ANNOUNCED}, update, lag=0)


class DailyBalance(Topic):
    """The newest row is the balance, and the rows of past days stay as they are."""

    tables = ("balance_transaction",)
    untimed = ("balance",)

    def __init__(self, world, random):
        super().__init__(world, random)
        self._past = {}  # rows by account and day

    def begin(self, account):
        self.change_by_a_payment(account)

    def change_by_a_payment(self, account):
        self.world.act(account, {"balance_transaction": UNANNOUNCED},
                       lambda: f"receive {account.receive_funds(0, self.random.randint(1, 9999))}")

    def check(self, destination):
        rows = {(row["_account_id"], row["id"]): row for row in destination.rows("balance")}
        assert {key: rows.get(key) for key in self._past} == self._past, "a past balance changed"
        for account in self.world.accounts:
            keys = sorted(key for key in rows if key[0] == account.id)
            assert keys, f"{account.id} has no balance"
            newest, wanted = rows[keys[-1]], account.balance()
            assert {name: newest[name] for name in wanted} == wanted, f"{keys[-1]} is stale"
            earliest = time.strftime("%Y-%m-%d", time.gmtime(account.clock.now() - DAY - HOUR))
            assert newest["id"] >= earliest, f"{keys[-1]} is the last balance"
            self._past.update((key, rows[key]) for key in keys[:-1])


TOPICS = [LateEvents, Bulk, References, OtherObjects, EmbeddedCopies, ByTheClock, PartialEvents,
          TestClocks, Discounts, ConnectedAccounts, DailyBalance]
TURNS = len(TOPICS) + 2  # prime to the daemon's turn, so that each topic meets each driver


def topics_of(seed, random):
    """Seeds take the topics in turn, with two turns for none. Half of them get a second."""
    first = TOPICS[(seed - 1) % TURNS:][:1]
    second = [random.choice(TOPICS)] if first and random.random() < 0.5 else []
    return list(dict.fromkeys(first + second))


def seeds_about(name, count):
    first = [topic.__name__ for topic in TOPICS].index(name) + 1
    return range(first, first + count * TURNS, TURNS)
