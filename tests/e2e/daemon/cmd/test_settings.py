"""The config file, --check-config, and what systemd is told."""

import os
import re
import socket

from harness import TIMEOUT, eventually
from harness.remote import ADMIN_TOKEN, Remote
from harness.volumes import project


def test_a_flag_wins_over_the_file_and_the_file_over_the_environment(new_daemon, programs):
    config = programs.file("syncd.json", '\ufeff{\r\n"workers": 3, "allow": []\r\n}\r\n')
    for flags, workers in ([], 3), (["--workers", "2"], 2):
        daemon = new_daemon(f"syncd{workers}", "--config", config, *flags)
        assert daemon.start({"SYNCD_WORKERS": "4"}).get("/status")["workers"]["limit"] == workers


def test_checking_names_each_mistake_and_makes_nothing(programs):
    remote, data = Remote(programs), programs.folder / "data"
    good = {"data_dir": str(data), "listen": f"localhost:{remote.port}", "token_file": "tokens"}

    def check(settings, expect):
        return programs.run(programs.syncd, "serve", "--check-config", "--config",
                            programs.file("syncd.json", settings), expect=expect)

    assert "valid" in check(good, 0).stdout
    programs.file("returns", "# who\r\n# may call\rci admin short\r")
    programs.file("short", "\na read short")
    programs.file("twice", f"a read {ADMIN_TOKEN}\nb admin {ADMIN_TOKEN}")
    for settings, complaint in [
            ('{"workers": 1,\n}', "syncd.json:2"),
            ({"worker": 1}, 'the nearest is "workers"'),
            ({"workers": 0}, "workers"),
            ({"listen": good["listen"]}, "needs --token-file"),
            ({**good, "listen": f"0.0.0.0:{remote.port}"}, "needs TLS"),
            ({**good, "tls_cert": "absent.pem"}, "absent.pem: No such file"),
            ({**good, "token_file": "short"}, "line 2: the token must be"),
            ({**good, "token_file": "returns"}, "line 3: the token must be"),
            ({**good, "token_file": "twice"}, "line 2: an earlier line"),
            ({**good, "allow": ["postgres://me:hunter2@127.0.0.1"]}, "--allow, entry 1"),
            ({**good, "allow": [str(programs.folder)]}, "covers the daemon's own")]:
        said = check(settings, 2).stderr
        assert complaint in said and ADMIN_TOKEN not in said and "hunter2" not in said
    assert not data.exists()


def test_all_bad_values_are_listed_with_their_lines(programs):
    config = programs.file("syncd.yaml", "worker: 1\nlease: soon\nlog_level: loud\nclients: 0\n"
                           "store: {from_env: NOT_SET}\nprobe_listen: nowhere\nworkers: 1\n")
    said = programs.run(programs.syncd, "serve", "--check-config", "-c", config, "--workers", "0",
                        expect=2).stderr
    assert sorted(re.findall(r"syncd.yaml:(\d)", said)) == list("123456")
    assert "error: --workers must be" in said


def test_syncctl_finds_the_socket_in_the_data_folder(programs):
    env = {"SYNCD_DATA_DIR": str(programs.folder / "data")}
    said = programs.run(programs.syncctl, "status", env=env, expect=1).stderr
    assert f"{env['SYNCD_DATA_DIR']}/syncd.sock" in said


def test_a_mounted_secret_is_read_again_when_it_is_rotated(new_daemon, programs):
    remote, secret = Remote(programs), programs.folder / "secret"
    project(secret, {"tokens": f"old admin {ADMIN_TOKEN}"})
    new_daemon("syncd", *remote.flags[:-1], secret / "tokens").start()
    remote.api("GET", "/pipelines", expect=200)
    project(secret, {"tokens": f"new admin {ADMIN_TOKEN}2"})
    eventually(lambda: remote.api("GET", "/pipelines").status == 401)
    remote.api("GET", "/pipelines", token=ADMIN_TOKEN + "2", expect=200)


def test_systemd_hears_of_readiness_and_of_the_stop(new_daemon):
    name = f"syncd-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(TIMEOUT)
        daemon = new_daemon()
        daemon.process = daemon.spawn({"NOTIFY_SOCKET": f"@{name}"})
        assert systemd.recv(100) == b"READY=1"
        assert daemon.get("/ready") == {"ready": True}
        daemon.stop()
        assert systemd.recv(100) == b"STOPPING=1"
