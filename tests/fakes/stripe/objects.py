"""Makes up plausible objects from the fields in fields.ini."""

from collections.abc import Callable
from random import Random
from string import ascii_letters, digits
from typing import Any

from .catalog import EMBEDDED, Json, Stream
from .clock import rfc3339

ID_PREFIXES = {
    "account": "acct", "application_fee": "fee", "balance_transaction": "txn",
    "bank_account": "ba", "charge": "ch", "checkout.session": "cs", "credit_note": "cn",
    "customer": "cus", "discount": "di", "dispute": "dp", "event": "evt", "invoice": "in",
    "invoiceitem": "ii", "item": "li", "line_item": "il", "payment_intent": "pi",
    "payment_method": "pm", "payout": "po", "product": "prod", "refund": "re",
    "setup_intent": "seti", "subscription": "sub", "subscription_item": "si", "tax_rate": "txr",
    "test_helpers.test_clock": "clock", "transfer": "tr", "v2.core.account": "acct",
    "v2.core.event": "evt",
}

# Fields that Stripe sends only on `expand`, beside the embedded lists that lists.ini marks.
INCLUDABLE = {
    "price": {"tiers", "currency_options"},
    "plan": {"tiers"},
    "coupon": {"applies_to", "currency_options"},
    "customer": {"tax", "cash_balance", "invoice_credit_balance"},
    "item": {"discounts", "taxes"},
    "issuing.card": {"number", "cvc"},
}
# Includable lists of another top-level stream: field -> (that stream, its reference back).
RELATED_LISTS = {
    "charge": {"refunds": ("refund", "charge")},
    "invoice": {"payments": ("invoice_payment", "invoice")},
    "customer": {"subscriptions": ("subscription", "customer")},
}
# Objects that others always hold whole, as they are now: field -> their stream. A row has the ids.
COPIES = {
    "credit_note_line_item": {"tax_rates": "tax_rate"},
    "customer": {"discount": "discount"},
    "dispute": {"balance_transactions": "balance_transaction"},
    "invoice": {"default_tax_rates": "tax_rate"},
    "invoiceitem": {"tax_rates": "tax_rate"},
    "issuing.authorization": {"card": "issuing_card", "transactions": "issuing_transaction"},
    "issuing.card": {"cardholder": "issuing_cardholder"},
    "item": {"price": "price"},
    "product_feature": {"entitlement_feature": "feature"},
    "subscription": {"default_tax_rates": "tax_rate"},
    "subscription_item": {"price": "price", "plan": "plan", "tax_rates": "tax_rate"},
}

# Values that decide whether a list shows the object, or that queries on a copy depend on.
FIXED: dict[str, Json] = {
    "charge": {"status": "succeeded", "paid": True, "captured": True, "refunded": False,
               "amount_refunded": 0},
    "coupon": {"valid": True, "redeem_by": None, "max_redemptions": None},
    "discount": dict.fromkeys(["checkout_session", "customer_account", "end", "invoice",
                               "invoice_item", "promotion_code", "subscription",
                               "subscription_item"]),
    "file_link": {"expired": False, "expires_at": None},
    "invoice": {"status": "paid", "starting_balance": 0, "ending_balance": 0},
    "promotion_code": {"expires_at": None, "max_redemptions": None},
    "tax.registration": {"expires_at": None},
    "payout": {"automatic": True},
    "balance_transaction": {"status": "available"},
    "payment_method": {"type": "card"},
    "review": {"open": True},
    "subscription_item": {"price": None, "plan": None},
    "tax.location": {"type": "performance"},
    "v2.core.account": {"closed": False},
    "v2.money_management.financial_account": {"status": "open"},
    "v2.signals.account_signal": {"type": "fraudulent_merchant"},
}
COMMON: Json = {"active": True, "currency": "usd", "country": "US", "status": "active",
                "test_clock": None}

NAMES = ["Ada Okafor", "Björn Lind", "Chloé Martin", "Dev Patel", "Eun-ji Kim", "山田 花子"]
CITIES = ["Lisbon", "Nairobi", "Osaka", "São Paulo", "Toronto"]
ALPHABET = ascii_letters + digits


class Generator:
    """`pick` gives the id of some object of the stream that it is given the name of, or None."""

    def __init__(self, random: Random, pick: Callable[[str], str | None]) -> None:
        self._random, self._pick = random, pick

    def new_id(self, kind: str) -> str:
        prefix = ID_PREFIXES.get(kind) or kind.rpartition(".")[2].replace("_", "")[:8]
        return f"{prefix}_{''.join(self._random.choices(ALPHABET, k=24))}"

    def make(self, stream: Stream, created: int) -> Json:
        fields: Json = {"id": self.new_id(stream.object), "object": stream.object}
        computed = {*fields, *EMBEDDED[stream.name], *RELATED_LISTS.get(stream.name, ()),
                    "auth_code"}
        for name, kind in stream.columns.items():
            if name not in computed:
                fields[name] = self._value(stream, name, kind, created)
        fields.update(FIXED.get(stream.object, {}))
        if stream.created_field:
            fields[stream.created_field] = rfc3339(created) if stream.v2 else created
        return fields

    def _value(self, stream: Stream, name: str, kind: str, created: int) -> Any:
        if kind == "json":
            return self._structure(name)
        if name in COMMON and (kind == "boolean") == isinstance(COMMON[name], bool):
            return COMMON[name]
        if kind == "ref" or (kind == "string" and name == "customer"):
            other = self._pick(name) if name != stream.name else None
            # A payment method with no customer counts as detached, so there always is one.
            return other or (self.new_id(name) if name == "customer" else None)
        if kind == "string":
            return self._text(name)
        if kind == "boolean":
            return self._random.random() < 0.5
        if kind == "number":
            return self._random.randrange(1, 200) / 8
        if name.endswith(("_at", "_date", "_start", "_end", "_on", "created", "updated")):
            return created
        return self._random.randrange(1, 500) * (100 if "amount" in name else 1)

    def _text(self, name: str) -> str | None:
        number = self._random.randrange(100000)
        if name == "client_secret":
            return f"{self.new_id('client')}_secret_{number}"
        if name.endswith("email"):
            return f"person{number}@example.com"
        if name.endswith("name"):
            return NAMES[number % len(NAMES)]
        if name.endswith("url"):
            return f"https://example.com/{number}"
        return f"{name} {number}" if number % 3 or name == "description" else None

    def _structure(self, name: str) -> Any:
        number = self._random.randrange(100000)
        if name == "metadata":
            return {"order": str(number)}
        if name.endswith("address"):
            return {"city": CITIES[number % len(CITIES)], "line1": f"{number} Mill Road",
                    "line2": None}
        if name == "tiers":
            return [{"up_to": 10, "unit_amount": number}, {"up_to": None, "unit_amount": 1}]
        if name == "applies_to":
            return {"products": [f"prod_{number}"]}
        if name == "currency_options":
            return {"eur": {"unit_amount": number}}
        if name.endswith("_details"):
            return {"type": "card", "card": {"last4": f"{number % 10000:04d}", "checks": [True]}}
        return None
