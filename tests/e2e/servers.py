"""Private copies of Debian's servers, each on a unix socket in the Lab's directory."""

import os
import shutil
import signal
import socket
from pathlib import Path
from subprocess import DEVNULL

import pytest

from harness import cached, check, need, wait_until
from procfs import children, only_child


def _accepts(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


class Server:
    """Has `process` and `pid`. A `wrapper` is a command that runs it."""

    STOP_SIGNAL = signal.SIGTERM
    binary: Path
    socket: Path

    def _start(self, lab, *args, user=(), wrapper=()):
        self.log = lab.dir / f"{self.binary.name}.log"
        # The death signal ends it even if the test runner is killed.
        command = [need("setpriv"), *user, "--pdeathsig", "TERM", *wrapper, self.binary, *args]
        with open(self.log, "w") as log:
            self.process = lab.spawn(*command, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or self._answers(), self.binary.name)
        assert self.process.poll() is None, self.log.read_text()
        self.pid = only_child(self.process.pid) if wrapper else self.process.pid

    def stop(self):
        if self.process.poll() is None:
            os.kill(self.pid, self.STOP_SIGNAL)
            self.process.wait()

    def _answers(self):
        return _accepts(self.socket)

    def children(self):
        return children(self.pid)


class Redis(Server):
    def __init__(self, lab, wrapper=(), program=None, name=None):
        self.binary = lab.copy(program or need("redis-server"), name)
        self.socket = lab.dir / "redis.sock"
        self._start(lab, "--port", 0, "--unixsocket", self.socket, "--save", "", wrapper=wrapper)

    def cli(self, *args, **options):
        return check(need("redis-cli"), "-s", self.socket, *args, **options).strip()

    def benchmark_command(self, *args):
        return [need("redis-benchmark"), "-s", self.socket, *args]

    def benchmark(self, *args):
        return check(*self.benchmark_command(*args))

    def start_gets_and_keys(self, lab, keys):
        """Quick GETs without a pause, and a slow KEYS five times a second."""
        self.benchmark("-t", "set", "-r", 10 * keys, "-n", keys, "-P", 100, "-q")
        lab.spawn(*self.benchmark_command("-t", "get", "-c", 2, "-l", "-q"), stdout=DEVNULL)
        slow = ("-r", -1, "-i", 0.2, "keys", "*x*")
        lab.spawn(need("redis-cli"), "-s", self.socket, *slow, stdout=DEVNULL)


class Postgres(Server):
    """Runs as `nobody`, since it refuses root."""

    USER = ("--reuid", "65534", "--regid", "65534", "--clear-groups")
    STOP_SIGNAL = signal.SIGINT

    def __init__(self, lab, wrapper=()):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        if not installed:
            pytest.skip("postgresql is not installed")
        self.bin = installed[-1].parent
        self.binary = lab.copy(installed[-1])
        self.data = lab.dir / "pgdata"
        self.socket = self.data / ".s.PGSQL.5432"
        template = cached(check(self.binary, "--version"), lambda path: self._initdb(lab, path))
        check("cp", "-a", template, self.data)
        check("chown", "-R", "65534:65534", self.data)
        settings = ("listen_addresses=", "fsync=off", "autovacuum=off", "shared_buffers=32MB")
        flags = [f"--{setting}" for setting in (*settings, "jit=off", "port=5432")]
        self._start(lab, "-D", self.data, "-k", self.data, *flags, user=self.USER, wrapper=wrapper)
        # Its children have process groups of their own, and it holds System V shared memory.
        lab.cleanup.callback(self.stop)

    def _initdb(self, lab, path):
        new = lab.dir / "initdb"
        new.mkdir()
        os.chown(new, 65534, 65534)
        flags = ("--no-sync", "--no-locale", "--wal-segsize=1", "-A", "trust", "-U", "postgres")
        check(need("setpriv"), *self.USER, self.bin / "initdb", *flags, new, cwd=new)
        shutil.move(new, path)

    def _answers(self):
        state = self.data / "postmaster.pid"
        return state.exists() and "ready" in state.read_text().split()

    def client_command(self, program, *args):
        login = ["-h", self.data, "-p", 5432, "-U", "postgres"]
        return [self.bin / program, *login, *args, "postgres"]

    def psql(self, script):
        """Runs a script, going on after errors, and returns the rows."""
        return check(*self.client_command("psql", "-XqAt"), input=script).strip()

    def pgbench(self, *args):
        return check(*self.client_command("pgbench", *args))


class Nginx(Server):
    """Two workers that answer "ok"."""

    def __init__(self, lab):
        self.binary = lab.copy(need("nginx"))
        self.socket = lab.dir / "nginx.sock"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = " ".join(f"{kind}_temp_path {lab.dir}/{kind};" for kind in kinds)
        config = lab.dir / "nginx.conf"
        config.write_text(
            f"""
            daemon off; worker_processes 2; pid {lab.dir}/nginx.pid; error_log stderr; events {{}}
            http {{ access_log off; {temporary}
                    server {{ listen unix:{self.socket}; return 200 ok; }} }}"""
        )
        self._start(lab, "-p", lab.dir, "-e", "stderr", "-c", config)
        wait_until(lambda: len(self.children()) == 2, "nginx's workers")

    def get(self, path="/"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            return client.makefile("rb").read().partition(b"\r\n\r\n")[2].decode()

    def reload(self):
        old = self.children()
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(now := self.children()) == 2 and not now & old, "new workers")
