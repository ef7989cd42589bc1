"""One Stripe account, and the things that happen in it which touch several objects or hide one."""

from collections import Counter
from collections.abc import Sequence

from .catalog import Json
from .records import USUAL, Records
from .turns import current

__all__ = ["USUAL", "Account"]


class Account(Records):
    """A method whose name starts with `add` writes history. The others happen now."""

    def attach_payment_method(self, customer: str) -> str:
        return self.create("payment_method", {"customer": customer})

    def detach_payment_method(self, object_id: str) -> Json | None:
        return self.update("payment_method", object_id, {"customer": None},
                           event="payment_method.detached")

    def archive_tax_rate(self, object_id: str) -> Json | None:
        return self.update("tax_rate", object_id, {"active": False})

    def add_test_clock(self) -> dict[str, str]:
        """A clock, a customer on it, and one of each thing that it can own. Gives ids by stream."""
        clock = self.add("test_helpers_test_clock")
        customer = self.add("customer", {"test_clock": clock})
        owned = {name: self.add(name, {"test_clock": clock, "customer": customer})
                 for name in ("subscription", "subscription_schedule", "quote", "invoice")}
        return {"test_helpers_test_clock": clock, "customer": customer, **owned}

    def add_inline_price(self) -> str:
        """As `price_data` and `product_data` make them: archived, in no list, and with no event."""
        product = self.add("product", {"active": False, "default_price": None}, listed=False)
        return self.add("price", {"active": False, "product": product}, listed=False)

    def add_automatic_tax_rate(self) -> str:
        """One of Stripe Tax's, which can only be retrieved."""
        return self.add("tax_rate", {"active": False}, listed=False)

    def subscribe(self, customer: str, price: str, tax_rates: Sequence[str] = ()) -> str:
        """The subscription embeds the tax rates, and its one item the price and any plan."""
        with self.lock:
            subscription = self.create("subscription", {
                "customer": customer, "default_tax_rates": list(tax_rates)}, event=None)
            plan = price if self.tables["plan"].find(price) else None
            self.create("subscription_item", {"price": price, "plan": plan}, parent=subscription,
                        event=None)
            self.update("subscription", subscription, {}, event="customer.subscription.created")
            return subscription

    def cancel_subscription(self, object_id: str) -> Json | None:
        return self.update("subscription", object_id,
                           {"status": "canceled", "canceled_at": self.clock.now()},
                           event="customer.subscription.deleted")

    def edit_price(self, price: str, fields: Json) -> Json | None:
        """A plan of the same id changes too. The rows that embed either have no event."""
        with self.lock:
            if plan := self.tables["plan"].find(price):
                self.update("plan", price, {name: value for name, value in fields.items()
                                            if name in plan.stream.columns})
            return self.update("price", price, fields)

    def bill(self, customer: str, price: str | None = None, tax_rate: str | None = None) -> str:
        """A new invoice, whose one line names the price, its product and the tax rate by id."""
        with self.lock:
            taxes = [{"amount": 75, "type": "tax_rate_details",
                      "tax_rate_details": {"tax_rate": tax_rate}}] if tax_rate else []
            pricing = price and {"type": "price_details", "price_details": {
                "price": price, "product": self._row("price", price).fields["product"]}}
            return self._invoice({"customer": customer, "total_taxes": taxes},
                                 [{"pricing": pricing, "taxes": taxes}])

    def invoice_pending_items(self, customer: str) -> str:
        """A new invoice takes in the customer's pending items, which have no event for that."""
        with self.lock:
            items = [row.id for row in self.tables["invoiceitem"]
                     if (row.fields["customer"], row.fields["invoice"]) == (customer, None)]
            invoice = self._invoice({"customer": customer}, [
                {"parent": {"type": "invoice_item_details", "subscription_item_details": None,
                            "invoice_item_details": {"invoice_item": item}}} for item in items])
            for item in items:
                self.update("invoiceitem", item, {"invoice": invoice}, event=None)
            return invoice

    def invoice_from_credit(self, customer: str, amount: int = 100) -> str:
        """A new invoice is paid from the customer's balance. The customer has no event for that."""
        with self.lock:
            before = self._row("customer", customer).fields["balance"]
            invoice = self._invoice({"customer": customer, "status": "draft", "total": amount,
                                     "starting_balance": before, "ending_balance": None}, [{}])
            self.update("customer", customer, {"balance": before + amount}, event=None)
            self.create("customer_balance_transaction", {
                "type": "applied_to_invoice", "invoice": invoice, "amount": amount,
                "ending_balance": before + amount}, parent=customer)
            self.update("invoice", invoice, {"status": "paid", "ending_balance": before + amount},
                        event="invoice.finalized")
            return invoice

    def dispute(self, charge: str) -> str:
        """The charge changes too, but only the dispute has an event."""
        with self.lock:
            self.update("charge", charge, {"disputed": True}, event=None)
            return self.create("dispute", {"charge": charge})

    def refund(self, charge: str, amount: int = 100) -> str:
        with self.lock:
            refund = self.create("refund", {"charge": charge, "amount": amount,
                                            "status": "succeeded"})
            self._add_refunded(charge, amount, "charge.refunded")
            return refund

    def fail_refund(self, refund: str) -> Json | None:
        """The charge gets the amount back, but only the refund has an event."""
        with self.lock:
            fields = self._row("refund", refund).fields
            self._add_refunded(fields["charge"], -fields["amount"], None)
            return self.update("refund", refund, {"status": "failed"}, event="refund.failed")

    def offer_coupon(self, seconds: int) -> str:
        """It is `valid` for that long."""
        return self.create("coupon", {"redeem_by": self.clock.now() + seconds})

    def offer_promotion_code(self, coupon: str, seconds: int | None = None) -> str:
        """It is `active` for that long, and only while its coupon is valid."""
        ends = [seconds and self.clock.now() + seconds,
                self._row("coupon", coupon).fields["redeem_by"]]
        return self.create("promotion_code", {"promotion": {"type": "coupon", "coupon": coupon},
                                              "expires_at": min(filter(None, ends), default=None)})

    def receive_funds(self, seconds: int, amount: int = 1000) -> str:
        """A balance transaction that is `pending` for that long."""
        return self.create("balance_transaction", {
            "status": "pending", "available_on": self.clock.now() + seconds, "amount": amount,
            "fee": 0, "net": amount})

    def balance(self) -> Json:
        """The answer to GET /v1/balance."""
        sums: dict[str, Counter[str]] = {"available": Counter(usd=0), "pending": Counter(usd=0)}
        with self.lock:
            view = self.view()
            for row in self.tables["balance_transaction"]:
                fields = current(view, row)
                sums[fields["status"]][fields["currency"]] += fields["net"]
        currencies = sorted({*sums["available"], *sums["pending"]})
        return {"object": "balance", "livemode": self.livemode, **{
            status: [{"amount": amounts[each], "currency": each,
                      "source_types": {"card": amounts[each]}} for each in currencies]
            for status, amounts in sums.items()}}

    def add_discount(self, name: str, owner: str, coupon: str) -> str:
        """Of a customer, subscription, subscription item, invoice or invoice item."""
        with self.lock:
            fields = self._row(name, owner).fields
            link = "invoice_item" if name == "invoiceitem" else name
            discount = self.add("discount", {"customer": fields.get("customer"), link: owner,
                                             "source": {"type": "coupon", "coupon": coupon}})
            if name == "customer":
                fields["discount"] = discount
            else:
                fields["discounts"] = [*(fields["discounts"] or []), discount]
            return discount

    def redeem(self, name: str, owner: str, coupon: str) -> str:
        """A new discount, in place of a customer's old one. The coupon counts it, with no event."""
        with self.lock:
            if old := self._row(name, owner).fields.get("discount"):
                self.remove_discount(name, owner, old)
            discount = self.add_discount(name, owner, coupon)
            self._row("coupon", coupon).fields["times_redeemed"] += 1
            self.update("discount", discount, {"start": self.clock.now()},
                        event="customer.discount.created")
            self.update(name, owner, {})
            return discount

    def remove_discount(self, name: str, owner: str, discount: str) -> None:
        with self.lock:
            kept = [each for each in self._row(name, owner).fields.get("discounts") or []
                    if each != discount]
            self.delete("discount", discount)
            self.update(name, owner, {"discount": None} if name == "customer"
                        else {"discounts": kept})

    def _invoice(self, fields: Json, lines: list[Json]) -> str:
        invoice = self.create("invoice", fields, event=None)
        for line in lines:
            self.create("line_item", line, parent=invoice, event=None)
        self.update("invoice", invoice, {}, event="invoice.created")
        return invoice

    def _add_refunded(self, charge: str, amount: int, event: str | None) -> None:
        fields = self._row("charge", charge).fields
        total = fields["amount_refunded"] + amount
        self.update("charge", charge, {"amount_refunded": total,
                                       "refunded": total >= fields["amount"]}, event=event)
