"""The parameters that each list takes, and the rows that they show or hide."""

from collections.abc import Callable
from datetime import datetime
from fnmatch import fnmatchcase

from .catalog import Json, Stream
from .messages import Refusal, Request
from .records import Records
from .table import Row, View
from .turns import current

END_OF_TIME = 2 ** 40
MAX_EVENT_TYPES = 20

# Optional parameters that keep the rows whose field of that name has that value.
EQUALITY = {
    "balance_transaction": ["source", "type"], "charge": ["customer", "payment_intent"],
    "credit_note": ["customer", "invoice"], "dispute": ["charge", "payment_intent"],
    "file_link": ["expired", "file"], "invoice": ["customer", "status"],
    "invoice_payment": ["invoice"], "invoiceitem": ["customer", "invoice"],
    "issuing_authorization": ["card", "cardholder"], "issuing_card": ["cardholder"],
    "payment_intent": ["customer"], "payment_method": ["customer", "type"],
    "plan": ["active", "product"], "price": ["active", "product"], "product": ["active"],
    "promotion_code": ["active", "customer"], "quote": ["customer", "status"],
    "refund": ["charge", "payment_intent"], "setup_intent": ["customer"],
    "subscription": ["customer"], "subscription_schedule": ["customer"], "tax_rate": ["active"],
}
# Optional parameters that keep the rows for which a function gives that value, among others.
DERIVED: dict[str, dict[str, Callable[[View, Row], list[object]]]] = {
    "invoiceitem": {"pending": lambda view, row: [row.fields["invoice"] is None]},
    "promotion_code": {"coupon": lambda view, row: [(row.fields["promotion"] or {}).get("coupon")]},
    "subscription": dict.fromkeys(["plan", "price"], lambda view, row: [
        item.fields["price"] for item in view.tables["subscription_item"].children_of(row.id)]),
}
# These lists take no `test_clock`, and show what is on a clock only to a request by customer.
ON_A_CLOCK_BY_CUSTOMER = {"invoice", "subscription_schedule"}
OTHER_PARAMETERS = {
    "event": ["type", "types"], "v2_core_event": ["types", "object_id"],
    "payment_record": ["created_after", "created_before"],
}
REQUIRED = {"apps_secret": "scope[type]", "tax_location": "type"}


def _event(fields: Json, request: Request) -> bool:
    query = request.query
    types = request.array("types")
    about = (fields.get("related_object") or {}).get("id")
    return (fnmatchcase(fields["type"] or "", query.get("type", "*"))
            and (not types or fields["type"] in types) and query.get("object_id", about) == about)


def _subscription(fields: Json, request: Request) -> bool:
    status = request.query.get("status")
    return bool(status in ("all", fields["status"]) if status else fields["status"] != "canceled")


SHOWN: dict[str, Callable[[Json, Request], bool]] = {
    "event": _event,
    "v2_core_event": _event,
    "subscription": _subscription,
    "price": lambda fields, request: fields["active"] or "active" in request.query,
    "payment_method": lambda fields, request: fields["customer"] is not None,
    "review": lambda fields, request: bool(fields["open"]),
    "v2_core_account": lambda fields, request:
        bool(fields["closed"]) == (request.query.get("closed") == "true"),
    "v2_money_management_financial_account": lambda fields, request:
        fields["status"] in (request.array("statuses") or ["open", "pending"]),
}


def check_parameters(stream: Stream, request: Request) -> None:
    known = {name.partition("[")[0] for each in stream.passes for name in each}
    known.update(EQUALITY.get(stream.name, []), OTHER_PARAMETERS.get(stream.name, []))
    known.update(DERIVED.get(stream.name, {}))
    known.update(["limit", "page"] if stream.v2 else ["expand"])
    required = stream.parent.query if stream.parent else REQUIRED.get(stream.name)
    if stream.paginated and not stream.v2:
        known.update(["limit", "starting_after", "ending_before"])
    if stream.created_filter:
        known.add("created")
    if stream.test_clock_filter:
        known.add("test_clock")
    if required:
        known.add(required.partition("[")[0])
    refuse_unknown(request, known)
    if required and required not in request.query:
        raise Refusal(400, f"Missing required param: {required}.", code="parameter_missing",
                      param=required)
    if len(request.array("types")) > MAX_EVENT_TYPES:
        raise Refusal(400, f"You may pass at most {MAX_EVENT_TYPES} types.", param="types")


def refuse_unknown(request: Request, known: set[str]) -> None:
    for name in request.query:
        if name.partition("[")[0] not in known:
            raise Refusal(400, f"Received unknown parameter: {name}", code="parameter_unknown",
                          param=name)


def row_filter(account: Records, stream: Stream, request: Request) -> Callable[[Row], bool]:
    query, view = request.query, account.view()
    given = {name: {"true": True, "false": False}.get(text, text) for name, text in query.items()}
    if stream.name == "tax_rate":
        given.setdefault("active", True)
    wanted = {name: given[name] for name in EQUALITY.get(stream.name, []) if name in given}
    derived = [(values, given[name]) for name, values in DERIVED.get(stream.name, {}).items()
               if name in given]
    by_clock = ((stream.test_clock_filter or stream.name in ON_A_CLOCK_BY_CUSTOMER)
                and "customer" not in query)
    shown = SHOWN.get(stream.name)
    # Stripe describes this list as complete, but its own engineers have found it empty.
    if stream.name == "payment_method" and "customer" not in query:
        return lambda row: False

    def keep(row: Row) -> bool:
        fields = current(view, row) if wanted else row.fields
        if by_clock and fields.get("test_clock") != query.get("test_clock"):
            return False
        if wanted and any(fields.get(name) != value for name, value in wanted.items()):
            return False
        if derived and any(value not in values(view, row) for values, value in derived):
            return False
        return not shown or shown(fields, request)

    return keep


def created_range(stream: Stream, request: Request) -> tuple[int, int]:
    """The first second asked for, and the one after the last."""
    lower = {"created": 0, "created[gte]": 0, "created[gt]": 1, "created_after": 1}
    upper = {"created": 1, "created[lte]": 1, "created[lt]": 0, "created_before": 0}
    start, end = -END_OF_TIME, END_OF_TIME
    for name, text in request.parameters:
        if name in lower:
            start = max(start, _second(stream, name, text) + lower[name])
        if name in upper:
            end = min(end, _second(stream, name, text) + upper[name])
        if name.startswith("created[") and name not in lower and name not in upper:
            raise Refusal(400, f"Received unknown parameter: {name}", param=name)
    return start, end


def _second(stream: Stream, name: str, text: str) -> int:
    try:
        if not stream.v2:
            return int(text)
        if "T" in text:
            return int(datetime.fromisoformat(text).timestamp())
    except ValueError:
        pass
    raise Refusal(400, f"Invalid {'timestamp' if stream.v2 else 'integer'}: {text}", param=name)


def page_size(stream: Stream, request: Request) -> int:
    if not stream.paginated:
        return END_OF_TIME
    text, most = request.query.get("limit", "10"), 20 if stream.v2 else 100
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise Refusal(400, f"Invalid limit: must be between 1 and {most}", param="limit")
    return int(text)
