"""The config file, --check-config, and what systemd is told."""

import os
import socket

from harness import TIMEOUT
from harness.remote import ADMIN_TOKEN, Remote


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
            ({**good, "token_file": "twice"}, "line 2: an earlier line"),
            ({**good, "allow": ["postgres://me:hunter2@127.0.0.1"]}, "--allow, entry 1"),
            ({**good, "allow": [str(programs.folder)]}, "covers the daemon's own")]:
        said = check(settings, 2).stderr
        assert complaint in said and ADMIN_TOKEN not in said and "hunter2" not in said
    assert not data.exists()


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
