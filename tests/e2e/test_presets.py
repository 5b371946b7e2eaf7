"""Each built-in preset on its real program, and presets of the user's own."""

import os
import re
import sys
from pathlib import Path

import pytest

from harness import FIXTURES, check, need, wait_until
from servers import Nginx, Postgres, Redis, Server
from terminal import Window
from test_real_programs import private_java


class MariaDB(Server):
    def __init__(self, lab):
        self.binary = lab.copy(need("mariadbd"))
        self.socket = lab.dir / "mariadb.sock"
        (lab.dir / "data").mkdir()
        flags = ("--skip-grant-tables", "--skip-networking", "--user=root", "--skip-innodb")
        places = (f"--datadir={lab.dir}/data", f"--socket={self.socket}")
        self._start(lab, "--no-defaults", *flags, "--default-storage-engine=memory", *places)

    def query(self, text):
        return check(need("mariadb"), "--no-defaults", "-S", self.socket, "-Ne", text).strip()


def recognised(lab, pid, name):
    tracer = lab.trace("-p", pid, "--preset", "auto")
    assert f"using the preset '{name}'" in tracer.messages()
    return tracer


def test_postgres(lab):
    server = Postgres(lab)
    tracer = recognised(lab, server.pid, "postgres")
    server.psql("select 1;\nselect 2;\nselect 3;")
    assert tracer.stop().counts("postgresql:query", group="select ?;") == {"calls": 3}


def test_redis(lab):
    server = Redis(lab)
    tracer = recognised(lab, server.pid, "redis")
    server.cli("-r", 5, "get", "a")
    server.cli("-r", 3, "lpush", "b", "c")
    server.cli("-r", 4, "echo", "d")
    report = tracer.stop()
    calls = report.calls()
    assert (calls["getCommand"], calls["lpushCommand"], calls["echoCommand"]) == (5, 3, 4)
    assert "--end-at" in report.scope("echoCommand")["note"]


def test_nginx(lab):
    server = Nginx(lab)
    tracer = recognised(lab, server.pid, "nginx")
    assert [server.get() for _ in range(9)] == ["ok"] * 9
    server.reload()
    assert tracer.stop().calls() == {"request": 9}


def test_mariadb(lab):
    server = MariaDB(lab)
    wait_until(lambda: "ready for connections" in server.log.read_text(), "MariaDB")
    tracer = recognised(lab, server.pid, "mariadb")
    assert server.query("select 1 + 2; select 3 + 4").split() == ["3", "7"]
    assert tracer.stop().counts("mysql_parse", group="select ? + ?") == {"calls": 2}


def test_python(lab):
    python = lab.copy(sys.executable, "renamed")
    if "function__entry" not in check(need("readelf"), "-n", python):
        pytest.skip("this Python has no function probes")
    target = lab.start(python, "-I", FIXTURES / "calls.py")
    tracer = recognised(lab, target.pid, "python")
    target.cue()
    assert tracer.stop().counts("python:function", group="fibonacci") == {"calls": 465}


def test_python_is_left_in_peace_once_its_probe_is_removed(lab):
    python = lab.copy(sys.executable)
    notes = check(need("readelf"), "-n", python)
    if "function__entry" not in notes:
        pytest.skip("this Python has no function probes")
    offset = int(re.search(r"Name: line\n.*Semaphore: (\w+)", notes)[1], 16)
    target = lab.start(python, "-I", FIXTURES / "calls.py")
    moved = "DYN" in check(need("readelf"), "-h", python)
    base = int(Path(f"/proc/{target.pid}/maps").read_text().split("-")[0], 16) if moved else 0

    def traces_lines():
        with open(f"/proc/{target.pid}/mem", "rb", 0) as memory:
            return any(os.pread(memory.fileno(), 2, base + offset))

    window = Window(lab, "-p", target.pid, "-u", "python:function")
    window.see(r"^ python:function +0")
    assert traces_lines()
    window.press("x")
    wait_until(lambda: not traces_lines(), "the semaphore of python:line to fall")


def test_jvm(lab):
    target = lab.start(*private_java(lab), "Contend")
    tracer = recognised(lab, target.pid, "jvm")
    target.cue()
    assert tracer.stop().counts("hotspot:monitor__contended", group="Contend$Gate") == {"calls": 20}


def test_top_says_which_preset_it_uses(lab):
    server = Redis(lab)
    window = Window(lab, "-p", server.pid, size=(80, 24))
    window.see("Redis by command")
    window.press("c")
    assert f"scopetop stat -p {server.pid} --preset redis" in window.see_end()


def test_presets_of_the_users_own(lab):
    folder = lab.dir / "scopetop/presets"
    folder.mkdir(parents=True)
    (folder / "mine.preset").write_text("symbol = pingCommand\nfunction = pingCommand\n")
    (folder / "bad.preset").write_text("# a comment\n\nfunctoin = main\n")
    env = {**os.environ, "XDG_CONFIG_HOME": str(lab.dir)}
    fault = f"{folder}/bad.preset:3: unknown key 'functoin'; did you mean 'function'?"
    server = Redis(lab)

    tracer = lab.trace("-p", server.pid, "--preset", "auto", "-f", "getCommand", env=env)
    server.cli("ping")
    server.cli("get", "a")
    server.cli("set", "a", "b")
    report = tracer.stop()
    assert report.calls() == {"pingCommand": 1, "getCommand": 1} and fault in report.stderr

    for name, wanted in [("bad", fault), ("Mien", "did you mean 'mine'"), ("zzzzzz", "postgres")]:
        done = lab.run("stat", "-p", server.pid, "--preset", name, env=env)
        assert done.returncode == 1 and wanted in done.stderr
