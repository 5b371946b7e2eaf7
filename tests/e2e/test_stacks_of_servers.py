"""Stacks of Debian's stripped servers, beside perf's."""

import collections
import re
import signal

import pytest

from harness import check, need
from sampled import inclusive_shares, running, share

HZ = 999


def perf_shares(path):
    """For each function, the share of perf's samples that have it on their stack."""
    text = check(need("perf"), "script", "-i", path, "--no-inline", "-F", "ip,sym")
    samples = [
        set(re.findall(r"^\s+\w+ (\w+)$", part, re.M)) for part in text.split("\n\n") if part
    ]
    counts = collections.Counter(name for sample in samples for name in sample)
    return {name: count / len(samples) for name, count in counts.items()}, len(samples)


def under_load(lab, pid, load):
    tracer = lab.trace("-p", pid, "--sample", HZ)
    load()
    stacks = running(tracer.stop())
    assert share(stacks, complete=True) >= 0.99, [s for s in stacks if not s["complete"]][:5]
    return stacks


def test_redis_agrees_with_perf(lab, redis):
    data = lab.dir / "perf.data"
    options = ("-e", "cpu-clock", "-F", 997, "--call-graph", "dwarf", "-N", "-B", "-m", 1024)
    control = ("--control", "fd:0,1", "-D", -1)
    perf = lab.spawn(need("perf"), "record", "-q", *options, *control, "-o", data, "-p", redis.pid)
    perf.send("enable")
    assert "ack" in perf.stdout.readline()

    def load():
        while float(re.findall(r"used_cpu_user:(\S+)", redis.cli("info", "cpu"))[0]) < 1:
            redis.benchmark("-t", "set,lpush,lrange_100", "-P", 16, "-n", 20000)

    ours = inclusive_shares(under_load(lab, redis.pid, load))
    perf.send_signal(signal.SIGINT)
    perf.wait()
    theirs, count = perf_shares(data)
    exported = set(check(need("nm"), "-Dj", "--defined-only", redis.binary).split())
    hottest = sorted(exported & set(theirs), key=theirs.get, reverse=True)[:15]
    assert len(hottest) == 15
    # Two samplers disagree by chance; this is five times the spread of their difference.
    tolerance = 5 * (0.5 / count) ** 0.5
    for name in hottest:
        assert ours[name] == pytest.approx(theirs[name], abs=tolerance), name


def test_postgres(lab, postgres):
    postgres.pgbench("-i", "-q")
    stacks = under_load(lab, postgres.pid, lambda: postgres.pgbench("-n", "-c", 2, "-t", 2000))
    assert share(stacks, "PostmasterMain", "PostgresMain") > 0.7


def test_nginx(lab, nginx):
    stacks = under_load(lab, nginx.pid, lambda: [nginx.get() for _ in range(16000)])
    assert share(stacks, "main", "ngx_process_events_and_timers") > 0.9
