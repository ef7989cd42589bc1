"""The Helm chart: what it refuses, and its pods, which run in the image with no cluster."""

import http.client
import json
import os
import re
import secrets
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from fakes.stripe import API_KEY
from harness import (ROOT, TIMEOUT, Postgres, Sqlite, disposable_postgres, eventually, free_port,
                     pipeline_config)
from harness.daemon import request
from harness.remote import READ_TOKEN, Remote
from harness.servers import SharedStore
from harness.volumes import project

CHART = ROOT / "contrib/helm/syncd"
SHARED = {"store": {"postgres": {"existingSecret": "store"}}, "keyFile": {"existingSecret": "key"}}
API = {"enabled": True, "tokensSecret": "tokens", "tlsSecret": "tls"}
MONITOR = {"serviceMonitor": {"enabled": True, "tokenSecret": "scraper"}}
EVERYTHING = {**SHARED, "replicas": 2, "api": API, "metrics": MONITOR,
              "webhooks": {"enabled": True}}
EXAMPLE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/containers.md").read_text(),
                                   re.S)[1])


def helm(values, *arguments):
    return subprocess.run(["helm", *arguments, CHART, "-f", "-"], input=json.dumps(values),
                          text=True, capture_output=True)


def render(values):
    """By kind and name."""
    done = helm(values, "template", "syncd")
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each
            for each in yaml.safe_load_all(done.stdout) if each}


class Pod:
    """Does a kubelet's part for the Deployment. `given` has Secrets and ConfigMaps by name."""

    def __init__(self, image, programs, trust, values, given):
        objects = render({"listenHost": "127.0.0.1", "probePort": free_port(), **values})
        given = {**given, **{name: each["data"] for (kind, name), each in objects.items()
                             if kind == "ConfigMap"}}
        spec = objects["Deployment", "syncd"]["spec"]["template"]["spec"]
        [self.spec] = spec["containers"]
        assert spec["securityContext"]["runAsUser"] == int(image.user)
        assert self.spec["securityContext"]["readOnlyRootFilesystem"]
        self.image, self.programs = image, programs
        self.writable, self.readable = {}, dict(trust)
        volumes = {each["name"]: each for each in spec["volumes"]}
        for mount in self.spec["volumeMounts"]:
            volume, folder = volumes[mount["name"]], programs.folder / secrets.token_hex(4)
            if mount.get("readOnly"):
                name = volume.get("secret", {}).get("secretName") or volume["configMap"]["name"]
                project(folder, given[name])
                self.readable[mount["mountPath"]] = folder
                continue
            if claim := volume.get("persistentVolumeClaim"):
                assert ("PersistentVolumeClaim", claim["claimName"]) in objects
            self.writable[mount["mountPath"]] = image.volume(folder)
        self.env = {}
        for each in self.spec["env"]:
            source = each.get("valueFrom", {}).get("secretKeyRef")
            self.env[each["name"]] = given[source["name"]][source["key"]] if source \
                else each["value"]
        self.ports = {each["name"]: each["containerPort"] for each in self.spec["ports"]}
        self.container = image.start(programs, self.spec["args"], self.writable, self.readable,
                                     self.env)
        for name in "startupProbe", "livenessProbe", "readinessProbe":
            eventually(lambda: self.ask("GET", **self.spec[name]["httpGet"]) == 200, name)

    def ask(self, method, port, path):
        assert self.container.process.returncode is None, self.container.process
        connection = http.client.HTTPConnection("127.0.0.1", self.ports[port], timeout=TIMEOUT)
        try:
            return request(connection, method, path, None, None, None).status
        except ConnectionError:
            return None

    def ctl(self, *arguments):
        return self.image.start(self.programs, arguments, self.writable, env=self.env,
                                entrypoint=["syncctl"]).process.wait(expect=0)

    def await_ready(self, pipeline):
        eventually(lambda: pipeline in self.ctl("pipeline", "list").stdout, pause=0.3)
        self.ctl("pipeline", "wait", pipeline, "--for", "ready")

    def stop(self):
        os.kill(self.container.first, signal.SIGTERM)
        self.container.process.wait(expect=0)


def books(stripe, destination):
    key = {"from_file": "/etc/syncd/secrets/stripe/key"}
    return {"id": "books", **pipeline_config(stripe, destination, ["customer"], api_key=key)}


@pytest.mark.parametrize("values", [{}, EVERYTHING, EXAMPLE])
def test_it_passes_lint(values):
    done = helm(values, "lint", "--strict")
    assert done.returncode == 0, done.stdout


def test_its_version_is_the_program_s(image):
    version = image.config["Labels"]["org.opencontainers.image.version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_one_pod_with_a_volume(image, programs, stripe, trust):
    files = {"books.yaml": books(stripe, Sqlite(Path("/var/lib/syncd/copy.db")))}
    pod = Pod(image, programs, trust,
              {"pipelines": {"files": files, "secrets": ["stripe"]}, "settings": {"workers": 3}},
              {"stripe": {"key": API_KEY}})
    pod.await_ready("books")
    assert pod.ctl("status", "--check", "-o", "json").json["workers"]["limit"] == 3
    pod.stop()
    Sqlite(pod.writable["/var/lib/syncd"] / "copy.db").assert_exact(stripe.account, "customer")


def test_two_pods_on_a_store_in_postgres(image, programs, stripe, trust, certificate):
    with disposable_postgres() as server, closing(SharedStore(server, programs)) as store, \
            closing(Postgres(server)) as copy:
        remotes = [Remote(programs, certificate[0]) for _ in range(2)]
        given = {"store": {"url": store.url}, "key": {"key": store.key_file.read_text()},
                 "tokens": {"tokens": remotes[0].token_file.read_text()},
                 "tls": {"tls.crt": certificate[0].read_text(),
                         "tls.key": certificate[1].read_text()},
                 "stripe": {"key": API_KEY},
                 "mine": {"books.json": json.dumps(books(stripe, copy))}}
        pods = [Pod(image, programs, trust, {
            **EVERYTHING, "api": {**API, "port": remote.port},
            "webhooks": {"enabled": True, "port": free_port()},
            "pipelines": {"existingConfigMap": "mine", "secrets": ["stripe"]}}, given)
            for remote in remotes]
        pods[0].await_ready("books")
        copy.assert_exact(stripe.account, "customer")
        for pod, remote in zip(pods, remotes):
            metrics = remote.api("GET", "/metrics", token=READ_TOKEN, expect=200).text
            assert "syncd_daemons 2\n" in metrics and "syncd_files_not_applied 0\n" in metrics
            assert pod.ask("GET", "webhooks", "/webhooks/books") == 405
        for pod in pods:
            pod.stop()


def with_file(text, **values):
    return {"pipelines": {"files": {"a.yaml": text}}, **values}


@pytest.mark.parametrize("values, complaint", [
    ({"replicas": 2}, "a store in SQLite has one daemon"),
    ({"store": SHARED["store"]}, "keyFile.existingSecret"),
    ({**SHARED, "store": {**SHARED["store"], "volume": {"existingClaim": "old"}}}, "syncd migrate"),
    ({"api": {**API, "tlsSecret": ""}}, "tlsSecret"),
    ({"api": {**API, "tokensSecret": ""}}, "tokensSecret"),
    ({"metrics": MONITOR}, "api.enabled"),
    ({"pipelines": {"files": {"a.yaml": "id: a"}, "existingConfigMap": "mine"}}, "not both"),
    ({"pipelines": {"files": {"books": "id: a"}}}, "books"),
    (with_file({"stripe": {"api_key": API_KEY}}), "holds a secret"),
    (with_file("url: postgres://me:hunter2@db/copy"), "holds a secret"),
    (with_file({"destination": {"type": "sqlite"}}, **SHARED), "writes to SQLite"),
    ({"settings": {"store": "postgres://db"}}, "settings.store"),
    ({"env": [{"name": "SYNCD_DATA_DIR", "value": "/tmp"}]}, "SYNCD_DATA_DIR"),
    ({"store": {"volume": {"accessMode": "ReadWriteMany"}}}, "accessMode"),
    ({"terminationGracePeriodSeconds": 10}, "terminationGracePeriodSeconds"),
    ({"runAsUser": 0}, "runAsUser"),
    ({"replicaCount": 2}, "replicaCount"),
])
def test_unsafe_values_are_refused(values, complaint):
    done = helm(values, "template", "syncd")
    assert done.returncode and complaint in done.stderr
    assert API_KEY not in done.stderr and "hunter2" not in done.stderr
