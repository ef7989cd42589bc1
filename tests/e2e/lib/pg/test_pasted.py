"""Connection strings as they are pasted, wherever one is taken. test_url.c has every form."""

from urllib.parse import urlsplit

import pytest

from harness import Sync
from harness.remote import Remote, make_certificate


def as_jdbc(url, more=""):
    parts = urlsplit(url)
    return (f"jdbc:postgresql://{parts.hostname}:{parts.port}{parts.path}"
            f"?user={parts.username}&password={parts.password}{more}")


def into(**config):
    return {"type": "postgres", "postgres": config}


def test_flags_take_the_schema_that_a_url_names(programs, stripe, account, postgres, pipeline):
    account.seed("customer", 2)
    source = programs.file("source.json", {"source": pipeline(postgres)["source"]})
    url = as_jdbc(postgres.url, f"&currentSchema={postgres.schema}")
    programs.run(programs.syncd, "sync", "-c", source, "--streams", "Customers",
                 env={"DATABASE_URL": f'DATABASE_URL="{url}"'})
    postgres.assert_exact(account, "customer")


def test_the_clean_form_is_judged_and_stored(programs, new_daemon, paused, stripe):
    remote, clean = Remote(programs), "postgresql://me:********@127.0.0.1:9/app"
    new_daemon("syncd", *remote.flags, "--allow",
               f"{stripe.url},postgres://127.0.0.1:9/app").start()

    def put(expect, url, **more):
        body = {**paused, "destination": into(url=url, **more)}
        answer = remote.api("PUT", "/pipelines/one?skip_check=true", body, expect=expect)
        assert "hunter2" not in answer.text
        return answer.json

    url = "postgresql://me:hunter2@127.0.0.1:9/app"
    assert put(201, f"psql '{url}?schema=public'")["destination"] == into(url=clean)
    assert put(200, as_jdbc(url))["change"]["action"] == "unchanged"
    assert put(200, f"{url}?schema=app", schema="own")["destination"]["postgres"]["schema"] == "own"
    put(200, f"{url}?sslrootcert=system")
    put(403, "psql -h 127.0.0.1 -p 10 app")
    put(403, as_jdbc(url, "&HOST=127.0.0.2"))
    assert '"sslmod"' in put(400, f"{url}?sslmod=require")["error"]["message"]

    remote.api("POST", "/credentials", {"id": "house", **into(url=f"{url}?x=1")}, expect=400)
    remote.api("POST", "/credentials", {"id": "house", **into(url=url)}, expect=201)
    changed = remote.api("PATCH", "/credentials/house", {"postgres": {"url": as_jdbc(url)}},
                         expect=200)
    assert changed.json["postgres"] == {"url": clean}


def test_the_store(programs, new_daemon, store):
    flags = [as_jdbc(flag, "&pgbouncer=true") if "://" in str(flag) else flag
             for flag in store.flags()]
    assert flags != list(store.flags())
    assert new_daemon("syncd", *flags).start().get("/pipelines")["data"] == []


def test_verify_full_uses_the_systems_authorities(programs, stripe, postgres):
    if not postgres.ca:
        pytest.skip("POSTGRES_CA is not set")

    def check(query, authorities, expect):
        config = Sync(programs, stripe, postgres).config(["customer"])
        config["destination"]["postgres"]["url"] = f"{postgres.url.partition('?')[0]}?{query}"
        ended = programs.run(programs.syncd, "check", "-c", programs.file("one.json", config),
                             env={"SSL_CERT_FILE": str(authorities)}, expect=expect)
        return ended.stdout + ended.stderr

    other, _ = make_certificate(programs)
    for query in "sslmode=verify-full", "sslrootcert=system":
        check(query, postgres.ca, 0)
        assert "certificate verify failed" in check(query, other, 1)
    assert "certificate verify failed" in check("sslmode=verify-full", "", 1)
    assert "needs sslmode=verify-full" in check("sslrootcert=system&sslmode=require", other, 2)
