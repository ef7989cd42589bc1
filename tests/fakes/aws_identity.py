"""Who hands out AWS keys, and who checks an RDS token, written from AWS's documentation.

One server on loopback is STS, a container's credential agent and EC2's metadata service (IMDSv2).
RDS checks a token in a PAM module. Here a real Postgres asks `TokenChecker` over LDAP instead, and
so it too takes the token as a clear password inside TLS.
"""

import hashlib
import hmac
import io
import json
import re
import secrets
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import BinaryIO
from urllib.parse import parse_qsl, quote

REGION = "eu-west-1"
ROLE, EXTERNAL_ID = "arn:aws:iam::123456789012:role/team/syncd", "ext=1,2@x"
POD_ROLE, WEB_TOKEN = "arn:aws:iam::123456789012:role/pod", "eyJhbGciOi.web.identity"
AGENT_TOKEN = "agent-token"
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?"
                           r"SignedHeaders=([^,]+), ?Signature=(\w+)")


@dataclass
class Key:
    owner: str
    id: str
    secret: str
    token: str | None
    expires: float

    def environment(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret,
                **({"AWS_SESSION_TOKEN": self.token} if self.token else {})}


def sign(key: Key, date: str, scope: str, canonical: list[str]) -> str:
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    result = f"AWS4{key.secret}".encode()
    for step in *scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", date, scope, digest]):
        result = hmac.digest(result, step.encode(), "sha256")
    return result.hex()


class FakeIdentity(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), IdentityHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys: dict[str, Key] = {}
        self.lifetime = 3600
        self.session = secrets.token_urlsafe()
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def issue(self, owner: str, is_temporary: bool = True) -> Key:
        key = Key(owner, f"ASIA{secrets.token_hex(8).upper()}", f"se/cr+et{secrets.token_hex(16)}",
                  f"to/k+en{secrets.token_hex(400)}==" if is_temporary else None,
                  time.time() + self.lifetime)
        self.keys[key.id] = key
        return key

    def issued_to(self, owner: str) -> int:
        return sum(key.owner == owner for key in self.keys.values())


class IdentityHandler(BaseHTTPRequestHandler):
    server: FakeIdentity

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, status: int, text: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def new_key(self, owner: str, token_name: str) -> dict[str, str | None]:
        key = self.server.issue(owner)
        return {"AccessKeyId": key.id, "SecretAccessKey": key.secret, token_name: key.token,
                "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(key.expires))}

    def do_PUT(self) -> None:
        is_sound = (self.path == "/latest/api/token"
                    and "X-aws-ec2-metadata-token-ttl-seconds" in self.headers)
        self.answer(200 if is_sound else 400, self.server.session)

    def do_GET(self) -> None:
        roles = "/latest/meta-data/iam/security-credentials/"
        if self.path == "/v1/credentials" and self.headers["Authorization"] == AGENT_TOKEN:
            self.answer(200, json.dumps(self.new_key("container", "Token")))
        elif self.headers["X-aws-ec2-metadata-token"] != self.server.session:
            self.answer(401)
        elif self.path == roles:
            self.answer(200, "web+server")
        elif self.path == roles + "web+server":
            self.answer(200, json.dumps({"Code": "Success", **self.new_key("instance", "Token")}))
        else:
            self.answer(404)

    def is_signed(self, body: bytes) -> bool:
        match = AUTHORIZATION.fullmatch(self.headers.get("Authorization", ""))
        if not match or match[1] not in self.server.keys:
            return False
        key, date = self.server.keys[match[1]], self.headers["X-Amz-Date"]
        lines = "".join(f"{name}:{self.headers[name].strip()}\n" for name in match[3].split(";"))
        return self.headers["X-Amz-Security-Token"] == key.token and match[4] == sign(
            key, date, f"{date[:8]}/{REGION}/sts/aws4_request",
            ["POST", "/", "", lines, match[3], hashlib.sha256(body).hexdigest()])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = dict(parse_qsl(body.decode()))
        action, role = form["Action"], form["RoleArn"]
        assert form["Version"] == "2011-06-15" and form["RoleSessionName"]
        if action == "AssumeRole":
            may = self.is_signed(body) and (role, form.get("ExternalId")) == (ROLE, EXTERNAL_ID)
        else:
            may = (action, role, form["WebIdentityToken"]) == (
                "AssumeRoleWithWebIdentity", POD_ROLE, WEB_TOKEN)
        if not may:
            return self.answer(403, "<ErrorResponse><Error><Type>Sender</Type><Code>AccessDenied"
                                    "</Code><Message>No</Message></Error></ErrorResponse>")
        members = "".join(f"\n<{name}>{value}</{name}>"
                          for name, value in self.new_key(role, "SessionToken").items())
        self.answer(200, f"<{action}Response><{action}Result><Credentials>{members}</Credentials>"
                         f"</{action}Result></{action}Response>")


def read_element(stream: BinaryIO) -> bytes:
    """The content of the next BER element."""
    size = stream.read(2)[1]
    return stream.read(int.from_bytes(stream.read(size - 0x80), "big") if size > 0x80 else size)


class TokenChecker(ThreadingTCPServer):
    """Accepts a simple bind whose name is a database user, and whose password is its token."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), BindHandler)
        self.port = self.server_address[1]
        self.database_server = ""  # host:port
        self.keys: dict[str, Key] = {}
        self.seen: list[str] = []
        self.accepted: list[Key] = []
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def check(self, user: str, token: str) -> bool:
        self.seen.append(token)
        server, _, text = token.partition("/?")
        query = dict(parse_qsl(text))
        signature, date = query.pop("X-Amz-Signature"), query["X-Amz-Date"]
        key_id, _, scope = query["X-Amz-Credential"].partition("/")
        key = self.keys.get(key_id)
        signed_at = datetime.strptime(date, "%Y%m%dT%H%M%SZ").replace(tzinfo=timezone.utc)
        encoded = "&".join(f"{name}={quote(query[name], safe='')}" for name in sorted(query))
        if not (key and server == self.database_server
                and scope == f"{date[:8]}/{REGION}/rds-db/aws4_request"
                and (query["Action"], query["DBUser"]) == ("connect", user)
                and query.get("X-Amz-Security-Token") == key.token
                and int(query["X-Amz-Expires"]) <= 900
                and time.time() < min(key.expires, signed_at.timestamp() + 900)
                and signature == sign(key, date, scope, ["GET", "/", encoded, f"host:{server}\n",
                                                         "host", hashlib.sha256().hexdigest()])):
            return False
        self.accepted.append(key)
        return True


class BindHandler(StreamRequestHandler):
    server: TokenChecker

    def handle(self) -> None:
        message = io.BytesIO(read_element(self.rfile))
        number, bind = read_element(message), io.BytesIO(read_element(message))
        _version, user, password = (read_element(bind).decode() for _ in range(3))
        code = 0 if self.server.check(user, password) else 49
        self.wfile.write(bytes([0x30, 12, 2, 1, number[0], 0x61, 7, 10, 1, code, 4, 0, 4, 0]))
