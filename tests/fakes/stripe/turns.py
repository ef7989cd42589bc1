"""Fields that turn when a time passes. Stripe has no event for any of these."""

from collections.abc import Callable

from .catalog import Json
from .table import Row, View


def current(view: View, row: Row) -> Json:
    """The row's fields as they are at the view's time."""
    turn = TURNS.get(row.stream.object)
    turned = turn and turn(view, row.fields)
    return {**row.fields, **turned} if turned else row.fields


def _has_come(view: View, time: int | None) -> bool:
    return time is not None and time <= view.now


def _is_used_up(fields: Json) -> bool:
    most = fields.get("max_redemptions")
    return bool(most and fields["times_redeemed"] >= most)


def _coupon(view: View, fields: Json) -> Json:
    lapsed = _has_come(view, fields.get("redeem_by")) or _is_used_up(fields)
    return {"valid": False} if lapsed else {}


def _promotion_code(view: View, fields: Json) -> Json:
    """A code is active only while its coupon is valid."""
    lapsed = _has_come(view, fields.get("expires_at")) or _is_used_up(fields)
    if promotion := fields.get("promotion"):
        coupon = view.tables["coupon"].find(promotion["coupon"])
        lapsed = lapsed or not coupon or not current(view, coupon)["valid"]
    return {"active": False} if lapsed else {}


def _balance_transaction(view: View, fields: Json) -> Json:
    settled = fields["status"] == "pending" and _has_come(view, fields["available_on"])
    return {"status": "available"} if settled else {}


def _file_link(view: View, fields: Json) -> Json:
    return {"expired": True} if _has_come(view, fields["expires_at"]) else {}


def _tax_registration(view: View, fields: Json) -> Json:
    if _has_come(view, fields["expires_at"]):
        return {"status": "expired"}
    return {"status": "active" if _has_come(view, fields["active_from"]) else "scheduled"}


TURNS: dict[str, Callable[[View, Json], Json]] = {
    "coupon": _coupon, "promotion_code": _promotion_code, "file_link": _file_link,
    "balance_transaction": _balance_transaction, "tax.registration": _tax_registration}
