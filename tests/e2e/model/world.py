"""Random changes to the fake's accounts. The same seed makes the same changes in the same order."""

from fakes.stripe import API_VERSION, OLD_API_VERSION, STREAMS
from fakes.stripe.account import USUAL

from .timeline import NEVER

CHILD_OF = {"invoice": "line_item", "subscription": "subscription_item"}
DELETABLE = ["customer", "coupon", "product", "price", "invoice"]
TOP_LEVEL = [*DELETABLE, "subscription", "payment_method", "charge"]
TABLES = [*TOP_LEVEL, *CHILD_OF.values()]

COUPON_IDS = ["SPRING", "50% off/all", "two words"]
LONGEST_LAG = 55  # under the overlap of two polls
# Changes go to this many of a stream's newest objects, so that they meet, and on the first page.
BUSY_OBJECTS = 3


def root_of(table):
    return STREAMS[table].parent.stream if STREAMS[table].parent else table


class World:
    def __init__(self, stripe, random, note, timeline):
        self.stripe, self._random, self._note = stripe, random, note
        self.accounts = [stripe.account]
        self.events = []  # as webhooks carry them, oldest first
        self.timeline = timeline
        # The ordinary account has only old events. The rules for payloads need the other kind.
        self._old_share = random.choice([1, 0.15])
        self._copied = set()
        self._revision = 0
        self._populate(stripe.account)
        self.timeline.note_reachable(stripe.account, 0)

    def connect(self):
        """A new connected account, which brings a history of its own."""
        account = self.stripe.new_account(f"acct_1Connected{len(self.accounts)}")
        self._populate(account)
        self.accounts.append(account)
        self.rejoin(account)

    def leave(self, account):
        with self.timeline.lock:
            self.timeline.note_reachable(account, NEVER)
            self.stripe.disconnect(account.id)
        self._note(f"{account.id} leaves")

    def rejoin(self, account):
        with self.timeline.lock:
            self.stripe.reconnect(account)
            self.timeline.note_reachable(account, self.stripe.clock.now())
        self._note(f"{account.id} connects")

    def skip(self, seconds):
        self.stripe.clock.skip(seconds)
        self._note(f"{seconds} s pass")

    def note_copied(self, tables):
        """No list shows a detached payment method, so only one that is copied may be detached."""
        if "payment_method" in tables:
            self._copied = {each for account in self.accounts
                            for each in account.ids("payment_method")}

    def pick(self):
        """An account and a stream."""
        streams = [*TOP_LEVEL, "coupon", "invoice", "invoice"]
        return self._random.choice(self.accounts), self._random.choice(streams)

    def burst(self, account, stream, eventless=False):
        """A few changes to one stream, which often share a second."""
        for _ in range(self._random.randint(1, 4)):
            self.change(account, stream, eventless)
            if self._random.random() < 0.5:
                self.skip(self._random.choice([1, 1, 2, 5, 30]))

    def change(self, account, stream, eventless=False):
        random = self._random
        actions = [self._create, self._update, self._update]
        actions += [self._delete] * 2 if stream in DELETABLE else [self._retire]
        actions += [self._add_children, self._change_child] * 2 if stream in CHILD_OF else []
        action = random.choice(actions) if account.ids(stream) else self._create
        lag = random.randint(1, LONGEST_LAG) if random.random() < 0.25 else 0
        version = OLD_API_VERSION if random.random() < self._old_share else API_VERSION
        self._act(action, account, stream, version, event=None if eventless else USUAL, lag=lag)

    def provoke_fetch(self, account, stream):
        """Updates each busy object with an event whose payload cannot be used."""
        for object_id in account.ids(stream)[-BUSY_OBJECTS:]:
            self._act(lambda *_, **how: self._revise(account, stream, object_id, **how),
                      account, stream, OLD_API_VERSION)

    def _act(self, action, account, stream, version, **how):
        with self.timeline.lock, account.lock:
            account.api_version = version
            made_at, known = self.stripe.clock.now(), len(self.events)
            what = action(account, stream, **how)
            news = self.events[known:]
            self.timeline.note(account, {stream, CHILD_OF.get(stream, stream)}, made_at,
                               news[0]["created"] + how.get("lag", 0) if news else NEVER)
        self._note(f"{account.id} {stream}: {what} {how} {version}")

    def _populate(self, account):
        random = self._random
        sender = None if account is self.stripe.account else account.id
        account.on_event.append(lambda event: self.events.append({**event, "account": sender}))
        long_list = random.choice([None, None, "customer", "product"])
        for stream in TOP_LEVEL:
            account.seed(stream, 130 if stream == long_list else random.randint(2, 5))
        account.add("coupon", {"id": COUPON_IDS[0]})
        for stream, child in CHILD_OF.items():
            for parent in account.ids(stream):
                count = 105 if random.random() < 0.03 else random.choice([0, 1, 2, 3, 10, 12])
                account.seed(child, count, parent=parent)
        with self.timeline.lock:
            self.timeline.note(account, TABLES, 0, 0)

    def _busy(self, account, stream):
        return self._random.choice(account.ids(stream)[-BUSY_OBJECTS:])

    def _create(self, account, stream, **how):
        free = [each for each in COUPON_IDS if each not in account.ids("coupon")]
        fields = {"id": free[0]} if stream == "coupon" and free else {}
        return f"create {account.create(stream, fields, **how)}"

    def _update(self, account, stream, **how):
        return self._revise(account, stream, self._busy(account, stream), **how)

    def _revise(self, account, stream, object_id, **how):
        self._revision += 1
        fields = {"metadata": {"revision": str(self._revision)}}
        if "active" in STREAMS[stream].columns:  # moves a price from one list to the other
            fields["active"] = self._random.random() < 0.5
        event = account.update(stream, object_id, fields, **how)
        if self._random.random() < 0.1 and event:
            account.emit(event["type"], event["data"]["object"], at=event["created"],
                         lag=self._random.randint(0, LONGEST_LAG))
        return f"update {object_id} to revision {self._revision}"

    def _delete(self, account, stream, **how):
        object_id = self._busy(account, stream)
        account.delete(stream, object_id, **how)
        return f"delete {object_id}"

    def _retire(self, account, stream, **how):
        """Changes an object so that a plain list leaves it out, though it exists."""
        object_id = self._random.choice(account.ids(stream))
        if stream == "subscription":
            fields, event = {"status": "canceled"}, "customer.subscription.deleted"
        elif object_id in self._copied:
            fields, event = {"customer": None}, "payment_method.detached"
        else:
            return self._update(account, stream, **how)
        account.update(stream, object_id, fields, event=how["event"] and event, lag=how["lag"])
        return f"retire {object_id}"

    def _add_children(self, account, stream, **how):
        parent, count = self._busy(account, stream), self._random.choice([1, 1, 2, 11])
        for _ in range(count - 1):
            account.create(CHILD_OF[stream], parent=parent, event=None)
        account.create(CHILD_OF[stream], parent=parent, **how)
        return f"add {count} children to {parent}"

    def _change_child(self, account, stream, **how):
        parent, child = self._busy(account, stream), CHILD_OF[stream]
        children = account.tables[child].children_of(parent)
        if not children:
            return self._add_children(account, stream, **how)
        object_id = self._random.choice(children).id
        if self._random.random() < 0.3:
            return f"in {parent}, {self._revise(account, child, object_id, **how)}"
        account.delete(child, object_id, **how)
        return f"remove {object_id} from {parent}"
