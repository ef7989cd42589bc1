"""Commands on many pipelines at once, and apply for a fleet of tenants."""

import json
import shlex

import pytest

from fakes.stripe import API_KEY
from harness import Sqlite, eventually

MANY = 20  # more than syncctl has under way at a time
OTHER_KEY = "sk_live_anotherKey0123456789"


@pytest.fixture
def ctl(programs, daemon):
    def run(line, stdin=None, expect=0):
        return programs.run(programs.syncctl, *shlex.split(line), stdin=stdin, expect=expect,
                            env={"SYNCD_SOCKET": str(daemon.socket), "KEY": API_KEY})

    return run


@pytest.fixture
def defaults(stripe):
    return f"""\
defaults:
  labels: {{fleet: main}}
  source:
    type: stripe
    stripe:
      api_key: {{from_env: KEY}}
      base_url: {stripe.url}
      rate_limit: 1000
      events_overlap: 1
      poll_interval: 1h
  destination: {{type: sqlite}}
  streams: [{{name: coupon}}, {{name: product}}]
"""


def tenant(name, *lines):
    return "\n".join([f"---\nid: {name}\ndestination: {{sqlite: {{path: {name}.db}}}}", *lines, ""])


def credential(name, key):
    return f"---\nid: {name}\ntype: stripe\nstripe: {{api_key: {key}}}\n"


def using(name):
    return f"source: {{stripe: {{api_key: null, credential_id: {name}}}}}"


def outcomes(process):
    return {each["id"]: each["ok"] for each in json.loads(process.stdout)["data"]}


def test_each_command_takes_a_selector_and_tells_the_truth(ctl, daemon, programs, defaults, stripe,
                                                           account):
    coupon = account.add("coupon")
    stripe.add_key(OTHER_KEY)
    names = [f"t{number:02}" for number in range(MANY)]
    applied = ctl("pipeline apply -f - --wait", defaults + "".join(map(tenant, names[1:])) + tenant(
        names[0], f"source: {{stripe: {{api_key: {OTHER_KEY}}}}}") + tenant(
        "apart", "labels: {fleet: other}", "desired_status: paused"))
    assert applied.stdout.count(": ready\n") == MANY and "apart: paused\n" in applied.stdout
    assert all(Sqlite(programs.folder / f"{name}.db").count("coupon") == 1 for name in names)
    assert ctl("pipeline check -l fleet=main").stdout == "".join(f"{name}: ok\n" for name in names)

    Sqlite(programs.folder / "t07.db").query("UPDATE coupon SET _raw_data = json_set(_raw_data,"
                                             " '$.name', 'wrong') WHERE id = ?", coupon)
    verified = ctl("pipeline verify -l fleet=main -o json", expect=1)
    assert outcomes(verified) == {name: name != "t07" for name in names}
    assert f"1 of {MANY} pipelines" in verified.stderr and "t07 --repair" in verified.stderr
    assert ctl("pipeline resync t07 t08").stdout.count(": done\n") == 2
    mixed = ctl("pipeline verify t07 apart absent -o json", expect=1)
    assert outcomes(mixed) == {"t07": True, "apart": False, "absent": False}

    stripe.revoke_key(OTHER_KEY)
    checked = ctl("pipeline check -l fleet=main -o json", expect=1)
    assert outcomes(checked) == {name: name != "t00" for name in names}
    assert ctl("pipeline label -l fleet=main tier=gold").stdout.count("labelled") == MANY
    assert daemon.get("/pipelines/t19")["labels"] == {"fleet": "main", "tier": "gold"}
    assert daemon.get("/pipelines/t00/history")["data"][0]["to"] == "ready"
    ctl("pipeline resync t00", expect=1)
    waited = ctl("pipeline wait -l tier -o json", expect=1)
    assert outcomes(waited) == {name: name != "t00" for name in names}
    assert "is in paused" in ctl("pipeline wait t01 apart --timeout 0.2", expect=1).stderr
    for command in "wait", "verify", "resync", "check", "setup", "label a=b":
        assert "no pipeline matches" in ctl(f"pipeline {command} -l absent", expect=1).stderr
        ctl(f"pipeline {command}", expect=2)

    ctl("pipeline delete -y --force -l tier")
    ctl("pipeline wait -l tier --for deleted")


def test_jobs_are_followed_side_by_side_and_through_a_restart(ctl, daemon, defaults, stripe):
    ctl("pipeline apply -f - --wait", defaults + tenant("one", "streams: [{name: customer}]")
        + tenant("two"))
    stripe.fail("hang", times=1, path="/v1/customers")
    verifying = daemon.start_ctl("pipeline", "verify", "-l", "fleet")
    eventually(lambda: "two: no differences remain" in verifying.stdout, "the second to end")
    assert "one: " not in verifying.stdout
    daemon.restart()
    assert "one: no differences remain" in verifying.wait(0).stdout


def test_setup_adds_the_columns_that_a_table_with_rows_lacks(ctl, daemon, pipeline, destination,
                                                             account):
    coupon = account.add("coupon", {"name": "spring"})
    daemon.create("books", {**pipeline(destination, ["coupon"]), "labels": {"team": "a"}})
    daemon.reaches("books", "ready")
    for targets, said in ("books", "set up pipeline books\n"), ("-l team=a", "books: ok\n"):
        destination.query("ALTER TABLE @coupon DROP COLUMN name")
        assert ctl(f"pipeline setup {targets}").stdout.endswith(said)
        assert destination.value("SELECT name FROM @coupon WHERE id = ?", coupon) == "spring"


def test_defaults_reach_their_file_or_those_that_extend_them(ctl, daemon, programs, defaults):
    (programs.folder / "fleet/base").mkdir(parents=True)
    programs.file("fleet/base/usual.yaml", "id: usual\n" + defaults.replace(
        "{type: sqlite}", "{type: sqlite, sqlite: {path: shared.db}}\n  desired_status: paused"))
    programs.file("fleet/a.yaml", "id: one\nextends: usual\nlabels: {fleet: null, own: x}\n"
                  + tenant("two", "extends: usual", "streams: [{name: price}]"))
    ctl("pipeline apply -f fleet")
    one, two = (daemon.get(f"/pipelines/{name}") for name in ("one", "two"))
    assert (one["labels"], two["labels"]) == ({"own": "x"}, {"fleet": "main"})
    assert two["streams"] == [{"name": "price"}]
    assert one["source"]["stripe"]["poll_interval"] == 3600
    assert [each["destination"]["sqlite"]["path"] for each in (one, two)] == [
        str(programs.folder / "fleet" / name) for name in ("base/shared.db", "two.db")]
    assert "2 unchanged" in ctl("pipeline apply -f fleet --prune -l fleet=main").stdout

    programs.file("alone.yaml", defaults)
    for options, text, cause in [
        ("-f fleet/a.yaml", "", "a.yaml:2: extends"),
        ("-f alone.yaml", tenant("six"), "and this file has none"),
        ("", defaults + "---\n" + defaults + tenant("six"), "also declared at <stdin>:1"),
        ("", defaults + "labels: {a: b}\n" + tenant("six"), "at most an id"),
        ("", defaults.replace("base_url", "base_ulr") + tenant("six"),
         "<stdin>:14: from the defaults at <stdin>:7: "),
    ]:
        assert cause in ctl(f"pipeline apply -f - {options}", text, expect=2).stderr


def test_a_dry_run_says_what_would_be_loaded_again(ctl, daemon, defaults, stripe):
    stripe.add_key(OTHER_KEY)
    ctl("pipeline apply -f - --wait", defaults + tenant("one"))

    def reloads(text):
        planned = ctl("pipeline apply -f - --dry-run", defaults + text).stdout
        return [line for line in planned.splitlines() if line.startswith("  !")]

    narrowed = tenant("one", "streams: [{name: coupon, exclude_fields: [name]}, {name: product},"
                      " {name: customer}]")
    assert reloads(narrowed) == ["  ! one would load again: coupon"]
    assert "every stream" in reloads(tenant("one").replace("one.db", "other.db"))[0]
    assert reloads(tenant("one", "labels: {a: b}") + tenant("new")) == []
    limited = credential("keys", f"{OTHER_KEY}, backfill_limit: 5") + tenant("one", using("keys"))
    assert reloads(limited) == ["  ! one would load again: coupon, product"]

    moved = credential("keys", OTHER_KEY) + tenant("one", using("keys"))
    assert reloads(moved) == []
    before = [len(stripe.requests_to(path)) for path in ("/v1/coupons", "/v1/products")]
    ctl("pipeline apply -f - --wait --skip-check", defaults + moved)
    assert daemon.get("/pipelines/one")["source"]["stripe"]["credential_id"] == "keys"
    assert reloads(limited) == ["  ! one would load again: coupon, product"]
    ctl("pipeline apply -f - --wait --skip-check", defaults + narrowed)
    assert [len(stripe.requests_to(path)) for path in ("/v1/coupons", "/v1/products")] == [
        before[0] + 1, before[1]]


def test_a_dry_run_can_assume_a_credential_by_its_id(daemon, paused):
    daemon.create("one", paused)
    del paused["source"]["stripe"]["api_key"]
    paused["source"]["stripe"]["credential_id"] = "next"
    daemon.api("PUT", "/pipelines/one?dry_run=true&assume_credentials=next", paused, expect=200)
    daemon.api("PUT", "/pipelines/one?dry_run=true", paused, expect=400)
    keys = {"id": "next", "type": "stripe", "stripe": {"api_key": API_KEY}}
    daemon.api("PUT", "/pipelines/one", {**paused, "assume_credentials": [keys]}, expect=400)
    assert daemon.get("/credentials")["data"] == []


def test_a_revoked_key_stops_only_its_tenant(ctl, daemon, defaults, stripe):
    def fleet(key, label):
        return defaults + credential("bad", key) + credential("good", API_KEY) + "".join(
            tenant(name, using(name), f"labels: {{step: {label}}}") for name in ("bad", "good"))

    ctl("pipeline apply -f - --wait", fleet(API_KEY, "a"))
    stripe.add_key(OTHER_KEY)
    stripe.revoke_key(OTHER_KEY)
    applied = ctl("pipeline apply -f - --wait -o json", fleet(OTHER_KEY, "b"), expect=1)
    assert "2 of 4 were not applied" in applied.stderr and 'credential "bad"' in applied.stderr
    assert [(each["id"], each["ok"]) for each in json.loads(applied.stdout)["waits"]] == [
        ("good", True)]
    assert [each["labels"]["step"] for each in daemon.get("/pipelines")["data"]] == ["a", "b"]

    for _ in "changed", "unchanged":
        waited = ctl("pipeline apply -f - --wait --skip-check", fleet(OTHER_KEY, "b"), expect=1)
        assert "1 of 2 pipelines are not ready" in waited.stderr
    for options in "--wait --dry-run", "--timeout 5":
        ctl(f"pipeline apply -f - {options}", fleet(API_KEY, "a"), expect=2)
