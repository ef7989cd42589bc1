"""The fake as a whole: accounts, keys, rate limits, latency, faults, hooks and the request log."""

import math
import ssl
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from email.utils import formatdate
from itertools import count as counter
from random import Random
from threading import Lock

from . import access, api, webhooks, websocket
from .access import OWN_ACCOUNT, Key
from .account import Account
from .catalog import API_VERSION, OLD_API_VERSION, STREAMS, Json
from .clock import Clock
from .faults import FAULT_ANSWERS, FAULTS, UNEXPLAINED, Outage, PlannedFault, holds_any, too_many
from .messages import Refusal, Request, Response
from .render import render
from .transport import Server

API_KEY = "rk_live_fakeRestrictedKey0123456789"
TEST_KEY = "rk_test_fakeKeyOfTheTwin0123456789"


class FakeStripe:
    """Serves from the moment that it is made. Its attributes may be set at any time.

    It starts as the ordinary account: live, with events in an old API version, some products off,
    a restricted key that may do all but read /v1/account, and a twin in test mode.
    """

    deliver = staticmethod(webhooks.deliver)

    def __init__(self, seed: int = 1, port: int = 0) -> None:
        self.clock = Clock()
        self._seed, self._random, self._ideal = seed, Random(seed), False
        self.account = self.new_account("acct_1FakeMain")
        self.twin = self.new_account(self.account.id, livemode=False)
        self.connected: dict[str, Account] = {}
        self.keys: dict[str, Key] = {}
        self.add_key(API_KEY)
        self.add_key(TEST_KEY)
        self.denied: set[str] = set()  # streams that answer 403 to every key
        self.switched_off = set(access.ORDINARILY_OFF)  # names from PRODUCTS
        self.unrenderable: set[str] = set()  # ids: any answer that holds one of them is a 500
        self.rate_limit: float | None = None  # requests a second, for each account
        self.endpoint_rate_limit: float | None = None
        self.latency = 0.0  # seconds between reading the data and answering
        self.fault_rate = 0.0  # the share of requests that meet one of FAULTS
        self.compresses = False  # answers come in gzip and in chunks, so with no length
        self.lister = api.Lister()
        # For a clock that is moved at any moment: no real page is a minute older than its Date.
        self.dates_on_arrival = False
        # Hooks run on the request's thread with no lock held, so they may block or make changes.
        # `before` may answer in the fake's place; `after` runs once the data has been read.
        self.before: Callable[[Request], Response | None] = lambda request: None
        self.after: Callable[[Request, Response], None] = lambda request, response: None
        # What the catalog does not describe, by method and path.
        self.routes: dict[tuple[str, str], Callable[[Account, Request], Response]] = {
            ("GET", "/v1/account"): self._own_account,
            ("GET", "/v1/balance"): lambda account, request: Response.json(account.balance())}
        self.endpoints = webhooks.Endpoints(self.account, self.routes)
        self.feed = websocket.Feed()
        self.routes["POST", websocket.SESSIONS_PATH] = self.feed.create_session
        self.account.on_event.append(lambda event: self._push(self.account, event))
        self.requests: list[Request] = []
        self.crashes: list[str] = []  # tracebacks of the fake or of a hook
        self._lock, self._request_ids = Lock(), counter(1)
        self._planned: list[PlannedFault] = []
        self._outages: list[Outage] = []
        self._buckets: dict[tuple[str, str], tuple[float, float]] = {}
        self._server = Server(port, self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> "FakeStripe":
        return self

    def __exit__(self, *details: object) -> None:
        self._server.stop()
        self.endpoints.close()
        self.feed.close()

    def speak_tls(self, context: ssl.SSLContext) -> None:
        """Makes `url` an https one."""
        self._server.tls = context
        self.url = self.url.replace("http:", "https:")

    def make_ideal(self) -> None:
        """Events come in the pinned version, no product is off, and keys may read /v1/account."""
        self._ideal = True
        self.switched_off.clear()
        for key in self.keys.values():
            key.withdrawn.discard(OWN_ACCOUNT)
        for account in self.account, self.twin, *self.connected.values():
            account.api_version = API_VERSION

    def is_on(self, stream: str) -> bool:
        """Whether the main account has the stream's product."""
        return not self._product_refusal(self.account, STREAMS[stream].path)

    def add_key(self, key: str, *, readable: Iterable[str] | None = None,
                account: Account | None = None) -> str:
        """A key of the main account, or of its twin if it has "_test_" in it, as at Stripe.

        An `account` that is given takes the key's mode. `readable` holds the key's only
        permissions, where "account" covers /v1/account too. By default `rk_` is like API_KEY.
        """
        live = "_test_" not in key
        account = account or (self.account if live else self.twin)
        account.livemode = live
        added = Key(key, account)
        if readable is not None:
            added.readable = set(readable)
            added.readable.update([OWN_ACCOUNT] if "account" in added.readable else [])
        elif key.startswith("rk_") and not self._ideal:
            added.withdrawn.add(OWN_ACCOUNT)
        self.keys[key] = added
        return key

    def revoke_key(self, key: str = API_KEY) -> None:
        """It has expired, or was rolled."""
        self.keys[key].revoked = True

    def withdraw(self, *permissions: str, key: str = API_KEY, for_connected: bool = False) -> None:
        """Each is a stream's name, or one of access.py's. `for_connected` spares the platform."""
        access.check_permission_names(permissions)
        held = self.keys[key]
        (held.withdrawn_for_connected if for_connected else held.withdrawn).update(permissions)

    def grant(self, *permissions: str, key: str = API_KEY) -> None:
        access.check_permission_names(permissions)
        held = self.keys[key]
        held.withdrawn.difference_update(permissions)
        held.withdrawn_for_connected.difference_update(permissions)
        if held.readable is not None:
            held.readable.update(permissions)

    def new_account(self, account_id: str, livemode: bool = True) -> Account:
        """An unrelated account, to give to `add_key`."""
        account = Account(account_id, self.clock, self._seed, livemode)
        account.api_version = API_VERSION if self._ideal else OLD_API_VERSION
        return account

    def connect(self, account_id: str) -> Account:
        """A connected account: listed in /v1/accounts, and read with Stripe-Account."""
        account = self.new_account(account_id, self.account.livemode)
        account.on_event.append(lambda event: self._push(account, event))
        self.reconnect(account)
        return account

    def disconnect(self, account_id: str) -> None:
        """The connected account revokes the platform's access."""
        del self.connected[account_id]
        self.account.delete("account", account_id, event=None)

    def reconnect(self, account: Account) -> None:
        self.connected[account.id] = account
        self.account.add("account", {"id": account.id}, at=self.clock.now())

    def update_connected(self, account_id: str, fields: Json) -> Json:
        """The platform's list shows the change, but its event is in the connected account's."""
        self.account.update("account", account_id, fields, event=None)
        return self.connected[account_id].emit("account.updated",
                                               self.account.get("account", account_id))

    def fail(self, kind: str, times: int = 1, path: str = "") -> None:
        """The next `times` requests whose path starts with `path` meet this fault."""
        if kind not in (*FAULTS, "400", "hang"):
            raise ValueError(f"unknown fault {kind!r}")
        self._planned.append(PlannedFault(kind, times, path))

    def refuse(self, path: str = "", *, account: Account | None = None, seconds: float = math.inf,
               status: int = 400, message: str = UNEXPLAINED) -> Outage:
        """Refuses the paths that start with `path`, for one account or all, for real `seconds`."""
        return self._begin(Outage(
            lambda request: request.path.startswith(path)
            and (not account or account.id == (request.acting_as or self.account.id)),
            Refusal(status, message), time.monotonic() + seconds))

    def refuse_parent(self, parent_id: str, status: int = 403) -> Outage:
        """Refuses the lists of one object's children, as a platform's controls do for persons."""
        def matches(request: Request) -> bool:
            route = api.find_route(request)
            return bool(route and route.parent == parent_id)

        return self._begin(Outage(matches, Refusal(
            status, f"This application may not read the details of '{parent_id}'."), math.inf))

    def requests_to(self, path: str) -> list[Request]:
        return [request for request in self.requests if request.path == path]

    def pages_of(self, path: str) -> list[Request]:
        """Leaves out the requests for one object, with which a check tries a list."""
        return [request for request in self.requests_to(path) if request.query.get("limit") != "1"]

    def _begin(self, outage: Outage) -> Outage:
        self._outages = [*(each for each in self._outages if each.until > time.monotonic()), outage]
        return outage

    def _push(self, account: Account, event: Json) -> None:
        if "data" not in event:  # thin events go only to v2 destinations
            return
        event = {name: value for name, value in event.items() if name != "account"}
        if account is not self.account:
            if account.id not in self.connected:
                return
            event["account"] = account.id
        self.endpoints.announce(account, event)
        self.feed.announce(account, event)

    def _answer(self, request: Request) -> Response:
        self.requests.append(request)
        request.fault = self._choose_fault(request)
        arrival = self.clock.now()
        try:
            if request.fault in FAULT_ANSWERS:
                response = FAULT_ANSWERS[request.fault or ""]()
            else:
                response = self.before(request) or self._serve(request)
                self.after(request, response)
        except Refusal as refusal:
            response = refusal.response
        except Exception:
            self.crashes.append(traceback.format_exc())
            response = FAULT_ANSWERS["500"]()
        if self.latency and response.status != 429:
            time.sleep(self.latency)
        date = arrival if self.dates_on_arrival else self.clock.now()
        headers = {"Date": formatdate(date, usegmt=True), **response.headers}
        if self.compresses and "gzip" in request.headers.get("accept-encoding", ""):
            headers["Content-Encoding"] = "gzip"
        if request.fault != "lock_timeout":
            headers["Request-Id"] = f"req_{next(self._request_ids):014d}"
        return Response(response.status, response.body, headers)

    def _choose_fault(self, request: Request) -> str | None:
        with self._lock:
            for planned in self._planned:
                if planned.times > 0 and request.path.startswith(planned.path):
                    planned.times -= 1
                    return planned.kind
            return self._random.choice(FAULTS) if self._random.random() < self.fault_rate else None

    def _serve(self, request: Request) -> Response:
        key, account = self._authenticate(request)
        route = api.find_route(request) if request.method == "GET" else None
        self._limit(account, route.endpoint if route else request.path)
        permission = _permission_for(request, route, key)
        if permission in self.denied or not key.may(permission, account):
            raise key.refusal(permission)
        if refusal := self._product_refusal(account, request.path):
            raise refusal
        for outage in self._outages:
            if outage.strikes(request):
                return replace(outage.refusal.response, headers={})  # a hook may add some
        with account.lock:
            response = self._dispatch(account, route, request)
        broken = set(self.unrenderable)
        if permission == access.EVENTS:  # a payload was rendered when its event happened
            broken = {each for each in broken if each.startswith("evt_")}
        return FAULT_ANSWERS["500"]() if broken and holds_any(response, broken) else response

    def _dispatch(self, account: Account, route: api.Route | None, request: Request) -> Response:
        if handler := self.routes.get((request.method, request.path)):
            return handler(account, request)
        if not route or route.streams[0].name in api.RETIRED:
            raise Refusal(404, f"Unrecognized request URL ({request.method}: {request.path}).")
        if route.streams[0].v2 and "stripe-version" not in request.headers:
            raise Refusal(400, "The Stripe-Version header is required.")
        if route.object_id is None:
            return self.lister.page(account, route, request)
        if (route.streams[0].name, route.object_id) == ("account", account.id):
            return self._own_account(account, request)
        return api.retrieve(account, route, request)

    def _own_account(self, account: Account, request: Request) -> Response:
        """A connected account is the object that its platform lists."""
        if self.connected.get(account.id) is account:
            # Not `get`, which would take the platform's lock while this account's is held.
            if row := self.account.tables["account"].find(account.id):
                return Response.json(render(self.account.view(), row, request.array("expand")))
        return Response.json({"id": account.id, "object": "account", "created": account.created,
                              "country": "US", "default_currency": "usd"})

    def _authenticate(self, request: Request) -> tuple[Key, Account]:
        key, masked = self.keys.get(request.key), access.masked(request.key)
        if not key:
            raise Refusal(401, f"Invalid API Key provided: {masked}")
        key.authenticate(request)
        if request.acting_as in (None, key.account.id):
            return key, key.account
        account = self.connected.get(request.acting_as or "")
        if key.account is not self.account or not account:
            raise Refusal(403, f"The provided key '{masked}' does not have access to account "
                               f"'{request.acting_as}'.", code="account_invalid")
        return key, account

    def _product_refusal(self, account: Account, path: str) -> Refusal | None:
        off = set(self.switched_off)
        if not account.livemode and not self._ideal:
            off = off - {"test_clocks"} | {"sigma"}
        for start, message in (access.PRODUCTS[name] for name in off):
            if path.startswith(start):
                return Refusal(400, message)
        return None

    def _limit(self, account: Account, endpoint: str) -> None:
        for scope, rate, reason in ((endpoint, self.endpoint_rate_limit, "endpoint-rate"),
                                    ("", self.rate_limit, "global-rate")):
            if rate and not self._take_token((account.id, scope), rate):
                raise too_many(reason)

    def _take_token(self, bucket: tuple[str, str], rate: float) -> bool:
        size = max(5.0, rate / 4)  # forgives jitter, but not a second's requests at once
        with self._lock:
            now = time.monotonic()
            tokens, then = self._buckets.get(bucket, (size, now))
            tokens = min(size, tokens + (now - then) * rate)
            self._buckets[bucket] = (tokens - 1 if tokens >= 1 else tokens, now)
            return tokens >= 1


def _permission_for(request: Request, route: api.Route | None, key: Key) -> str:
    if request.path in ("/v1/account", f"/v1/accounts/{key.account.id}"):
        return OWN_ACCOUNT
    if request.path == websocket.SESSIONS_PATH:
        return access.WEBSOCKET
    if request.path.startswith(webhooks.PATH) and request.method != "GET":
        return access.WEBHOOK_WRITE
    return route.streams[0].name if route else request.path.rpartition("/")[2]
