"""Turns rows into the objects that the API sends: embedded lists, includable fields, expansions."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

from .catalog import EMBEDDED, STREAMS, Json, Stream
from .messages import Refusal
from .objects import COPIES, INCLUDABLE, RELATED_LISTS
from .table import Row, View
from .turns import current

EMBEDDED_PAGE = 10
MAX_EXPAND_DEPTH = 4


def render(view: View, row: Row, expand: Sequence[str] = ()) -> Json:
    stream, tables = row.stream, view.tables
    deeper = check_expansions(stream, expand)
    result: Json = json.loads(row.text) if row.text else dict(current(view, row))
    includable = INCLUDABLE.get(stream.object, set())
    for name in includable - deeper.keys():
        result.pop(name, None)

    for name, streams in EMBEDDED[stream.name].items():
        parent = streams[0].parent
        if parent and (name in deeper or not parent.needs_expand):
            rows = [child for each in streams for child in tables[each.name].children_of(row.id)]
            url = streams[0].path.replace("{id}", row.id)
            url += f"?{parent.query}={row.id}" if parent.query else ""
            result[name] = _embedded_list(view, rows, url, deeper.get(name, []))
    for name, (other, reference) in RELATED_LISTS.get(stream.name, {}).items():
        if name in deeper:
            rows = [each for each in tables[other] if each.fields.get(reference) == row.id]
            url = f"{STREAMS[other].path}?{reference}={row.id}"
            result[name] = _embedded_list(view, rows, url, deeper[name])
    for name, other in COPIES.get(stream.object, {}).items():
        if result.get(name):
            result[name] = _expanded(view, other, result[name], deeper.pop(name, []))
    for name, paths in deeper.items():
        if name in result and name not in includable and name not in EMBEDDED[stream.name]:
            result[name] = _expanded(view, name, result[name], paths)
    return result


def check_expansions(stream: Stream, expand: Sequence[str]) -> dict[str, list[str]]:
    """Groups paths by their first field, and refuses those that Stripe would."""
    deeper: dict[str, list[str]] = {}
    for path in expand:
        name, _, rest = path.partition(".")
        if stream.columns.get(name) not in ("ref", "json") or path.count(".") >= MAX_EXPAND_DEPTH:
            raise Refusal(400, f"This property cannot be expanded ({path}).")
        deeper.setdefault(name, []).extend([rest] if rest else [])
    return deeper


def _embedded_list(view: View, rows: list[Row], url: str, expand: list[str]) -> Json:
    paths = [path.removeprefix("data.") for path in expand if path != "data"]
    first = sorted(rows, key=lambda row: row.position, reverse=True)[:EMBEDDED_PAGE]
    return {"object": "list", "data": [render(view, row, paths) for row in first],
            "has_more": len(rows) > EMBEDDED_PAGE, "url": url}


def _expanded(view: View, name: str, value: Any, expand: list[str]) -> Any:
    """An id becomes its object. In an array each does, and in a structure those on the paths."""
    if isinstance(value, list):
        return [_expanded(view, name, each, expand) for each in value]
    if isinstance(value, dict):
        for inner, _, rest in (path.partition(".") for path in expand):
            if inner in value and value.get("object") != "list":
                value = {**value, inner: _expanded(view, inner, value[inner], rest.split())}
        return value
    if not isinstance(value, str):
        return value
    # A price and its plan share an id, so the table of the field's name goes first.
    for table in chain([view.tables[name]] if name in view.tables else [], view.tables.values()):
        if row := table.find(value):
            return render(view, row, expand)
    return {"id": value, "object": name.removesuffix("s"), "deleted": True}
