"""An account's objects, plain changes to them, and the events that tell of those."""

import math
import pickle
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count as counter
from random import Random
from threading import RLock
from typing import TypeVar, cast

from .catalog import (API_VERSION, CHILDREN, KINDS, NEVER_STORED, SECRET_FIELDS, STREAMS, Json,
                      Stream)
from .clock import DAY, Clock
from .objects import Generator
from .render import render
from .table import Row, SyntheticTable, Table, View
from .versions import shaped

USUAL = "usual"  # as `event`: the type that Stripe sends for such a change, if it sends any
EVENT_LIFETIME = 30 * DAY
UNUSUAL_EVENTS = {("charge", "created"): "charge.succeeded",
                  ("payment_method", "created"): "payment_method.attached"}
LEAVE_STUBS = {"customer", "terminal_reader", "terminal_location", "terminal_configuration"}

Value = TypeVar("Value")


class Records:
    """Safe to change from a test or a hook while requests are being served.

    `add` and `seed` write history and emit nothing. `create`, `update` and `delete` happen now,
    and take `event` (a type, or None for a change with no event) and `lag` (the seconds until the
    events list shows it). A child's `parent` is the parent's id.
    """

    def __init__(self, account_id: str, clock: Clock, seed: int, livemode: bool = True) -> None:
        self.id = account_id
        self.livemode = livemode
        self.clock = clock
        self.created = clock.now() - 730 * DAY
        self.api_version = API_VERSION  # of event payloads; any other gives them another shape
        self.on_event: list[Callable[[Json], None]] = []
        self.tables = {name: Table() for name in KINDS}
        self.stubs: set[tuple[str, str]] = set()
        self.lock = RLock()
        self.random = Random(f"{account_id} {seed}" + ("" if livemode else " test"))
        self._generator = Generator(self.random, self._pick)
        self._sequence = counter()
        self._added_lag = 0
        self._payloads: dict[str, Json] = {}  # by event, in the pinned version

    def add(self, name: str, fields: Json | None = None, *, parent: str | None = None,
            at: int | None = None, listed: bool = True) -> str:
        """Adds an object made at `at`, a day ago by default. An inline price is not `listed`."""
        stream = KINDS[name]
        with self.lock:
            created = self.clock.now() - DAY if at is None else at
            values = self._generator.make(stream, created)
            if "livemode" in values:
                values["livemode"] = self.livemode
            position = (created, self.random.random())
            if stream.parent:
                owner = self._row(stream.parent.stream, parent or "")
                values[stream.parent.field] = owner.id
                if stream.parent.add_field:
                    del values[stream.parent.field]
                if not stream.created_field:  # lines come in the document's order
                    position = (owner.position[0], -next(self._sequence))
            values.update(_copy(fields or {}))
            row = Row(stream, values["id"], position, values, parent, 0 if listed else math.inf)
            self.tables[name].insert(row)
            self.stubs.discard((name, row.id))
            if name == "payout_balance_transaction":  # one object, in two lists
                self.tables["balance_transaction"].insert(
                    Row(STREAMS["balance_transaction"], row.id, position, values))
            return row.id

    def seed(self, name: str, count: int, fields: Json | None = None, *, parent: str | None = None,
             start: int | None = None, end: int | None = None) -> list[str]:
        """Adds objects at random seconds from `start` to `end`; gives their ids, oldest first."""
        end = self.clock.now() - 3600 if end is None else end
        if start is None:
            start = end - 20 * DAY if STREAMS[name].expires else self.created
        seconds = sorted(self.random.randint(start, end) for _ in range(count))
        return [self.add(name, fields, parent=parent, at=second) for second in seconds]

    def synthesize(self, name: str, count: int, fields: Json | None = None,
                   spread: Callable[[float], float] = lambda share: share) -> None:
        """Replaces a top-level v1 stream with `count` read-only objects that take little memory.

        `spread` gives the share of the account's life by which a share of them had been made.
        """
        life = self.clock.now() - 3600 - self.created
        model = {**self.get(name, self.add(name, fields)), **(fields or {})}
        seconds = array("q", (self.created + int(spread(index / count) * life)
                              for index in range(count)))
        self.tables[name] = SyntheticTable(STREAMS[name], model, seconds)

    def create(self, name: str, fields: Json | None = None, *, parent: str | None = None,
               event: str | None = USUAL, lag: int = 0) -> str:
        with self.lock:
            object_id = self.add(name, fields, parent=parent, at=self.clock.now())
            self._announce(self._row(name, object_id, parent), "created", event, lag)
            return object_id

    def update(self, name: str, object_id: str, fields: Json, *, parent: str | None = None,
               event: str | None = USUAL, lag: int = 0) -> Json | None:
        """Gives the event."""
        with self.lock:
            row = self._row(name, object_id, parent)
            previous = {field: row.fields.get(field) for field in fields}
            row.fields.update(_copy(fields))
            return self._announce(row, "updated", event, lag, previous)

    def delete(self, name: str, object_id: str, *, parent: str | None = None,
               event: str | None = USUAL, lag: int = 0) -> Json | None:
        """Removes the object and its children for good, and gives the event."""
        with self.lock:
            row = self._row(name, object_id, parent)
            if event == USUAL and row.stream.delete_events:
                event = row.stream.delete_events[0]
            if event == USUAL and row.stream.parent:
                self._remove(row)  # first, since the parent's payload lists its children
                return self._announce_parent(row, lag)
            sent = None if event == USUAL else self._announce(row, "deleted", event, lag)
            self._remove(row)
            return sent

    @contextmanager
    def late(self, seconds: int) -> Iterator[None]:
        """The events of the changes in this block are listed that much later."""
        with self.lock:
            self._added_lag += seconds
            try:
                yield
            finally:
                self._added_lag -= seconds

    def emit(self, kind: str, payload: Json, *, lag: int = 0, at: int | None = None,
             previous: Json | None = None) -> Json:
        """Adds a v1 event with any payload, whatever the account holds."""
        data = {"object": shaped(payload, self.api_version),
                **({"previous_attributes": previous} if previous else {})}
        with self.lock:
            event_id = self._generator.new_id("event")
            self._payloads[event_id] = _copy(payload)
            return self._record("event", lag, at, {
                "id": event_id, "type": kind, "api_version": self.api_version, "data": data,
                "pending_webhooks": 0, "request": {"id": None, "idempotency_key": None},
                "account": None, "context": None})

    def in_version(self, event: Json, version: str = API_VERSION) -> Json:
        """The event as it is sent to a webhook endpoint that pins `version`."""
        data = {**event["data"], "object": shaped(self._payloads[event["id"]], version)}
        return {**event, "api_version": version, "data": data}

    def get(self, name: str, object_id: str, expand: Sequence[str] = ()) -> Json:
        """The object as a retrieve would give it."""
        with self.lock:
            return _copy(render(self.view(), self._row(name, object_id), expand))

    def ids(self, name: str) -> list[str]:
        """Oldest first: the reverse of a list's order."""
        with self.lock:
            return [row.id for row in self.tables[name]]

    def truth(self, name: str, expand: Sequence[str] = ()) -> list[Json]:
        """The `_raw_data` of an exact copy, less `_updated_at`. Rows that lists hide count."""
        return _copy(self.snapshot(name, expand))

    def snapshot(self, name: str, expand: Sequence[str] = (), at: int | None = None) -> list[Json]:
        """A cheaper `truth`, to read only. Fields that turn with the clock are as of `at`."""
        stream, view = KINDS[name], self.view(at)
        with self.lock:
            rows = [row for row in self.tables[name] if not stream.expires or self.lists(row)]
            return [self._stored(view, row, [*stream.expand, *expand]) for row in rows]

    def view(self, at: int | None = None) -> View:
        return View(self.tables, self.clock.now() if at is None else at)

    def lists(self, row: Row) -> bool:
        """False for a row that no list shows now, whatever its parameters."""
        now = self.clock.now()
        expired = row.stream.expires and row.position[0] <= now - EVENT_LIFETIME
        return row.listed_from <= now and not expired

    def _stored(self, view: View, row: Row, expand: list[str]) -> Json:
        result, parent = render(view, row, expand), row.stream.parent
        for name in NEVER_STORED:
            result.pop(name, None)
        if result.get(secret := SECRET_FIELDS.get(row.stream.name, "")) is not None:
            del result[secret]
        if parent and parent.add_field:
            result[parent.field] = row.parent
        result["_account_id"] = row.parent if parent and parent.owns_rows else self.id
        return result

    def _row(self, name: str, object_id: str, parent: str | None = None) -> Row:
        row = self.tables[name].find(object_id, parent)
        if not row:
            raise KeyError(f"{self.id} has no {name} {object_id!r}")
        return row

    def _pick(self, name: str) -> str | None:
        table = self.tables.get(name)
        return table[self.random.randrange(len(table))].id if table else None

    def _remove(self, row: Row) -> None:
        self.tables[row.stream.name].remove(row)
        if row.stream.name in LEAVE_STUBS:
            self.stubs.add((row.stream.name, row.id))
        for stream in CHILDREN[row.stream.name]:
            for child in self.tables[stream.name].children_of(row.id):
                self._remove(child)

    def _announce(self, row: Row, verb: str, kind: str | None, lag: int,
                  previous: Json | None = None) -> Json | None:
        if kind == USUAL and _is_unannounced(row.stream, previous):
            return None
        if kind == USUAL:
            kind = _usual_event(row.stream, verb)
            if not kind:
                return self._announce_parent(row, lag)
        if not kind:
            return None
        if not row.stream.v2:
            return self.emit(kind, render(self.view(), row), lag=lag, previous=previous)
        url = f"{row.stream.path.replace('{id}', row.parent or '')}/{row.id}"
        related = {"id": row.id, "type": row.stream.object, "url": url}
        return self._record("v2_core_event", lag, None, {
            "type": kind, "related_object": related, "context": None, "snapshot_event": None})

    def _announce_parent(self, row: Row, lag: int) -> Json | None:
        """A child with no event of its own shows only in the payload of a parent that embeds it."""
        parent = row.stream.parent
        if not parent or not parent.embedded or parent.needs_expand:
            return None
        return self._announce(self._row(parent.stream, row.parent or ""), "updated", USUAL, lag)

    def _record(self, name: str, lag: int, at: int | None, fields: Json) -> Json:
        with self.lock:
            now = self.clock.now()
            row = self._row(name, self.add(name, fields, at=now if at is None else at))
            row.listed_from = now + lag + self._added_lag
            event = _copy(row.fields)
            for listener in self.on_event:
                listener(event)
            return event


def _usual_event(stream: Stream, verb: str) -> str | None:
    kinds = [kind for kind in stream.events if kind.endswith("." + verb)]
    return min(kinds, key=len) if kinds else UNUSUAL_EVENTS.get((stream.name, verb))


def _is_unannounced(stream: Stream, changed: Json | None) -> bool:
    if stream.name == "charge" and changed:
        return not changed.keys() & {"description", "metadata", "captured"}
    return stream.name == "file"


def _copy(value: Value) -> Value:
    """Ten times as fast as copy.deepcopy."""
    return cast(Value, pickle.loads(pickle.dumps(value)))
