"""Random changes to the fake's accounts. The same seed makes the same changes in the same order."""

import heapq
from itertools import count as counter
from typing import NamedTuple

from fakes.stripe import API_VERSION, DAY, KINDS, OLD_API_VERSION, STREAMS
from fakes.stripe.account import USUAL

from .timeline import FROM_THE_START, NEVER, Since

CHILD_OF = {"invoice": "line_item", "subscription": "subscription_item"}
DELETABLE = ["customer", "coupon", "product", "price", "invoice"]
TOP_LEVEL = [*DELETABLE, "subscription", "payment_method", "charge"]
TABLES = [*TOP_LEVEL, *CHILD_OF.values()]

COUPON_IDS = ["SPRING", "50% off/all", "two words"]
LONGEST_LAG = 55  # under the overlap of two polls
HOUR = 3600
# Changes go to this many of a stream's newest objects, so that they meet, and on the first page.
BUSY_OBJECTS = 3


class Promise(NamedTuple):
    """How soon the manual says that a change arrives, in seconds after its event is listed."""

    announced: float  # `synced_through` covers it
    due: float  # a whole run stores it
    is_listed: bool = True  # `listed_at` covers it

    def since(self, made_at, told_at):
        """`told_at` is None for a change with no event."""
        return Since(NEVER if told_at is None else told_at + self.announced,
                     made_at if self.is_listed else NEVER,
                     NEVER if told_at is None and self.announced < NEVER
                     else (told_at or made_at) + self.due)


ANNOUNCED = Promise(0, 0)
VERY_LATE = Promise(2 * HOUR, HOUR + 900)  # its event missed the overlap of two polls
IMPLIED = Promise(NEVER, 0)  # it shows once the object that has the event is fetched
REFERRED_TO = Promise(NEVER, 0, is_listed=False)
BY_THE_CLOCK = Promise(NEVER, 2 * HOUR)
UNANNOUNCED = Promise(NEVER, DAY + HOUR)


def root_of(table):
    return KINDS[table].parent.stream if KINDS[table].parent else table


class World:
    """It makes the ordinary changes itself. Each of `topics` adds a kind: see topics.py."""

    def __init__(self, stripe, random, note, timeline, topics=()):
        self.stripe, self._random, self._note = stripe, random, note
        self.accounts = [stripe.account]
        self.events = []  # as webhooks carry them, oldest first
        self.timeline = timeline
        self.topics = [topic(self, random) for topic in topics]
        self.spared = set()  # ids that lead to hidden rows, so they and their children stay
        self.hidden = set()  # ids that only their topic changes
        self.very_late_share = 0
        # The ordinary account has only old events. The rules for payloads need the other kind.
        self._old_share = random.choice([1, 0.15])
        self._copied, self._archived = set(), {}
        self._revision = 0
        self._turns, self._turn_numbers = [], counter()
        self._populate(stripe.account)
        self.timeline.note_reachable(stripe.account, 0)

    def connect(self):
        """A new connected account, which brings a history of its own."""
        account = self.stripe.new_account(f"acct_1Connected{len(self.accounts)}",
                                          self.stripe.account.livemode)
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
            now = self.stripe.clock.now()
            self.timeline.note_reachable(account, now)
            self.timeline.note(self.stripe.account, "account", UNANNOUNCED.since(now, None))
        self._note(f"{account.id} connects")

    def skip(self, seconds):
        self.stripe.clock.skip(seconds)
        self._note(f"{seconds} s pass")

    def expect_turn(self, account, seconds, promises):
        """Something in these tables turns with the clock, about that long from now."""
        for second in range(seconds - 1, seconds + 1):  # its time was read a moment ago
            heapq.heappush(self._turns, (self.stripe.clock.now() + second,
                                         next(self._turn_numbers), account, promises))

    def note_turns(self, now):
        with self.timeline.lock:
            while self._turns and self._turns[0][0] <= now:
                time, _, account, promises = heapq.heappop(self._turns)
                for table, promise in promises.items():
                    self.timeline.note(account, table, promise.since(time, None), at=time)

    def has_changes_not_due(self):
        return self._seconds_until_due() > 0

    def outwait_promises(self):
        while (seconds := self._seconds_until_due()) > 0:
            self.skip(seconds)

    def _seconds_until_due(self):
        """Until a run owes every change so far, and any that the clock is about to make."""
        now = self.stripe.clock.now()
        self.note_turns(now)
        soon = [time for time, *_ in self._turns if time < now + 600]
        return int(max([self.timeline.last_due, *soon]) + 5 - now)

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

    def topic_burst(self, topic=None):
        topic, account = topic or self._random.choice(self.topics), self.pick()[0]
        for _ in range(self._random.randint(1, topic.most_in_a_burst)):
            self._random.choice(topic.changes)(account)
            if self._random.random() < 0.5:
                self.skip(self._random.choice([1, 1, 2, 5, 30]))

    def change(self, account, stream, eventless=False):
        random = self._random
        actions = [self._create, self._update, self._update]
        actions += [self._delete] * 2 if stream in DELETABLE else [self._retire]
        actions += [self._add_children, self._change_child] * 2 if stream in CHILD_OF else []
        action = random.choice(actions) if self.ordinary(account, stream) else self._create
        # No re-list asks each customer again, and Stripe announces every change of a card.
        event = None if eventless and stream != "payment_method" else USUAL
        self.act(account, dict.fromkeys([stream, CHILD_OF.get(stream, stream)], ANNOUNCED),
                 lambda: action(account, stream, event=event))

    def provoke_fetch(self, account, stream):
        """Updates each busy object with an event whose payload cannot be used."""
        for object_id in self.ordinary(account, stream)[-BUSY_OBJECTS:]:
            self.touch(account, stream, object_id)

    def touch(self, account, stream, object_id, version=OLD_API_VERSION, lag=0):
        self.act(account, {stream: ANNOUNCED}, lambda: self.revise(account, stream, object_id),
                 version=version, lag=lag)

    def flicker(self, account):
        """A change with a late payload is undone with no event, so a re-list finds nothing new."""
        def undo():
            account.update("charge", charge, {"metadata": before}, event=None)
            return f"undo that in {charge}"

        charge = account.ids("charge")[0]
        before = account.get("charge", charge)["metadata"]
        self.touch(account, "charge", charge, API_VERSION, lag=LONGEST_LAG)
        self.act(account, {"charge": ANNOUNCED}, undo, lag=0)

    def purge_archived(self, account):
        """Deletes an archived price or product with no event. It looks like an inline one."""
        def purge():
            account.delete(stream, object_id, event=None)
            return f"delete {object_id}, which was archived"

        if archived := self._archived[account.id]:
            stream, object_id = archived.pop(self._random.randrange(len(archived)))
            self.act(account, {stream: ANNOUNCED}, purge)

    def act(self, account, promises, action, *, version=None, lag=None):
        """Makes a change, which may touch the tables in `promises`. `action` says what it did."""
        random = self._random
        if lag is None:
            lag = random.randint(1, LONGEST_LAG) if random.random() < 0.25 else 0
            if random.random() < self.very_late_share:
                lag = random.choice([70, 300, 600, 1800, 3000])
        version = version or (OLD_API_VERSION if random.random() < self._old_share else API_VERSION)
        with self.timeline.lock, account.late(lag):
            account.api_version = version
            began, known = self.stripe.clock.now(), len(self.events)
            self.note_turns(began)
            what = action()
            made_at = self.stripe.clock.now()
            told_at = made_at + lag if self.events[known:] else None
            for table, promise in promises.items():
                if lag > LONGEST_LAG:
                    promise = Promise(*map(max, promise[:2], VERY_LATE), promise.is_listed)
                self.timeline.note(account, table, promise.since(made_at, told_at), at=began)
        self._note(f"{account.id} {next(iter(promises))}: {what}; "
                   + (f"{version}, listed in {lag} s" if told_at else "no event"))

    def ordinary(self, account, stream):
        return [each for each in account.ids(stream) if each not in self.hidden]

    def spare(self, object_id):
        self.spared.add(object_id)
        return object_id

    def revision(self):
        self._revision += 1
        return {"metadata": {"revision": str(self._revision)}}

    def revise(self, account, stream, object_id, **how):
        fields = self.revision()
        if "active" in STREAMS[stream].columns:  # moves a price from one list to the other
            fields["active"] = self._random.random() < 0.5
        event = account.update(stream, object_id, fields, **how)
        if self._random.random() < 0.1 and event:
            account.emit(event["type"], event["data"]["object"], at=event["created"],
                         lag=self._random.randint(0, LONGEST_LAG))
        return f"update {object_id} to revision {self._revision}"

    def _populate(self, account):
        random = self._random
        sender = None if account is self.stripe.account else account.id
        long_list = random.choice([None, None, "customer", "product"])
        for stream in TOP_LEVEL:
            count = 130 if stream == long_list else random.randint(2, 5)
            account.seed(stream, count, self._fields_of_new(account, stream))
        account.add("coupon", {"id": COUPON_IDS[0]})
        for stream, child in CHILD_OF.items():
            for parent in account.ids(stream):
                count = 105 if random.random() < 0.03 else random.choice([0, 1, 2, 3, 10, 12])
                account.seed(child, count, parent=parent)
        self._archived[account.id] = [(stream, account.add(stream, {"active": False}))
                                      for stream in ("price", "product")]
        self.hidden.update(object_id for _, object_id in self._archived[account.id])
        with self.timeline.lock:
            for topic in self.topics:
                topic.populate(account)
            for table in {*TABLES, *(table for topic in self.topics for table in topic.tables)}:
                self.timeline.note(account, table, FROM_THE_START)
        account.on_event.append(lambda event: self.events.append({**event, "account": sender}))
        for topic in self.topics:
            topic.begin(account)

    def _busy(self, account, stream):
        return self._random.choice(self.ordinary(account, stream)[-BUSY_OBJECTS:])

    def _fields_of_new(self, account, stream):
        if stream == "payment_method":
            return {"customer": self.spare(self._random.choice(account.ids("customer")))}
        return {}

    def _create(self, account, stream, **how):
        free = [each for each in COUPON_IDS if each not in account.ids("coupon")]
        fields = self._fields_of_new(account, stream)
        if stream == "coupon" and free:
            fields["id"] = free[0]
        return f"create {account.create(stream, fields, **how)}"

    def _update(self, account, stream, **how):
        return self.revise(account, stream, self._busy(account, stream), **how)

    def _delete(self, account, stream, **how):
        object_id = self._busy(account, stream)
        if object_id in self.spared:
            return self._create(account, stream, **how)
        account.delete(stream, object_id, **how)
        return f"delete {object_id}"

    def _retire(self, account, stream, **how):
        """Changes an object so that a plain list leaves it out, though it exists."""
        object_id = self._random.choice(self.ordinary(account, stream))
        if stream == "subscription":
            fields, event = {"status": "canceled"}, "customer.subscription.deleted"
        elif object_id in self._copied:
            fields, event = {"customer": None}, "payment_method.detached"
        else:
            return self._update(account, stream, **how)
        account.update(stream, object_id, fields, event=how["event"] and event)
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
        if self._random.random() < 0.3 or parent in self.spared:
            return f"in {parent}, {self.revise(account, child, object_id, **how)}"
        account.delete(child, object_id, **how)
        return f"remove {object_id} from {parent}"
