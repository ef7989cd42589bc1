"""Fleets as files: syncctl's apply, edit and label, its selectors, and its completions."""

import json
import shlex

import pytest

from fakes.stripe import API_KEY
from harness import ROOT


@pytest.fixture
def declare(stripe):
    """declare("one", team="a") gives a paused pipeline as YAML, in 13 lines."""
    return lambda name, team="a": f"""\
---
id: {name}
desired_status: paused
labels: {{team: {team}, country: no}}
source:
  type: stripe
  stripe:
    credential_id: live
    base_url: {stripe.url}
destination: {{type: sqlite, sqlite: {{path: {name}.db}}}}
streams:
- name: customer
- name: coupon
"""


CREDENTIAL = "---\nid: live\ntype: stripe\nstripe: {api_key: {from_env: KEY}}\n"


@pytest.fixture
def ctl(programs, daemon):
    def run(line, stdin=None, expect=0, **env):
        return programs.run(programs.syncctl, *shlex.split(line), stdin=stdin, expect=expect,
                            env={"SYNCD_SOCKET": str(daemon.socket), "KEY": API_KEY,
                                 "TMPDIR": str(programs.folder), **env})

    return run


@pytest.fixture
def fleet(ctl, declare):
    """The pipelines one and two of team a, and six of team b."""
    ctl("pipeline apply --skip-check -f -",
        CREDENTIAL + declare("one") + declare("two") + declare("six", "b"))


def wishes(daemon):
    return {each["id"]: each["desired_status"] for each in daemon.get("/pipelines")["data"]
            if each["desired_status"] != "deleted"}


def test_a_folder_is_rehearsed_applied_and_applied_again(ctl, daemon, programs, declare, account):
    account.seed("customer", 3)
    (programs.folder / "fleet/team").mkdir(parents=True)
    active = declare("one").replace("desired_status: paused\n", "")
    programs.file("fleet/team/ONE.YML", "\ufeff" + active.replace("\n", "\r\n"))
    programs.file("fleet/z.json", {"id": "live", "type": "stripe",
                                   "stripe": {"api_key": {"from_file": "live.key"}}})
    programs.file("fleet/live.key", f"\ufeff{API_KEY}\r\n")
    programs.file("fleet/.hidden.yaml", "not: [this")

    planned = ctl("pipeline apply -f fleet --dry-run").stdout
    assert '  + stripe.api_key: "********"\n' in planned and '+ labels.country: "no"' in planned
    assert daemon.get("/credentials")["data"] == [] and wishes(daemon) == {}
    assert ctl("pipeline apply -f fleet/").stdout.splitlines() == [
        "created credential live", "created pipeline one",
        "2 created, 0 updated, 0 deleted, 0 unchanged"]
    daemon.reaches("one", "ready")
    assert (programs.folder / "fleet/team/one.db").exists()

    ctl("pipeline pause one")
    generation = daemon.reaches("one", "paused")["generation"]
    assert ctl("pipeline apply -f fleet").stdout == "0 created, 0 updated, 0 deleted, 2 unchanged\n"
    assert daemon.get("/pipelines/one")["generation"] == generation

    programs.file("fleet/team/ONE.YML", active.replace("coupon", "price").replace(": a,", ": b,"))
    programs.file("fleet/live.key", "sk_live_another")
    assert ctl("pipeline apply -f fleet --dry-run").stdout.splitlines()[:-1] == [
        "would update credential live", "  ~ stripe.api_key: (a new secret)",
        "would update pipeline one", '  ~ labels.team: "a" -> "b"',
        '  - streams: {"name":"coupon"}', '  + streams: {"name":"price"}']
    updated = json.loads(ctl("pipeline apply -f fleet/team/ONE.YML -o json").stdout)
    assert [(each["id"], each["action"]) for each in updated["data"]] == [("one", "updated")]
    assert wishes(daemon) == {"one": "paused"}


def test_every_invalid_document_is_located_and_nothing_changes(ctl, daemon, programs, declare):
    programs.file("a.yaml", declare("one") + declare("two").replace("coupon", "cupon")
                  + declare("six").replace("base_url", "base_ulr") + CREDENTIAL)
    errors = ctl("pipeline apply -f a.yaml", expect=2).stderr
    assert "error: a.yaml:26: " in errors and "error: a.yaml:35: " in errors
    assert daemon.get("/credentials")["data"] == [] and wishes(daemon) == {}
    twice = ctl("pipeline apply -f a.yaml -f -", declare("two"), expect=2).stderr
    assert "<stdin>:2: " in twice and "also declared at a.yaml:15" in twice


def test_prune_deletes_only_what_is_surely_meant(ctl, daemon, programs, declare, fleet):
    programs.file("empty.yaml", "# nothing\n")
    one = declare("one")
    unreachable = declare("new").replace("new.db", "absent/folder/new.db")
    for options, text, status, cause in [
        ("", one, 2, "needs a selector"),
        ("-l ''", one, 2, "a selector is"),
        ("-l team=", one, 2, "a selector is"),
        ("-l team!=c", one, 2, "needs a selector"),
        ("-l team=a", "", 2, "is empty"),
        ("-l team=a -f empty.yaml", one, 2, "is empty"),
        ("-l team=a", CREDENTIAL, 2, "would delete all"),
        ("-l team=b", one, 2, "would delete all"),
        ("-l team=a", one + "typo: 1\n", 2, "<stdin>:14: "),
        ("-l team=a", one + unreachable, 1, "2 of 3 were not applied"),
    ]:
        assert cause in ctl(f"pipeline apply -f - --prune {options}", text, expect=status).stderr
    prune = "pipeline apply -f - --prune -l team=a"
    assert "would delete pipeline two\n" in ctl(f"{prune} --dry-run", one).stdout
    assert sorted(wishes(daemon)) == ["one", "six", "two"]
    assert "deleted pipeline two\n" in ctl(prune, one).stdout
    assert ctl(prune, one).stdout == "0 created, 0 updated, 0 deleted, 1 unchanged\n"
    assert sorted(wishes(daemon)) == ["one", "six"]


def test_one_apply_can_change_a_key_and_prune_a_pipeline_that_used_it(ctl, daemon, declare, fleet):
    ctl("pipeline apply -f - --skip-check --prune -l team=a", CREDENTIAL + declare("one"),
        KEY="sk_test_another")
    assert sorted(wishes(daemon)) == ["one", "six"]


def test_labels_select_pipelines(ctl, daemon, fleet):
    def listed(options):
        page = json.loads(ctl(f"pipeline list -o json {options}").stdout)
        return [each["id"] for each in page["data"]], page["has_more"]

    ctl("pipeline label two note=x,y country-")
    assert listed(r"-l 'team=a,note=x\,y'") == (["two"], False)
    assert listed("-l country -l team!=a") == (["six"], False)
    assert listed("-n 1 --starting-after one") == (["six"], True)
    assert ctl("pipeline start -l team=a").stdout.count("starting pipeline") == 2
    assert "1 of 2" in ctl("pipeline pause absent two", expect=1).stderr
    assert "no pipeline matches" in ctl("pipeline pause -l team=c", expect=1).stderr
    for line in "delete -l team=a", "delete -y", "delete -y -l ''", "delete -y six -l team=a":
        ctl(f"pipeline {line}", expect=2)
    assert wishes(daemon) == {"one": "active", "two": "paused", "six": "paused"}
    ctl("pipeline delete -y -l team=a")
    assert wishes(daemon) == {"six": "paused"}


def test_an_edit_is_applied_or_else_kept(ctl, daemon, programs, pipeline, sqlite):
    daemon.create("one", {**pipeline(sqlite, ["customer"]), "labels": {"team": "a", "n": "1"},
                          "desired_status": "paused"})

    def edit(editor, expect=0):
        process = ctl("pipeline edit one", EDITOR=editor, expect=expect)
        drafts = list(programs.folder.glob("syncctl-*.yaml"))
        assert all(str(draft) in process.stderr for draft in drafts)
        kept = [draft.rename(programs.folder / "kept.yaml").read_text() for draft in drafts]
        return process, kept

    shown, kept = edit("cat")
    assert "name: customer" in shown.stdout and API_KEY not in shown.stdout and not kept
    keys = {line.split(":")[0] for line in shown.stdout.splitlines() if line[:1].isalpha()}
    assert keys == {"id", "source", "destination", "streams", "labels", "desired_status"}
    assert edit("false", expect=1)[1] == []
    changed, kept = edit("sed -i 's/team: a/team: b/'")
    assert changed.stdout == 'updated pipeline one\n  ~ labels.team: "a" -> "b"\n' and not kept

    refused, (text,) = edit("sed -i s/customer/custmer/", expect=2)
    assert f".yaml:{text.splitlines().index('- name: custmer') + 1}: " in refused.stderr

    programs.file("race", f"{programs.syncctl} pipeline label one n=2; sed -i s/customer/price/ $1")
    assert "generation" in edit("sh race", expect=1)[0].stderr
    assert daemon.get("/pipelines/one")["streams"] == [{"name": "customer"}]
    ctl("pipeline apply -f kept.yaml")
    assert daemon.get("/pipelines/one")["streams"] == [{"name": "price"}]


def test_a_path_typed_in_an_edit_starts_from_the_current_folder(ctl, daemon, programs, pipeline,
                                                                sqlite):
    relative = {"type": "sqlite", "sqlite": {"path": "old.db"}}
    daemon.create("one", {**pipeline(sqlite, ["customer"]), "destination": relative,
                          "desired_status": "paused"})

    def path_after(change):
        ctl("pipeline edit one", EDITOR=f"sed -i {change}")
        return daemon.get("/pipelines/one")["destination"]["sqlite"]["path"]

    assert path_after("s/customer/coupon/") == "old.db"
    assert path_after("s/old.db/new.db/") == str(programs.folder / "new.db")


def test_create_and_sync_take_the_same_yaml(ctl, programs, declare, account, sqlite):
    account.seed("customer", 3)
    text = declare("copy").replace("credential_id: live", "api_key: {from_env: KEY}")
    programs.file("good.yaml", text)
    programs.file("bad.yaml", text.replace("coupon", "cupon"))
    programs.run(programs.syncd, "sync", "--config", "good.yaml", env={"KEY": API_KEY})
    assert sqlite.count("customer") == 3
    assert "bad.yaml:13: " in programs.run(programs.syncd, "sync", "--config", "bad.yaml",
                                           env={"KEY": API_KEY}, expect=2).stderr
    assert "bad.yaml:13: " in ctl("pipeline create -f bad.yaml", expect=2).stderr
    ctl("pipeline create -f good.yaml")
    assert "1 unchanged" in ctl("pipeline apply -f good.yaml").stdout


# Each runs the completion of $2 outside a line editor, and prints what it offers.
SHELLS = {
    "bash": 'compopt() { echo FILES; }; . "$1/syncctl"; COMP_LINE=$2 COMP_POINT=${#2}; _syncctl;'
            'printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": 'compset() { :; }; _files() { echo FILES; }; words=("${(@s: :)2}"); CURRENT=$#words;'
           '_describe() { print -l -- ${(M)${${(P)2}%%:*}:#${words[-1]#--*=}*}; }; . $1/_syncctl',
}


def test_shells_complete_commands_options_and_ids(programs, daemon, fleet):
    for typed, offers in [
        ("", "pipeline credential job status validate"), ("-o json pipeline a", "apply"),
        ("pipeline apply --pr", "--prune"), ("pipeline apply -f ", "FILES"),
        ("pipeline pause one ", "one six two"), ("pipeline list --credential=", "live"),
    ]:
        for shell, script in SHELLS.items():
            line = f"{programs.syncctl} --socket={daemon.socket} {typed}"
            shown = programs.run(shell, "-c", script, shell, ROOT / "contrib/completions", line)
            assert shown.stdout.split() == offers.split(), shown
