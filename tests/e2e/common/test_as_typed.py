"""Files as editors save them, and times as people type them."""

import json

from harness.remote import Remote, make_certificate


def saved_on_windows(text):
    return "\ufeff" + text.replace("\n", " \r\n") + "\r\n\r\n"


def test_every_file_of_the_daemon(programs, new_daemon, paused, sqlite, stripe):
    certificate, key = make_certificate(programs)
    remote = Remote(programs, programs.file("authority.pem", certificate.read_text()))
    store_key = programs.file("store.key", "aB" * 32 + "\n")
    config = programs.file("syncd.json", {"tls_cert": str(certificate), "tls_key": str(key),
                                          "allow": f"{sqlite.path}\n{stripe.url.upper()}",
                                          "lease": "1 min", "key_file": str(store_key)})
    for path in certificate, key, remote.token_file, store_key, config:
        programs.file(path.name, saved_on_windows(path.read_text())).chmod(0o600)
    new_daemon("syncd", *remote.flags, "--config", config).start()
    remote.api("POST", "/pipelines?skip_check=True", paused, expect=201)
    assert remote.api("GET", "/pipelines?status=Error&stale=2+days").json["data"] == []


def test_times_in_a_pipeline_file(programs, daemon, paused):
    def apply(poll_interval, gte, expect):
        paused["source"]["stripe"]["poll_interval"] = poll_interval
        paused["streams"][0]["time_range"] = {"gte": gte}
        text = saved_on_windows(json.dumps({**paused, "id": "one"}, indent=1))
        return daemon.ctl("pipeline", "apply", "-f", programs.file("ONE.JSON", text), expect=expect)

    apply("1h 30 min", "31 Jan 2026", 0)
    assert daemon.get("/pipelines/one")["source"]["stripe"]["poll_interval"] == 5400
    for poll_interval, gte, cause in [
        ("1M", 0, "minutes or months"),
        ("1:30", 0, "write 1h30m or 1m30s"),
        (5, 20260131, "a date or Unix seconds"),
        (5, "2026", "a date or Unix seconds"),
        (5, 1769817600000, "milliseconds"),
        (5, "01/02/2026", "which is the day"),
    ]:
        refused = apply(poll_interval, gte, None)
        assert refused.returncode and cause in refused.stdout + refused.stderr, refused

    for time, cause in [("1.2.2026", "which is the day"), ("2026-01-31T09:00+01:00", "%2B")]:
        assert cause in daemon.api("POST", f"/pipelines/one/resync?created_after={time}",
                                   expect=400).text
    assert "10 years" in daemon.api("GET", "/pipelines?stale=4000d", expect=400).text
    assert "months" in daemon.ctl("pipeline", "wait", "one", "--timeout", "2M", expect=2).stderr


def test_names_labels_and_keys(programs, daemon, paused, stripe, account):
    customer = account.seed("customer", 1)[0]
    source = paused["source"]["stripe"]
    source.update(api_key=f'\u00a0"{source["api_key"]}" ', revalidate_objects=["Customers"])
    name = "7f3e9b1c-0a52-4d6e-9c11-52d1a4b0e8f7"
    path = programs.file("one.yaml", f"""\
id: {name}
labels: {{tenant: 1234, version: 1.10, live: true}}
streams: [Customers, Payment Intents, {{name: invoice-items, exclude_fields: [description]}}]
schedules: [{{cron: "@yearly", run: verify, streams: [PaymentIntents]}}]
source: {json.dumps(paused["source"])}
destination: {json.dumps(paused["destination"])}
""")
    daemon.ctl("pipeline", "create", "-f", path,
               "--streams", "customer, payment intent,invoiceitem")
    assert "1 unchanged" in daemon.ctl("pipeline", "apply", "-f", path).stdout
    stored = daemon.get(f"/pipelines/{name}")
    assert stored["labels"] == {"tenant": "1234", "version": "1.10", "live": "true"}
    assert stored["streams"] == [{"name": "customer"}, {"name": "payment_intent"},
                                 {"name": "invoiceitem", "exclude_fields": ["description"]}]
    assert stored["schedules"][0]["streams"] == ["payment_intent"]
    assert stored["source"]["stripe"]["revalidate_objects"] == ["customer"]
    changed = daemon.api("PATCH", f"/pipelines/{name}", {"labels": {"tenant": 5}}, expect=200)
    assert changed.json["labels"] == {"tenant": "5"}

    daemon.reaches(name, "ready")
    daemon.ctl("pipeline", "verify", name, "--streams", "Customers")
    daemon.ctl("pipeline", "refresh", name, "CUSTOMERS", customer)
    assert "payment_intent" in programs.run(programs.syncd, "schema", "-c", path).stdout


def test_the_daemons_config_in_yaml(programs):
    def check(text, expect):
        return programs.run(programs.syncd, "serve", "--check-config", "--config",
                            programs.file("syncd.yaml", text), expect=expect)

    assert "one object" in check("# cut short\n", 2).stderr
    check("workers: 4\nlease: 1 min\nallow:\n  - https://example.com\n", 0)
    said = check("worker: 4\nzzzz: 1\nlease: [1]\n", 2).stderr
    assert [line.split("syncd.yaml:")[1] for line in said.splitlines()] == [
        '1: worker: unknown key; the nearest is "workers"', "2: zzzz: unknown key",
        "3: lease: must be a string or a number"]
