"""Very many new objects, each with its event, in a fake Stripe that stays small."""

from array import array

from fakes.stripe import STREAMS
from fakes.stripe.messages import encode
from fakes.stripe.table import Row, SyntheticTable, Table


class Announcements(SyntheticTable):
    """An event for each row of a synthetic table. Later events can be added as usual."""

    def __init__(self, event, objects, seconds):
        payload = {**event["data"]["object"], "created": "\0"}
        super().__init__(STREAMS["event"], {**event, "data": {"object": payload}}, seconds)
        self._template = self._template.replace(encode(payload["id"]), b'"%(object)s"')
        self._object_prefix = objects[0].id.rpartition("_")[0]
        self._later = Table()

    def __len__(self):
        return len(self._seconds) + len(self._later)

    def __getitem__(self, index):
        if index >= len(self._seconds):
            return self._later[index - len(self._seconds)]
        event_id, created = f"{self._prefix}{index:024d}", self._seconds[index]
        text = self._template % {b"id": event_id.encode(), b"created": created,
                                 b"object": f"{self._object_prefix}_{index:024d}".encode()}
        return Row(self._stream, event_id, (created, index), self._model, text=text)

    def index(self, position):
        return super().index(position) + self._later.index(position)

    def find(self, object_id, parent=None):
        return self._later.find(object_id) or super().find(object_id)

    def insert(self, row):
        self._later.insert(row)


def announce_copies(account, stream, event, count, seconds):
    """Replaces the stream with copies of the event's object, made in `seconds` until a while ago.

    Each has a copy of the event. Gives the events' table.
    """
    start = account.clock.now() - 120 - seconds
    times = array("q", (start + index * seconds // count for index in range(count)))
    model = account.get(stream, event["data"]["object"]["id"])
    with account.lock:
        account.tables[stream] = SyntheticTable(STREAMS[stream], model, times)
        account.tables["event"] = Announcements(event, account.tables[stream], times)
    return account.tables["event"]
