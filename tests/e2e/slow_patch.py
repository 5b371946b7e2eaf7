"""`make test-patched`: real servers with every function patched, whose answers are checked while
the tracer is killed KILLS times."""

import contextlib
import os
import platform
import random
import signal
import socket
import threading
import time

import pytest

from harness import wait_until
from procfs import code_checksum, patched

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is patched")

KILLS = int(os.environ.get("KILLS", "2"))
SEED = int(os.environ.get("SOAK_SEED", "1"))


class RedisWork:
    """With its watchdog on, Redis answers SIGALRM by logging a stack trace from the handler."""

    SIGNAL = signal.SIGALRM

    def __init__(self, server):
        self.server, self.total = server, 0
        server.cli("config", "set", "watchdog-period", 1_000_000)
        server.cli("config", "set", "loglevel", "warning")
        self.client = socket.socket(socket.AF_UNIX)
        self.client.connect(str(server.socket))

    def signalled(self):
        return [self.server.pid]

    def round(self, chance):
        numbers = chance.sample(range(100, 1000), 20)
        self.total += sum(numbers)
        asked = [f"rpush list {' '.join(map(str, numbers))}", "sort list", "del list"]
        asked += [f"incrby total {sum(numbers)}", f'eval "return {numbers[0]} * {numbers[1]}" 0']
        answers = [":20", "*20", *(f"$3\r\n{number}" for number in sorted(numbers)), ":1"]
        answers += [f":{self.total}", f":{numbers[0] * numbers[1]}"]
        expected = "".join(f"{line}\r\n" for line in answers).encode()
        self.client.sendall("".join(f"{line}\r\n" for line in asked).encode())
        assert self.client.recv(len(expected), socket.MSG_WAITALL) == expected
        time.sleep(0.001)


class PostgresWork:
    """Each round has a backend of its own, so children are forked all the while."""

    SIGNAL = signal.SIGUSR1

    def __init__(self, server):
        self.server, self.total = server, 0
        server.psql("CREATE TABLE total AS SELECT 0::bigint AS n;")

    def signalled(self):
        with contextlib.suppress(OSError):
            return list(self.server.children())
        return []

    def round(self, chance):
        count = chance.randrange(100, 300)
        self.total += count
        rows = self.server.psql(
            f"""UPDATE total SET n = n + {count} RETURNING n;
                SELECT sum(i), max(i::text) FROM generate_series(1, {count}) i;
                SELECT 1 / 0;
                SELECT count(*) FROM generate_series(1, {count}) a
                    JOIN generate_series(1, {count}) b ON a = 2 * b;"""
        )
        assert rows.split() == [str(self.total), f"{count * (count + 1) // 2}|99", str(count // 2)]


@contextlib.contextmanager
def under_load(work):
    """Gives a list that grows with each right answer."""
    done, errors, stop = [], [], threading.Event()

    def ask():
        chance = random.Random(1)
        try:
            while not stop.is_set():
                done.append(work.round(chance))
        except Exception as error:
            errors.append(error)

    def pester():
        while not stop.wait(0.05):
            for pid in work.signalled():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, work.SIGNAL)

    threads = [threading.Thread(target=run, daemon=True) for run in (ask, pester)]
    for thread in threads:
        thread.start()

    def answers(count):
        goal = len(done) + count
        wait_until(lambda: errors or len(done) >= goal, "answers", 120)
        assert not errors, work.server.log.read_text()[-3000:]

    try:
        yield answers
    finally:
        stop.set()
        for thread in threads:
            thread.join(60)
    assert not errors


def kill_at_random(lab, server, args, chance):
    """Most of a start goes on planning, so each kill is timed from a change to the code."""
    before = code_checksum(server.pid, server.binary)
    tracer = lab.scopetop("stat", *args, "-o", "/dev/null", wait=False)
    moment = chance.choice(["first write", "patching", "tracing", "restoring"])
    wait_until(lambda: code_checksum(server.pid, server.binary) != before, "a write", 120)
    if moment == "patching":
        end = time.monotonic() + chance.uniform(0, 2)
        wait_until(lambda: time.monotonic() > end or "tracing" in tracer.messages(), "the moment")
    elif moment != "first write":
        wait_until(lambda: "scopetop: tracing" in tracer.messages(), "the start", 120)
    if moment == "restoring":
        tracer.send_signal(signal.SIGINT)
    time.sleep(chance.uniform(0, 0.2 if moment in ("tracing", "restoring") else 0.01))
    tracer.kill()
    tracer.wait()
    for pipe in (tracer.stdin, tracer.stdout):
        pipe.close()


@pytest.mark.timeout(300 + 30 * KILLS)
@pytest.mark.parametrize("name, kind", [("redis", RedisWork), ("postgres", PostgresWork)])
def test_kills(lab, request, name, kind):
    server = request.getfixturevalue(name)
    args = ("--patch", "-p", server.pid, "-f", f"{server.binary}:*")
    chance = random.Random(SEED)
    work = kind(server)
    first_children = server.children()
    with under_load(work) as answers:
        for _ in range(KILLS):
            kill_at_random(lab, server, args, chance)
            answers(2)
        tracer = lab.trace(*args, wait=False)
        wait_until(lambda: "scopetop: tracing" in tracer.messages(), "the start", 120)
        answers(10)
    # At rest: a jump in padding stays if a busy thread cannot be looked at.
    report = tracer.stop()
    work.round(chance)
    ways = [row["probe"] for row in report["scopes"]]
    print(f"{ways.count('patch')} of {len(ways)} patched, {report['events']} events")
    assert ways.count("patch") > 0.8 * len(ways), report.stderr[-3000:]
    # Any other child is the last round's backend, on its way out.
    for pid in (server.pid, *(server.children() & first_children)):
        assert not patched(pid, server.binary)
    assert "terminated by signal" not in server.log.read_text()
