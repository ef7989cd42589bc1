"""What Stripe refuses, and in which words: keys, their permissions, and products that are off."""

from dataclasses import dataclass, field

from .account import Account
from .catalog import STREAMS
from .messages import Refusal, Request

# A permission is a stream's name, to read it, or one of these.
EVENTS = "event"
OWN_ACCOUNT = "accounts_kyc_basic"  # GET /v1/account
CONNECT = "connect"  # the whole second set, for requests on behalf of connected accounts
WEBHOOK_WRITE = "webhook_write"
WEBSOCKET = "stripecli_session_write"
BALANCE = "balance"
PERMISSIONS = {BALANCE, OWN_ACCOUNT, CONNECT, WEBHOOK_WRITE, WEBSOCKET}

# By name: the start of its paths, and the message of the 400 while it is off.
PRODUCTS = {
    "issuing": ("/v1/issuing/", "Your account is not set up to use Issuing."),
    "identity": ("/v1/identity/", "Your account is not set up to use Identity."),
    "treasury": ("/v1/treasury/", "Unrecognized request URL. Have you onboarded to Treasury?"),
    "forwarding": ("/v1/forwarding/", "You are not authorized to send Forwarding requests."),
    "test_clocks": ("/v1/test_helpers/", "This endpoint is only available in testmode."),
    "sigma": ("/v1/sigma/", "This API surface is not enabled for testmode usage."),
    "accounts_v2": ("/v2/core/accounts", "Accounts v2 is not enabled for your platform."),
    # Stripe's wordings vary and grow. These are made up, and syncd must never learn them.
    "climate": ("/v1/climate/", "Carbon removal orders await a review of your business."),
    "billing_alerts": ("/v1/billing/alerts", "Usage alerts are in a private preview."),
    "credit_grants": ("/v1/billing/credit_", "Contact sales to begin with billing credits."),
}
ORDINARILY_OFF = {"issuing", "identity", "treasury", "forwarding", "test_clocks", "accounts_v2",
                  "climate", "billing_alerts"}


@dataclass
class Key:
    text: str
    account: Account
    readable: set[str] | None = None  # its only permissions, besides CONNECT; None is all
    withdrawn: set[str] = field(default_factory=set)
    withdrawn_for_connected: set[str] = field(default_factory=set)
    revoked: bool = False
    allows_address: bool = True  # False: its IP allow list lacks the caller
    names_account: bool = True  # False: its 403s have an older wording, with no account or code

    def authenticate(self, request: Request) -> None:
        if self.revoked:
            raise Refusal(401, f"Expired API Key provided: {masked(self.text)}",
                          code="api_key_expired")
        if not self.allows_address:
            raise Refusal(401, "The API key provided does not allow requests from your IP address.")
        # An organization's key has no account of its own. Stripe's SDKs refuse both headers.
        if self.text.startswith("sk_org") and (
                request.headers.get("stripe-context", "").partition("/")[0] != self.account.id
                or "stripe-account" in request.headers):
            raise Refusal(401, "An organization's key needs the account in Stripe-Context alone.")

    def may(self, permission: str, account: Account) -> bool:
        """A list that its parent embeds, such as an invoice's lines, goes with the parent."""
        stream = STREAMS.get(permission)
        names = {permission}
        if stream and stream.parent and stream.comes_with_parent:
            names.add(stream.parent.stream)
        if account is not self.account and (CONNECT in self.withdrawn
                                            or names & self.withdrawn_for_connected):
            return False
        return not names & self.withdrawn and (self.readable is None or bool(names & self.readable))

    def refusal(self, permission: str) -> Refusal:
        name = permission if permission.endswith("_write") else f"{permission}_read"
        lacks = (f"The provided key '{masked(self.text)}' does not have the required permissions "
                 "for this endpoint")
        remedy = f"Having the 'rak_{name}' permission would allow this request to continue."
        if not self.names_account:
            return Refusal(403, f"{lacks}. {remedy}")
        return Refusal(403, f"{lacks} on account '{self.account.id}'. {remedy}",
                       code="more_permissions_required")


def masked(key: str) -> str:
    return f"{key[:8]}****{key[-4:]}"


def check_permission_names(names: tuple[str, ...]) -> None:
    if unknown := set(names) - PERMISSIONS - STREAMS.keys():
        raise ValueError(f"unknown permissions: {sorted(unknown)}")
