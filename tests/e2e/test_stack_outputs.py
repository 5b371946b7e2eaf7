"""Stacks in the table, in exports, in diff and over HTTP."""

import gzip
import json
import re
import select
import socket
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, wait_until
from serving import OPENER, Server

SAMPLE = ROOT / "tests/samples/version-2.scopetop"
MS = 1_000_000


def output(lab, *args):
    done = lab.run(*args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def record(lab, name, steps):
    program = lab.build("causes.c", "-DSCOPETOP_DISABLE")
    done = lab.run("record", "-o", lab.dir / name, "--", program, input=steps)
    assert done.returncode == 0 and re.search(r"wrote [\d,]+ stacks", done.stderr), done.stderr
    assert "no events" not in done.stderr
    program.unlink()
    return lab.dir / name


def test_the_table_explains_the_slowest_call_and_a_deadlock(lab):
    table = output(lab, "report", SAMPLE, "--tree")
    assert "38.0 of 40.0 ms in futex under save > lock, woken by flusher in write_batch" in table
    assert "Deadlock: saver (100) in save > lock waits for flusher (101) in write_batch" in table
    assert re.search(r"~SHARE +~RUNNING +~WAITING +CALLS +TOTAL\n", table)
    assert re.search(r"save +93.6% \D* 12.0 ms +76.0 ms +6 +88.0 ms\n", table)


RUNNING = {"main;save;encode": 12 * MS, "main;[probes]": 6 * MS}
WAITING = {"main;save;lock;futex_wait;[blocked]": 76 * MS}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], RUNNING | WAITING),
        (["--time", "running"], RUNNING),
        (["--time", "waiting"], WAITING),
        (["--time", "waiting", "--idle"], WAITING | {"take_job;[epoll_wait];[idle]": 600 * MS}),
        (["--time", "measured"], {"save": 88 * MS}),
        (["--scope", "save", "--time", "running"], {"main;save;encode": 12 * MS}),
    ],
)
def test_folded(lab, options, expected):
    lines = output(lab, "report", SAMPLE, "--format", "folded", *options).splitlines()
    assert {path: int(ns) for path, ns in map(str.split, lines)} == expected


def test_a_timeline_has_each_wait_once(lab):
    events = json.loads(output(lab, "report", SAMPLE, "--format", "chrome"))["traceEvents"]
    begins = [e for e in events if e["ph"] == "B" and e["name"] != "save"]
    lock = {"stack": "main > save > lock", "waker": "flusher", "waker_stack": "... > write_batch"}
    assert sorted((e["ts"], e["name"], e["args"]) for e in begins) == [
        (0, "epoll_wait", {"stack": "take_job", "outcome": "open"}),
        (12_000, "futex", lock),
        (312_000, "futex", lock),
    ]


def test_recordings_need_no_selector_and_diff_finds_what_changed(lab):
    before = record(lab, "before", "shares 50\n")
    after = record(lab, "after", "shares 50\nsignal 200\n")
    assert ";main;signalled;" in output(lab, "report", after, "--format", "folded")
    assert re.search(r"signalled.* 0 .* real\n", output(lab, "diff", before, after))

    node = json.loads(output(lab, "diff", before, after, "--format", "json"))["stack_tree"]
    while node["name"] != "signalled":
        node = max(node["children"], key=lambda child: child["cpu_ns"]["after"])
    assert (node["cpu_ns"]["before"], node["cpu_ns"]["verdict"]) == (0, "real")

    unlike = lab.run("diff", before, ROOT / "tests/samples/version-1.scopetop")
    assert unlike.returncode == 0 and "has no stacks" in unlike.stderr


def get(server, path):
    try:
        with OPENER.open(server.url.removesuffix("/metrics") + path, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def test_serve_answers_overlapping_requests_for_profiles(lab):
    target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    server = Server(lab, "-p", target.pid, "--stacks")

    def work_shows_in_both():
        """On a slow machine, little of the work may fall within one request."""
        with ThreadPoolExecutor() as pool:
            paths = ["/debug/pprof/profile?seconds=2", "/debug/pprof/wall?seconds=2"]
            answers = [pool.submit(get, server, path) for path in paths]
            while not all(answer.done() for answer in answers):
                target.cue("shares 10")
                target.cue("sleep 50")
                assert server.metrics()["lost_events_total"] == 0
        cpu, wall = (gzip.decompress(answer.result()[1]) for answer in answers)
        assert b"nanoseconds" in cpu and b"timer interrupt" not in cpu and b"runqueue" in wall
        return b"heavy" in cpu and all(name in wall for name in (b"heavy", b"timer interrupt"))

    wait_until(work_shows_in_both, "the work to show in both profiles")

    for seconds in ("0", "-1", "601", "1.5", "9" * 30, ""):
        status, text = get(server, f"/debug/pprof/profile?seconds={seconds}")
        assert status == 400 and b"from 1 to 600" in text
    server.tracer.stop()


def test_serve_bounds_the_requests_and_forgets_those_that_left(lab):
    target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    server = Server(lab, "-p", target.pid, "--stacks")
    path = "/debug/pprof/profile?seconds=1"

    def ask_for_long():
        client = lab.cleanup.enter_context(socket.create_connection(server.address))
        client.sendall(b"GET /debug/pprof/wall?seconds=600 HTTP/1.0\r\n\r\n")
        return client

    clients = [ask_for_long() for _ in range(9)]
    refused = select.select(clients, [], [], 30)[0][0]
    assert b" 429 " in refused.recv(100)
    for client in clients:
        client.close()
    wait_until(lambda: get(server, path)[0] == 200, "room for a request")
    ask_for_long()
    server.tracer.stop()


def test_serve_without_stacks_says_how_to_get_profiles(lab):
    server = Server(lab, "-p", lab.start(lab.build("causes.c")).pid)
    status, text = get(server, "/debug/pprof/profile")
    assert status == 404 and b"--stacks" in text
