"""`make soak`: serve on a target that churns threads and processes, for SOAK_SECONDS."""

import os
import re
import statistics
import time
from pathlib import Path

import pytest
from harness import wait_until
from serving import Server

SECONDS = float(os.environ.get("SOAK_SECONDS", 1200))
CALLS = 20
ALLOWED_GROWTH_KB = 1024


def usage(pid):
    """Anonymous memory leaves out the rings, which are fixed and fill up by degrees."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]), len(os.listdir(f"/proc/{pid}/fd"))


@pytest.mark.timeout(SECONDS + 120)
def test_soak(lab):
    target = lab.start(lab.build("served.c"))
    server = Server(lab, "-p", target.pid, "-m", "app:*", "-f", "inner")
    start, rounds, before, samples = time.monotonic(), 0, {}, []
    while time.monotonic() - start < SECONDS:
        for _ in range(20):
            target.cue(f"churn {CALLS}")
            rounds += 1
            time.sleep(0.01)
        now = server.metrics()
        counters = [name for name in before if re.match(r"\w+_(total|count|sum|bucket)\b", name)]
        assert [name for name in counters if now.get(name, before[name]) < before[name]] == []
        before = now
        samples.append(usage(server.tracer.pid))

    wanted = 9 * CALLS * rounds
    wait_until(lambda: server.metrics()["processes"] == 1, "the children to be forgotten")
    now = server.metrics()
    inner, untimed = server.calls("inner", None), now['scope_untimed_total{scope="inner"}']
    fifth = max(1, len(samples) // 5)
    early, late = samples[fifth : 2 * fifth], samples[-fifth:]
    memory = [statistics.median(kb for kb, _ in part) for part in (early, late)]
    descriptors = [min(count for _, count in part) for part in (early, late)]
    print(f"\n{SECONDS:.0f} s: {rounds} processes, {8 * rounds} threads, {len(samples)} scrapes")
    print(f"calls: {wanted} made; markers {server.calls('outer'):.0f},", end=" ")
    print(f"function {inner:.0f} + {untimed:.0f} untimed; {now['lost_events_total']:.0f} lost")
    print(f"second fifth, then last: memory {memory} kB, descriptors {descriptors}")

    assert now["lost_events_total"] == 0
    assert server.calls("outer") == server.calls("step") == wanted
    assert inner + untimed - now['scope_revived_total{scope="inner"}'] == wanted
    assert memory[1] - memory[0] <= ALLOWED_GROWTH_KB
    assert descriptors[1] <= descriptors[0] + 2
    server.tracer.stop()
    target.finish()
