"""Gives a running daemon a small fleet on a fake Stripe, and keeps it lively until killed."""

import argparse
import json
import math
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .stripe import Account, FakeStripe, Json, Refusal, Request, Response, seed_business

BILLING = ["customer", "product", "price", "subscription", "subscription_item", "invoice",
           "line_item", "charge", "refund"]


@dataclass
class Merchant:
    name: str
    team: str
    region: str
    customers: int = 40
    pace: float = 0.3  # changes a second
    streams: list[str] | None = None  # BILLING, unless it says otherwise

    @property
    def key(self) -> str:
        return "rk_live_" + self.name.replace("-", "")


MERCHANTS = [
    Merchant("acme-eu", "billing", "eu", customers=200, pace=4),
    Merchant("acme-us", "billing", "us", customers=120, pace=2),
    Merchant("bookshop", "finance", "eu"),
    Merchant("ferry-tickets", "finance", "eu"),
    Merchant("gym-network", "growth", "us"),
    Merchant("marketplace", "growth", "us", pace=0, streams=["customer", "charge", "invoice"]),
    Merchant("meal-kits", "growth", "us", pace=1),
    Merchant("old-storefront", "finance", "us", pace=0),
]


class Fleet:
    def __init__(self, stripe: FakeStripe, syncctl: str, folder: Path) -> None:
        self._stripe, self._syncctl, self._folder = stripe, syncctl, folder
        self._accounts: dict[str, Account] = {}

    def start(self) -> None:
        for merchant in MERCHANTS:
            self._open_account(merchant)
        # So large that its first load goes on for a quarter of an hour.
        self._accounts["marketplace"].synthesize("charge", 300_000, spread=math.sqrt)
        for merchant in MERCHANTS:
            self._create_pipeline(merchant)
        for name in "ferry-tickets", "old-storefront", "bookshop":
            self._ctl("pipeline", "wait", name, "--for", "ready", "--timeout", "120")
        self._ctl("pipeline", "pause", "old-storefront")
        self._ctl("pipeline", "verify", "bookshop")
        self._stripe.add_key("rk_live_rotated", account=self._accounts["ferry-tickets"])
        self._stripe.revoke_key("rk_live_ferrytickets")
        self._stripe.latency = 0.6
        self._stripe.before = self._fail_now_and_then

    def live_a_second(self) -> None:
        self._stripe.requests.clear()
        busyness = 1 + math.sin(time.time() / 15) * 0.8
        for merchant in MERCHANTS:
            account = self._accounts[merchant.name]
            for _ in range(int(merchant.pace * busyness + account.random.random())):
                account.create(account.random.choice(["customer", "charge", "charge", "invoice"]))

    def _open_account(self, merchant: Merchant) -> None:
        account = self._stripe.new_account(f"acct_1{merchant.name.title().replace('-', '')}")
        seed_business(account, merchant.customers)
        self._stripe.add_key(merchant.key, account=account)
        self._accounts[merchant.name] = account

    def _create_pipeline(self, merchant: Merchant) -> None:
        keys = {"api_key": merchant.key, "base_url": self._stripe.url}
        rate = 3 if merchant.name == "marketplace" else 25
        self._ctl("credential", "create", "-f", "-",
                  document={"id": merchant.name, "type": "stripe", "stripe": keys})
        self._ctl("pipeline", "create", "-f", "-", document={
            "id": merchant.name, "labels": {"team": merchant.team, "region": merchant.region},
            "source": {"type": "stripe",
                       "stripe": {"credential_id": merchant.name, "rate_limit": rate}},
            "destination": {"type": "sqlite",
                            "sqlite": {"path": str(self._folder / f"{merchant.name}.db")}},
            "streams": [{"name": name} for name in merchant.streams or BILLING]})

    def _fail_now_and_then(self, request: Request) -> Response | None:
        if request.key == "rk_live_mealkits" and time.time() % 240 < 100:
            return Refusal(500, "An unknown error occurred").response
        return None

    def _ctl(self, *words: str, document: Json | None = None) -> None:
        ended = subprocess.run([self._syncctl, *words], input=json.dumps(document), text=True,
                               capture_output=True)
        if ended.returncode:
            raise SystemExit(f"syncctl {' '.join(words)} failed:\n{ended.stdout}{ended.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m fakes.fleet", description=__doc__)
    parser.add_argument("syncctl", help="the program, which finds the daemon by SYNCD_SOCKET")
    parser.add_argument("folder", type=Path, help="for the copies")
    parser.add_argument("--port", type=int, required=True, help="of the fake Stripe")
    options = parser.parse_args()

    with FakeStripe(port=options.port) as stripe:
        fleet = Fleet(stripe, options.syncctl, options.folder)
        fleet.start()
        print("running", flush=True)
        while True:
            fleet.live_a_second()
            time.sleep(1)


main()
