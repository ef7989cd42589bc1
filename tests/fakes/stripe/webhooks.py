"""Webhooks: signing and delivering events, and the endpoints that an account has registered."""

import hmac
import http.client
import secrets as tokens
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from .account import Account
from .catalog import Json
from .messages import Refusal, Request, Response, encode, no_such

PATH = "/v1/webhook_endpoints"
ENDPOINT_LIMIT = 16
VERSION_LIMIT = 3  # among an account's endpoints, besides its default
Routes = dict[tuple[str, str], Callable[[Account, Request], Response]]


def signature(body: bytes, secrets: str | Sequence[str], age: int = 0) -> str:
    """A Stripe-Signature header, made `age` seconds ago with each secret."""
    moment = int(time.time()) - age
    digests = [hmac.new(secret.encode(), b"%d.%s" % (moment, body), "sha256").hexdigest()
               for secret in ([secrets] if isinstance(secrets, str) else secrets)]
    return ",".join([f"t={moment}", *(f"v1={digest}" for digest in digests)])


def deliver(url: str, secrets: str | Sequence[str], event: Json | bytes, age: int = 0,
            patience: float = 90) -> int:
    """Posts a signed event, and gives the HTTP status.

    An https URL gets plain HTTP too, as from the proxy that ends TLS in front of syncd.
    """
    target = urlsplit(url)
    if target.hostname != "127.0.0.1":
        raise ValueError(f"the fake delivers only to 127.0.0.1, and not to {url}")
    body = event if isinstance(event, bytes) else encode(event)
    header = signature(body, secrets, age)
    connection = http.client.HTTPConnection(target.netloc, timeout=patience)
    try:
        connection.request("POST", target.path or "/", body,
                           {"Content-Type": "application/json", "Stripe-Signature": header})
        return connection.getresponse().status
    finally:
        connection.close()


class Endpoints:
    """The main account's. Each event is delivered once, in order, to those on 127.0.0.1."""

    def __init__(self, account: Account, routes: Routes) -> None:
        self.all: dict[str, Json] = {}  # by id, with `secret` and `connect`
        self.deliveries: list[tuple[str, str, int | None]] = []  # endpoint, event, status
        self.writable = True
        self._account, self._routes = account, routes
        self._answers: dict[str, Response] = {}  # by idempotency key
        self._outbox: SimpleQueue[tuple[Json, Json] | None] = SimpleQueue()
        routes["POST", PATH] = self._create
        Thread(target=self._send, daemon=True).start()

    def close(self) -> None:
        self._outbox.put(None)

    def add(self, url: str, **fields: object) -> Json:
        endpoint_id = f"we_{tokens.token_hex(8)}"
        self.all[endpoint_id] = {
            "id": endpoint_id, "object": "webhook_endpoint", "url": url, "status": "enabled",
            "enabled_events": ["*"], "api_version": None, "metadata": {}, "connect": False,
            "secret": f"whsec_{tokens.token_hex(16)}", **fields}
        self._account.create("webhook_endpoint", _shown(self.all[endpoint_id]))
        self._routes["POST", f"{PATH}/{endpoint_id}"] = self._update
        self._routes["DELETE", f"{PATH}/{endpoint_id}"] = self._delete
        return self.all[endpoint_id]

    def remove(self, endpoint_id: str) -> None:
        del self.all[endpoint_id]
        self._account.delete("webhook_endpoint", endpoint_id)

    def announce(self, account: Account, event: Json) -> None:
        """An event of a connected account has the key `account`, and no other has."""
        for endpoint in list(self.all.values()):
            if (endpoint["status"] == "enabled" and endpoint["connect"] == ("account" in event)
                    and {"*", event["type"]} & set(endpoint["enabled_events"])
                    and urlsplit(endpoint["url"]).hostname == "127.0.0.1"):
                version = endpoint["api_version"] or event["api_version"]
                self._outbox.put((endpoint, account.in_version(event, version)))

    def _send(self) -> None:
        for endpoint, event in iter(self._outbox.get, None):
            try:
                status = deliver(endpoint["url"], endpoint["secret"], event)
            except (OSError, http.client.HTTPException):
                status = None
            self.deliveries.append((endpoint["id"], event["id"], status))

    def _create(self, account: Account, request: Request) -> Response:
        key = request.headers.get("idempotency-key") or tokens.token_hex()
        if key not in self._answers:
            fields = self._read_form(request, "api_version", "connect")
            if not {"url", "enabled_events"} <= fields.keys():
                raise Refusal(400, "Missing required param.", code="parameter_missing")
            if len(self.all) >= ENDPOINT_LIMIT:
                raise Refusal(400, "You have reached the maximum of 16 test webhook endpoints.")
            versions = {each.get("api_version") for each in (*self.all.values(), fields)}
            if len(versions - {None, account.api_version}) > VERSION_LIMIT:
                raise Refusal(400, "Your webhook endpoints may use at most 3 API versions besides "
                                   "the account's default.", param="api_version")
            fields["connect"] = fields.get("connect") == "true"
            endpoint = self.add(**fields)
            self._answers[key] = Response.json({**_shown(endpoint), "secret": endpoint["secret"]})
        return self._answers[key]

    def _update(self, account: Account, request: Request) -> Response:
        fields, endpoint = self._read_form(request, "disabled"), self._named_by(request)
        if disabled := fields.pop("disabled", None):
            fields["status"] = "disabled" if disabled == "true" else "enabled"
        if "metadata" in fields:  # an update leaves the keys that it does not name
            fields["metadata"] = {**endpoint["metadata"], **fields["metadata"]}
        endpoint.update(fields)
        account.update("webhook_endpoint", endpoint["id"], fields)
        return Response.json(_shown(endpoint))

    def _delete(self, account: Account, request: Request) -> Response:
        self._read_form(request)
        endpoint = self._named_by(request)
        self.remove(endpoint["id"])
        return Response.json({"id": endpoint["id"], "object": "webhook_endpoint", "deleted": True})

    def _named_by(self, request: Request) -> Json:
        endpoint_id = request.path.rpartition("/")[2]
        if endpoint_id not in self.all:
            raise no_such("webhook endpoint", endpoint_id)
        return self.all[endpoint_id]

    def _read_form(self, request: Request, *also_allowed: str) -> Json:
        if not self.writable:
            raise Refusal(403, "The provided key does not have the required permissions for this "
                               "endpoint. It needs the 'rak_webhook_write' permission.")
        fields: Json = {}
        for name, value in parse_qsl(request.body.decode()):
            if name == "enabled_events[]":
                fields.setdefault("enabled_events", []).append(value)
            elif name.startswith("metadata["):
                fields.setdefault("metadata", {})[name[len("metadata["):-1]] = value
            elif name in ("url", "description", *also_allowed):
                fields[name] = value
            else:
                raise Refusal(400, f"Received unknown parameter: {name}", param=name)
        return fields


def _shown(endpoint: Json) -> Json:
    return {name: value for name, value in endpoint.items() if name not in ("secret", "connect")}
