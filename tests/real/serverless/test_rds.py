"""The password that Postgres gets is the token that AWS's own signer makes for that second."""

import json
from contextlib import closing
from urllib.parse import parse_qs

import pytest

from fakes.aws_identity import REGION, FakeIdentity
from harness import Postgres, pipeline_config
from harness.rds import USER, Rds

SIGN = """
const [options, time] = JSON.parse(process.argv[1])
const now = Date.parse(time.replace(/(....)(..)(..)T(..)(..)(..)Z/, '$1-$2-$3T$4:$5:$6Z'))
globalThis.Date = class extends Date {
  constructor(...given) { super(...(given.length ? given : [now])) }
  static now() { return now }
}
new (require('@aws-sdk/rds-signer').Signer)(options).getAuthToken().then(console.log)
"""


@pytest.mark.parametrize("is_temporary", [False, True])
def test_the_token_is_that_of_aws(programs, stripe, tools, is_temporary):
    with closing(Rds()) as rds, closing(FakeIdentity()) as aws, \
            closing(Postgres(rds.server)) as copy:
        key, rds.checker.keys = aws.issue("user", is_temporary), aws.keys
        config = pipeline_config(stripe, copy, ["customer"])
        config["destination"]["postgres"] = rds.settings()
        programs.run(programs.syncd, "check", "--config", programs.file("p.json", config),
                     env=key.environment())
        token = rds.checker.seen[0]

    credentials = {"accessKeyId": key.id, "secretAccessKey": key.secret,
                   **({"sessionToken": key.token} if key.token else {})}
    options = {"hostname": "127.0.0.1", "port": rds.port, "username": USER, "region": REGION,
               "credentials": credentials}
    theirs = programs.run("node", "-e", SIGN,
                          json.dumps([options, parse_qs(token)["X-Amz-Date"][0]]),
                          env={"NODE_PATH": str(tools)})
    assert token == theirs.stdout.strip()
