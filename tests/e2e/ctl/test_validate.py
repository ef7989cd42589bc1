"""All of a file's mistakes at once, and the same ones with a daemon and without."""

import json
import re

from harness import eventually

WRONG = """\
id: billing
lables: {team: a}
source:
  type: stripe
  stripe:
    api_key: pk_test_hunter2
    rate_limit: fast
    zzzz: 1
destination:
  type: postgres
  postgres:
    url: postgres://me:hunter2@127.0.0.1:9/app?sslmod=require
    schema: pg_mine
streams:
  - custmer
  - {name: Invoices, exclude_fields: [custmer_email, totl]}
  - spaceship
  - invoice
schedules:
  - {cron: often, run: verify}
"""
FOUND = [("2", "lables"), ("20", "schedules[0].cron"), ("6", "source.stripe.api_key"),
         ("7", "source.stripe.rate_limit"), ("8", "source.stripe.zzzz"),
         ("13", "destination.postgres.schema"), ("12", "destination.postgres.url"),
         ("15", "streams[0]"), ("16", "streams[1]"), ("16", "streams[1]"), ("17", "streams[2]"),
         ("18", "streams[3]")]

FLEET = """\
defaults:
  source: {type: stripe, stripe: {credential_id: live, base_url: "http://stripe.internal"}}
  destination: {type: postgres, postgres: {url: {from_file: absent}}}
---
{id: live, type: stripe, stripe: {api_key: {from_env: NOT_SET}}}
---
id: 2026
streams: [Customers]
schedules: [{cron: "@daily", run: verify, streams: [customers]}]
---
id: sheet
source: {stripe: {credential_id: elsewhere}}
destination:
  type: google_sheets
  google_sheets: {client_id: a, client_secret: {from_env: NOT_SET}, refresh_token: b}
"""


def validate(programs, path, expect):
    return programs.run(programs.syncctl, "validate", "-f", path, expect=expect,
                        env={"SYNCD_SOCKET": "/nonesuch"})


def blamed(ended):
    assert "hunter2" not in ended.stderr
    return re.findall(r"^error: \S+\.yaml:(\d+): (\S+): ", ended.stderr, re.M)


def test_every_interface_lists_the_same_mistakes(programs, daemon):
    path = programs.file("billing.yaml", WRONG)
    offline = validate(programs, path, 2)
    assert blamed(offline) == FOUND
    assert re.findall(r'nearest is "(\w+)"', offline.stderr) == ["labels", "customer"]
    assert blamed(programs.run(programs.syncd, "sync", "-c", path, expect=2)) == FOUND
    for command in "apply", "create":
        assert blamed(daemon.ctl("pipeline", command, "-f", path, expect=2)) == FOUND


def test_the_api_lists_them_by_field(daemon, paused):
    body = {**paused, "streams": ["custmer"], "labels": {"a": []}}
    for path, sent in ("/pipelines", body), ("/pipeline_check", {"pipeline": body}):
        error = daemon.api("POST", path, sent, expect=400).json["error"]
        first, second = error.pop("mistakes")
        assert first == error and first["field"] == "labels.a"
        assert second["field"] == "streams[0]" and "discover" in second["hint"]


def test_secrets_need_not_be_there(programs):
    (programs.folder / "fleet").mkdir()

    def check(text, expect):
        programs.file("fleet/all.yaml", text)
        return validate(programs, "fleet", expect)

    assert check(FLEET, 0).stdout == "valid: 2 pipelines, 1 credential\n"
    for old, new, field in [
        ("api_key", "apikey", "stripe.apikey"),
        ("absent}", "absent}, batch_size: {from_env: N}", "destination.postgres.batch_size"),
        ("absent}", "absent}, time_zone: Mars/Olympus", "destination.postgres.time_zone"),
        ("id: live, base", "id: live, api_key: rk_test_1, base", "source.stripe.credential_id"),
        ("id: elsewhere", "id: elsewhere, poll_interval: soon", "source.stripe.poll_interval"),
        ("[customers]", "[invoices]", "schedules[0].streams"),
        ("id: sheet", "id: 2026", "id"),
    ]:
        assert f" {field}: " in check(FLEET.replace(old, new), 2).stderr, new


def test_a_bad_file_hides_no_other_and_no_input_is_not_valid(programs):
    (programs.folder / "fleet").mkdir()
    assert "no pipeline" in validate(programs, "fleet", 2).stderr
    programs.file("fleet/a.yaml", "id: [")
    programs.file("fleet/b.yaml", WRONG.replace("id: billing", "# with no id"))
    said = validate(programs, "fleet", 2).stderr
    assert "a.yaml" in said and "needs one" in said and "b.yaml:15" in said


def test_values_that_cannot_be_read_are_all_listed(programs, daemon):
    path = programs.file("billing.yaml", WRONG.replace("pk_test_hunter2", "{from_env: NOT_SET}")
                         .replace("rate_limit: fast", "poll_interval: soon"))
    unread = [("6", "source.stripe.api_key"), ("7", "source.stripe.poll_interval")]
    others = [each for each in FOUND if each[0] not in ("6", "7")]
    for command in "apply", "create":
        assert blamed(daemon.ctl("pipeline", command, "-f", path, expect=2)) == unread + others
    assert blamed(programs.run(programs.syncd, "check", "-c", path, expect=2)) == unread + others
    assert blamed(validate(programs, path, 2)) == unread[1:] + others


def test_an_unread_value_is_never_stored(programs, daemon, paused):
    daemon.create("billing", paused)
    path = programs.file("new.yaml", json.dumps(
        {**paused, "id": "billing", "labels": {"team": {"from_env": "NOT_SET"}}}))
    env = {"VISUAL": f"cp {path}", "SYNCD_SOCKET": str(daemon.socket)}
    for command in ["apply", "-f", path], ["create", "-f", path], ["edit", "billing"]:
        ended = programs.run(programs.syncctl, "pipeline", *command, expect=2, env=env)
        assert blamed(ended) == [("1", "labels.team")]
    assert not daemon.get("/pipelines/billing").get("labels")


def test_revalidate_objects_names_streams_or_types_of_object(programs, paused):
    paused["source"]["stripe"]["revalidate_objects"] = [
        "Customers", "radar.early_fraud_warning", "invoce"]
    ended = validate(programs, programs.file("a.yaml", json.dumps({**paused, "id": "one"})), 2)
    assert blamed(ended) == [("1", "source.stripe.revalidate_objects[2]")]
    assert 'nearest is "invoice"' in ended.stderr


def test_the_daemons_folder_gets_the_same_verdict(programs, new_daemon, paused):
    (programs.folder / "fleet").mkdir()
    programs.file("fleet/billing.yaml", WRONG)
    flags = "--pipelines", programs.folder / "fleet"
    checked = programs.run(programs.syncd, "serve", "--check-config", *flags, expect=2)
    assert blamed(checked) == FOUND
    programs.file("fleet/unread.yaml", json.dumps({**paused, "id": "unread", "labels": {
        "a": {"from_env": "NOT_SET"}, "b": {"from_env": "NOR_THIS"}}}))
    daemon = new_daemon("syncd", *flags).start()
    eventually(lambda: "NOR_THIS" in daemon.log and "streams[3]" in daemon.log)
    assert re.findall(r"billing\.yaml:(\d+): (\S+): ", daemon.log) == FOUND
    assert "hunter2" not in daemon.log and not daemon.get("/pipelines")["data"]
