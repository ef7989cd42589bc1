"""RDS IAM login. Every AWS address here is a fake on loopback."""

from contextlib import closing
from pathlib import Path

import pytest

from fakes.aws_identity import AGENT_TOKEN, EXTERNAL_ID, POD_ROLE, ROLE, WEB_TOKEN, FakeIdentity
from harness import Postgres, pipeline_config
from harness.rds import Rds
from harness.remote import Remote
from harness.waiting import eventually


@pytest.fixture(scope="module")
def rds():
    with closing(Rds()) as rds:
        yield rds


@pytest.fixture
def aws(rds, programs, cleanup):
    aws = cleanup.enter_context(closing(FakeIdentity()))
    rds.checker.keys, rds.checker.seen, rds.checker.accepted = aws.keys, [], []
    programs.env.update(AWS_ENDPOINT_URL_STS=aws.url, AWS_EC2_METADATA_SERVICE_ENDPOINT=aws.url)
    return aws


@pytest.fixture
def copy(rds, cleanup):
    return cleanup.enter_context(closing(Postgres(rds.server)))


@pytest.fixture
def config(rds, copy, stripe):
    def config(**login):
        made = pipeline_config(stripe, copy, ["customer"])
        settings = made["destination"]["postgres"]
        del settings["url"]
        settings.update(rds.settings(**login))
        return made
    return config


def run(programs, config, command="check", expect=0, **env):
    return programs.run(programs.syncd, command, "--config", programs.file("p.json", config),
                        env=env, expect=expect)


def test_each_source_of_keys_logs_in(rds, aws, config, programs):
    sources = {
        "user": aws.issue("user", is_temporary=False).environment(),
        "lambda": aws.issue("lambda").environment(),
        POD_ROLE: {"AWS_ROLE_ARN": POD_ROLE,
                   "AWS_WEB_IDENTITY_TOKEN_FILE": programs.file("web", WEB_TOKEN)},
        "container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.url}/v1/credentials",
                      "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": programs.file("pod", AGENT_TOKEN)},
        "instance": {"AWS_EC2_METADATA_DISABLED": "false"},
    }
    for owner, environment in sources.items():
        # A URL that is in the environment for another program does not get in the way.
        run(programs, config(), DATABASE_URL=rds.server.url, **environment)
        assert rds.checker.accepted.pop().owner == owner


@pytest.mark.parametrize("lifetime", [3600, 200])
def test_a_role_is_assumed_again_only_when_its_key_is_about_to_expire(
        rds, aws, config, copy, programs, account, lifetime):
    account.seed("customer", 5)
    aws.lifetime = lifetime
    ended = run(programs, config(role_arn=ROLE, external_id=EXTERNAL_ID), "sync",
                **aws.issue("lambda").environment())
    copy.assert_exact(account, "customer")
    logins = rds.checker.accepted
    assert len(logins) > 1 and {key.owner for key in logins} == {ROLE}
    assert aws.issued_to(ROLE) == (1 if lifetime == 3600 else len(logins))
    assert "X-Amz" not in ended.stdout + ended.stderr


def test_refusals_name_their_cause(rds, aws, config, programs):
    def complaint(pipeline, expect=1, **env):
        ended = run(programs, pipeline, "sync", expect, **env)
        assert key.secret not in ended.stdout + ended.stderr and "X-Amz" not in ended.stdout
        return ended.stderr

    key = aws.issue("user")
    own = key.environment()
    assert "no AWS credentials" in complaint(config())
    assert "AWS_SECRET_ACCESS_KEY is not set" in complaint(config(), AWS_ACCESS_KEY_ID=key.id)
    assert "403 AccessDenied" in complaint(config(role_arn=ROLE, external_id="wrong"), **own)
    assert "aws.region" in complaint(config(region="s3"), 2, **own)
    both, unverified = config(), config()
    both["destination"]["postgres"]["url"] = rds.server.url
    assert "give only one" in complaint(both, 2, **own)
    del unverified["destination"]["postgres"]["ssl_ca_pem"]
    assert "ssl_ca_pem" in complaint(unverified, PGSSLMODE="disable", **own)
    assert not rds.checker.seen
    assert "rds-db:connect" in complaint(config(region="us-east-1"), **own)


def test_a_daemon_lends_its_identity_only_to_allowed_servers(
        rds, aws, config, copy, programs, new_daemon, stripe, account):
    def put(api, status, **keys):
        pipeline = config()
        pipeline["destination"]["postgres"] = {"schema": copy.schema, **keys}
        return api("PUT", "/pipelines/one", pipeline, expect=status).json

    account.seed("customer", 5)
    remote, settings = Remote(programs), rds.settings()
    daemon = new_daemon("syncd", *remote.flags, "--allow",
                        f"{stripe.url},postgres://127.0.0.1:{rds.port}/postgres")
    daemon.start(env=aws.issue("daemon").environment())
    for change in {"host": "localhost"}, {"database": "template1"}:
        error = put(remote.api, 403, aws={**settings["aws"], **change})["error"]
        assert error["field"] == "destination.postgres.aws"
    assert put(remote.api, 403, **settings)["error"]["field"] == "destination.postgres.ssl_ca_pem"
    assert not rds.checker.seen

    daemon.api("PUT", "/credentials/rds", {"type": "postgres", "postgres": settings}, expect=201)
    put(remote.api, 201, credential_id="rds")
    daemon.reaches("one", "ready")
    assert not any(b"AWS" in Path(f"/proc/{each}/environ").read_bytes() for each in daemon.workers)

    def reconnects_with_a_new_token():
        copy.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                   "WHERE application_name = 'syncd'")
        daemon.api("POST", "/pipelines/one/sync")
        return rds.checker.seen[-1] != rds.checker.seen[0]

    eventually(reconnects_with_a_new_token, pause=0.3)
    account.create("customer")
    daemon.api("POST", "/pipelines/one/sync")
    copy.becomes_exact(account, "customer")
