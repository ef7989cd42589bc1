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
        ("1:30", 0, "which are the minutes"),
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
