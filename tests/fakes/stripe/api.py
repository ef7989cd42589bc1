"""The read API: finds the stream that a path names, and answers lists and retrieves."""

import json
import math
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass, replace
from itertools import islice
from urllib.parse import unquote

from . import filters
from .account import Account
from .catalog import STREAMS, Stream
from .messages import Refusal, Request, Response, encode, no_such
from .render import check_expansions, render
from .table import Row, Table

CURSORS = ("starting_after", "ending_before")
LIST_ONLY = {"line_item", "credit_note_line_item", "item", "setup_attempt", "usage_record_summary",
             "payment_intent_amount_details_line_item", "apps.secret"}
RETIRED = {"usage_record_summary"}  # gone from the pinned version

BY_PATH = {"/v1/customers/{id}/payment_methods": [STREAMS["payment_method"]]}
for _stream in STREAMS.values():
    BY_PATH.setdefault(_stream.path, []).append(_stream)
NESTED = [(re.compile(path.replace("{id}", "([^/]+)")), path) for path in BY_PATH if "{id}" in path]


@dataclass
class Route:
    endpoint: str  # the path's template, which is what Stripe's rate limits count by
    streams: list[Stream]  # several where one list mixes kinds, as a customer's sources do
    parent: str | None = None
    object_id: str | None = None


def find_route(request: Request) -> Route | None:
    if route := _list_route(request.path, request):
        return route
    path, _, object_id = request.path.rpartition("/")
    route = _list_route(path, request)
    if not route or not object_id or route.streams[0].object in LIST_ONLY:
        return None
    return replace(route, endpoint=route.endpoint + "/{id}", object_id=unquote(object_id))


def _list_route(path: str, request: Request) -> Route | None:
    query, parent = request.query, None
    for pattern, template in NESTED:
        if match := pattern.fullmatch(path):
            path, parent = template, unquote(match[1])
    streams = BY_PATH.get(path)
    if not streams:
        return None
    for stream in streams:
        if stream.parent and stream.parent.query and stream.parent.query in query:
            return Route(path, [stream], query[stream.parent.query])
    streams = [stream for stream in streams if not stream.parent] or streams
    of_kind = [stream for stream in streams if stream.object == query.get("object")]
    return Route(path, of_kind or streams, parent)


def retrieve(account: Account, route: Route, request: Request) -> Response:
    object_id = route.object_id or ""
    filters.refuse_unknown(request, {"include" if route.streams[0].v2 else "expand"})
    for stream in route.streams:
        if (stream.name, object_id) in account.stubs:
            return Response.json({"id": object_id, "object": stream.object, "deleted": True})
        row = account.tables[stream.name].find(object_id, route.parent)
        if row and (not stream.expires or account.lists(replace(row, listed_from=0))):
            return Response.json(render(account.view(), row, request.array("expand")))
    raise no_such(route.streams[0].object, object_id)


class Lister:
    def __init__(self) -> None:
        # When set, a cursor gives an empty page unless a list with the same filters produced it.
        self.strict_cursors = False
        self._produced: set[tuple[str, str]] = set()

    def page(self, account: Account, route: Route, request: Request) -> Response:
        filters.check_parameters(route.streams[0], request)
        table = _table(account, route)
        if route.parent and not route.streams[0].parent:  # a top-level list, under a customer
            request = replace(request, parameters=[*request.parameters, ("customer", route.parent)])
        if route.streams[0].v2:
            return _v2_page(account, route.streams[0], table, request)
        return self._v1_page(account, route.streams[0], table, request)

    def _v1_page(self, account: Account, stream: Stream, table: Table,
                 request: Request) -> Response:
        query, expand = request.query, _list_expansions(stream, request)
        low, high = _bounds(stream, table, request)
        scope = repr([account.id, request.path, sorted(
            pair for pair in request.parameters if pair[0] not in (*CURSORS, "limit"))])
        if all(name in query for name in CURSORS):
            raise Refusal(400, "You may specify only one of starting_after and ending_before.")
        forwards = "ending_before" in query
        if forwards:
            low = max(low, _cursor_index(account, stream, table, request, "ending_before") + 1)
        elif "starting_after" in query:
            high = min(high, _cursor_index(account, stream, table, request, "starting_after"))
            if self.strict_cursors and (scope, query["starting_after"]) not in self._produced:
                high = low
        indexes = range(low, high) if forwards else range(high - 1, low - 1, -1)
        rows, more = _take(account, stream, table, request, indexes)
        if self.strict_cursors:
            self._produced.update((scope, row.id) for row in rows)
        data = b",\n    ".join(
            row.text if row.text and not expand else encode(render(account.view(), row, expand))
            for row in (rows[::-1] if forwards else rows))
        return Response(200, b'{\n  "object": "list",\n  "data": [%s],\n  "has_more": %s,\n'
                        b'  "url": %s\n}\n' % (data, encode(more), encode(request.path)))


def _v2_page(account: Account, stream: Stream, table: Table, request: Request) -> Response:
    after = None
    if "page" in request.query:
        try:
            token = json.loads(urlsafe_b64decode(request.query["page"] + "=="))
        except ValueError:
            raise Refusal(400, "The page token is not valid.", param="page") from None
        request = replace(request, parameters=[tuple(pair) for pair in token["parameters"]])
        after = (token["after"][0], token["after"][1])
    low, high = _bounds(stream, table, request)
    high = min(high, table.index(after)) if after else high
    rows, more = _take(account, stream, table, request, range(high - 1, low - 1, -1))
    following = None
    if more:
        text = json.dumps({"parameters": request.parameters, "after": rows[-1].position})
        following = f"{request.path}?page={urlsafe_b64encode(text.encode()).decode().rstrip('=')}"
        # Stripe's own link repeats the filters that a list cannot do without.
        if stream.parent and stream.parent.query:
            following += f"&{stream.parent.query}={request.query[stream.parent.query]}"
    return Response.json({"data": [render(account.view(), row) for row in rows],
                          "next_page_url": following, "previous_page_url": None})


def _table(account: Account, route: Route) -> Table:
    parent = route.streams[0].parent
    if not parent or route.parent is None:
        return account.tables[route.streams[0].name]
    if route.parent != account.id and not account.tables[parent.stream].find(route.parent):
        raise no_such(STREAMS[parent.stream].object, route.parent, parent.query or "id",
                      400 if parent.query else 404)
    return Table(row for stream in route.streams
                 for row in account.tables[stream.name].children_of(route.parent))


def _bounds(stream: Stream, table: Table, request: Request) -> tuple[int, int]:
    start, end = filters.created_range(stream, request)
    return table.index((start, -math.inf)), table.index((end, -math.inf))


def _cursor_index(account: Account, stream: Stream, table: Table, request: Request,
                  name: str) -> int:
    """A cursor fails once its object is deleted, or no longer passes the list's filters."""
    row = table.find(request.query[name])
    if not row or not filters.row_filter(account, stream, request)(row):
        raise no_such(stream.object, request.query[name], name, 400)
    return table.index(row.position)


def _take(account: Account, stream: Stream, table: Table, request: Request,
          indexes: range) -> tuple[list[Row], bool]:
    limit, keep = filters.page_size(stream, request), filters.row_filter(account, stream, request)
    candidates = (table[index] for index in indexes)
    rows = list(islice((row for row in candidates if account.lists(row) and keep(row)), limit + 1))
    return rows[:limit], len(rows) > limit


def _list_expansions(stream: Stream, request: Request) -> list[str]:
    paths = request.array("expand")
    for path in paths:
        if not path.startswith("data."):
            raise Refusal(400, f"This property cannot be expanded ({path}). "
                               f"You may want to try expanding 'data.{path}' instead.")
    paths = [path.removeprefix("data.") for path in paths]
    check_expansions(stream, paths)
    return paths
