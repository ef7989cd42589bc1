"""The fake's own description of Stripe's lists and objects, from lists.ini and fields.ini.

Nothing here comes from syncd's catalog or quirks, so a wrong entry in those fails a test.
"""

from collections import ChainMap
from configparser import ConfigParser, SectionProxy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

Json = dict[str, Any]

API_VERSION = "2026-12-16.endive"  # the one that syncd pins
OLD_API_VERSION = "2020-08-27"  # the ordinary account's default, and so that of its events

# What the manual promises of a copy. These are no facts about Stripe.
NOT_BY_DEFAULT = {"apps_secret", "climate_product", "climate_supplier", "country_spec", "event",
                  "exchange_rate", "issuing_physical_bundle", "reporting_report_type", "tax_code"}
STORED_EXPANDED = {
    "coupon": ["applies_to", "currency_options"], "plan": ["tiers"],
    "price": ["tiers", "currency_options"],
    **{f"{name}_line_item": ["discounts", "taxes"]
       for name in ("checkout_session", "payment_link", "quote")}}
STORED_UNDER_PARENT = {"capability"}  # every account has the same ids
NEVER_STORED = ("client_secret", "auth_code")
# More bearer secrets, by stream. A copy may keep such a field only while it is null.
SECRET_FIELDS = {"apps_secret": "payload", "identity_verification_session": "url",
                 "webhook_endpoint": "secret"}


@dataclass(frozen=True)
class Parent:
    stream: str
    field: str
    query: str | None = None
    embedded: str | None = None
    needs_expand: bool = False
    add_field: bool = False  # Stripe's object lacks `field`, so a copy has to add it
    owns_rows: bool = False


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    object: str
    path: str
    columns: dict[str, str]
    created_filter: bool = False
    created_field: str | None = None
    paginated: bool = True
    test_clock_filter: bool = False
    expires: bool = False
    parent: Parent | None = None
    passes: list[Json] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    delete_events: list[str] = field(default_factory=list)

    @property
    def v2(self) -> bool:
        return self.path.startswith("/v2/")

    @property
    def comes_with_parent(self) -> bool:
        return bool(self.parent and self.parent.embedded and not self.parent.needs_expand)

    @property
    def default(self) -> bool:
        return ((not self.parent or self.comes_with_parent) and not self.v2
                and self.name not in NOT_BY_DEFAULT)

    @property
    def expand(self) -> list[str]:
        return STORED_EXPANDED.get(self.name, [])


def stream_of(entry: Json) -> Stream:
    """A stream that a test makes up."""
    linked: Json = {**entry, "parent": Parent(**entry["parent"]) if "parent" in entry else None}
    return Stream(**linked)


def _read(name: str) -> ConfigParser:
    parser = ConfigParser(interpolation=None)
    parser.read_string(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return parser


def _event_types(text: str) -> list[str]:
    prefix, types = "", []
    for word in text.split():
        if word.endswith("."):
            prefix = word
        else:
            types.append(prefix + word)
    return sorted(types)


def _parent(entry: SectionProxy, columns: dict[str, str]) -> Parent:
    stream, link = entry["parent"].split()
    embedded = entry.get("embedded", "")
    return Parent(stream, link, entry.get("query"), embedded.lstrip("+") or None,
                  needs_expand=embedded.startswith("+"), add_field=link not in columns,
                  owns_rows=entry.name in STORED_UNDER_PARENT)


def _stream(entry: SectionProxy, fields: SectionProxy) -> Stream:
    columns = {"id": "string", "object": "string", **dict(sorted(
        (name, kind) for kind, names in fields.items() for name in names.split()))}
    parent = _parent(entry, columns) if "parent" in entry else None
    if parent and parent.add_field:
        columns[parent.field] = "string"
    takes, passes = entry.get("takes", "").split(), "".join(entry.get("passes", "").split())
    return Stream(
        entry.name, entry.get("object", entry.name), entry.get("path", ""), columns,
        created_filter="created" in takes, created_field=entry.get("time"),
        paginated="unpaged" not in entry, test_clock_filter="test_clock" in takes,
        expires="expires" in entry, parent=parent,
        passes=[dict(parse_qsl(query)) for query in passes.split("?")[1:]],
        events=_event_types(entry.get("events", "")),
        delete_events=_event_types(entry.get("gone", "")))


_LISTS, _FIELDS = _read("lists.ini"), _read("fields.ini")
_ALL = [_stream(_LISTS[name], _FIELDS[name]) for name in _LISTS.sections()]
STREAMS = {stream.name: stream for stream in _ALL if stream.path}
# Also the objects that have no list.
KINDS = ChainMap(STREAMS, {stream.name: stream for stream in _ALL if not stream.path})
DEFAULT_STREAMS = [name for name, stream in STREAMS.items() if stream.default]

# By parent: its child streams; and, by field, those that it embeds (`sources` holds three).
CHILDREN: dict[str, list[Stream]] = {name: [] for name in KINDS}
EMBEDDED: dict[str, dict[str, list[Stream]]] = {name: {} for name in KINDS}


def link_to_parent(child: Stream) -> None:
    if child.parent:
        CHILDREN[child.parent.stream].append(child)
        if child.parent.embedded:
            EMBEDDED[child.parent.stream].setdefault(child.parent.embedded, []).append(child)


for _child in STREAMS.values():
    link_to_parent(_child)
