"""How an event's payload looks in an API version from before 2025."""

from .catalog import API_VERSION, Json


def shaped(payload: Json, version: str) -> Json:
    """Any version but the pinned one lacks a field and has another, so its use is noticed."""
    if version == API_VERSION:
        return payload
    old = {name: value for name, value in payload.items() if name != "metadata"}
    kind = old.get("object")
    if kind == "invoice" and "lines" in old:
        old["lines"] = {**old["lines"], "data": [_line(each) for each in old["lines"]["data"]]}
        old["total_tax_amounts"] = _tax_amounts(old.pop("total_taxes", None))
    elif kind == "invoiceitem":
        old["price"] = _price(old.pop("pricing", None))
    elif kind in ("discount", "promotion_code"):
        source = old.pop("source" if kind == "discount" else "promotion", None)
        old["coupon"] = source and {"id": source["coupon"], "object": "coupon"}
    return {**old, "removed_in_later_versions": True}


def _line(line: Json) -> Json:
    old = dict(line)
    details = (old.pop("parent", None) or {}).get("invoice_item_details") or {}
    old["invoice_item"] = details.get("invoice_item")
    old["price"] = _price(old.pop("pricing", None))
    old["tax_amounts"] = _tax_amounts(old.pop("taxes", None))
    return old


def _price(pricing: Json | None) -> Json | None:
    details = (pricing or {}).get("price_details")
    return details and {"id": details["price"], "object": "price",
                        "product": details.get("product")}


def _tax_amounts(taxes: list[Json] | None) -> list[Json]:
    return [{"amount": each.get("amount"), **(each.get("tax_rate_details") or {})}
            for each in taxes or []]
