"""Several readers give what one does, and the advice on lost events helps."""

import json
import re

import pytest

from harness import wait_until
from procfs import thread_names, while_stopped

THREADS, EACH = 6, 2000  # as in pairing.c's `together`


def workers(tracer):
    return thread_names(tracer.pid).count("reader")


def paths(nodes):
    return {node["name"]: (node["calls"], paths(node["children"])) for node in nodes}


@pytest.mark.parametrize("more", [(), ("--stacks",)], ids=["plain", "stacks"])
def test_four_readers_give_what_one_does(lab, more):
    target = lab.start(lab.build("pairing.c"))
    options = ("-p", target.pid, "--markers", "batch", "--buffer", "64M", *more)
    alone, shared = (lab.trace(*options, "--readers", count) for count in (1, 4))

    def load():
        target.cue(f"together {EACH}")
        target.cue(f"together {EACH}")
        target.cue("cross 20")

    # So that every ring has a backlog.
    while_stopped(shared, load)
    wait_until(lambda: workers(shared), "a worker")
    assert not workers(alone)
    one, four = alone.stop(), shared.stop()
    assert four.counts("inner") == {"calls": 2 * THREADS * EACH * 3}
    assert four.counts("handed over") == {"calls": 20}
    assert four.all_counts() == one.all_counts()
    assert paths(four["tree"]) == paths(one["tree"])
    assert (four["events"], four["lost_events"]) == (one["events"], 0)
    # Each tracer converts the cycle counter by its own clock, but these were given in nanoseconds.
    for figure in ("total_ns", "min_ns", "p50_ns", "max_ns"):
        assert four.scope("spread")[figure] == one.scope("spread")[figure]


def test_several_readers_account_for_what_is_lost(lab):
    target = lab.start(lab.build("crowd.c"))
    tracer = lab.trace("-p", target.pid, "--markers", "batch", "--buffer", "2M", "--readers", 4)
    target.cue("each 50000")
    while_stopped(tracer, lambda: target.cue("together 8"))
    target.cue("together 8")
    report = tracer.stop()
    assert report["lost_events"] > 0
    assert report["events"] + report["lost_events"] == 2 * 8 * 2 * 50000 * 2


def test_a_recording_counts_what_it_holds_and_what_was_lost(lab):
    target, path = lab.start(lab.build("pairing.c")), lab.dir / "lossy"
    options = ("--markers", "batch", "--buffer", "512K", "--readers", 2)
    recorder = lab.scopetop("record", "-p", target.pid, "-o", path, *options)
    while_stopped(recorder, lambda: target.cue("flood 50000"))
    messages = recorder.stop().stderr
    report = json.loads(lab.run("report", path, "--format", "json").stdout)
    assert report["lost_events"] and report["events"] + report["lost_events"] == 100000
    assert f"wrote {report['events']:,} probe hits" in messages


def test_the_advised_buffer_holds_the_burst(lab, markers):
    target = lab.start(lab.build("pairing.c"))

    def burst(size):
        tracer = lab.trace("-p", target.pid, *markers, "--buffer", size)
        while_stopped(tracer, lambda: target.cue("flood 50000"))
        return tracer.stop()

    first = burst("256K")
    assert first["lost_events"] and first.codes() == {"events-lost"}
    advised = re.search(r"--buffer (\d+)MB would have held it", first.stderr)[1]
    assert int(advised) <= 128
    assert burst(f"{advised}MB").calls() == {"flood": 50000}
