"""The rows of one stream, in the order of Stripe's lists."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .catalog import Json, Stream
from .messages import encode

Position = tuple[int, float]  # the second, then an arbitrary but stable order within it


@dataclass(slots=True, eq=False)
class Row:
    stream: Stream
    id: str
    position: Position
    fields: Json
    parent: str | None = None
    listed_from: float = 0  # lists leave the row out before this second
    text: bytes | None = None  # set on synthetic rows, which are served as they are


class Table:
    """Oldest first."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._rows: list[Row] = []
        self._by_id: dict[str, list[Row]] = {}  # every account has a capability `transfers`
        self._by_parent: dict[str | None, list[Row]] = {}
        for row in rows:
            self.insert(row)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Row:
        return self._rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def index(self, position: Position) -> int:
        """How many rows are older than `position`."""
        return bisect_left(range(len(self)), position, key=lambda index: self[index].position)

    def find(self, object_id: str, parent: str | None = None) -> Row | None:
        rows = self._by_id.get(object_id, [])
        return next((row for row in rows if parent in (None, row.parent)), None)

    def children_of(self, parent: str) -> list[Row]:
        return list(self._by_parent.get(parent, []))

    def insert(self, row: Row) -> None:
        if self.find(row.id, row.parent):
            raise ValueError(f"{row.stream.name} {row.id} exists already")
        insort(self._rows, row, key=lambda other: other.position)
        self._by_id.setdefault(row.id, []).append(row)
        self._by_parent.setdefault(row.parent, []).append(row)

    def remove(self, row: Row) -> None:
        self._rows.remove(row)
        self._by_id[row.id].remove(row)
        self._by_parent[row.parent].remove(row)


class SyntheticTable(Table):
    """Read-only copies of one object, made on demand: one for each of the ascending `seconds`.

    Wherever the model's id occurs, as in the ids of embedded children, a copy has its own.
    """

    def __init__(self, stream: Stream, model: Json, seconds: Sequence[int]) -> None:
        super().__init__()
        self._stream, self._model, self._seconds = stream, model, seconds
        self._prefix = model["id"].rpartition("_")[0] + "_"
        timed = {stream.created_field: "\0"} if stream.created_field else {}
        self._template = (encode({**model, **timed}).replace(b"%", b"%%")
                          .replace(model["id"].encode(), b"%(id)s")
                          .replace(encode("\0"), b"%(created)d"))

    def __len__(self) -> int:
        return len(self._seconds)

    def __getitem__(self, index: int) -> Row:
        object_id, created = f"{self._prefix}{index:024d}", self._seconds[index]
        text = self._template % {b"id": object_id.encode(), b"created": created}
        return Row(self._stream, object_id, (created, index), self._model, text=text)

    def __iter__(self) -> Iterator[Row]:
        return (self[index] for index in range(len(self)))

    def index(self, position: Position) -> int:
        second, order = position
        first, end = bisect_left(self._seconds, second), bisect_left(self._seconds, second + 1)
        return int(min(max(order, first), end))

    def find(self, object_id: str, parent: str | None = None) -> Row | None:
        number = object_id.removeprefix(self._prefix)
        return self[int(number)] if number.isdecimal() and int(number) < len(self) else None

    def insert(self, row: Row) -> None:
        raise ValueError("a synthetic stream cannot change")


class View(NamedTuple):
    """An account's tables, and the time at which they are read."""

    tables: dict[str, Table]
    now: int
