"""Why a scope is slow: CPU time, waiting, page faults and hot functions."""

import os

import pytest
from harness import need


@pytest.fixture
def target(lab):
    """Shares one CPU with a rival that computes and faults."""
    taskset = (need("taskset"), "-c", max(os.sched_getaffinity(0)))
    lab.start(*taskset, lab.build("waiting.c", name="rival")).send("rival")
    return lab.start(*taskset, lab.build("waiting.c"))


def test_cpu_time_beside_a_rival(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "-m", "*:*", "-f", "burn")
    inner_ns, middle_ns, outer_ns, stolen_ns = map(int, target.cue("burn 100").split())
    target.cue("sleep 50")
    report = tracer.stop()
    assert report.calls() == {"burn": 100, "burning": 100, "sleeping": 1}
    # A scope has a part of its probes' cost, so it lies between the thread's clock inside and
    # outside them. That clock leaves out what a hypervisor took, and a scope's CPU time does not.
    for name, least_ns, most_ns in ("burning", inner_ns, middle_ns), ("burn", middle_ns, outer_ns):
        row = report.scope(name)
        assert 0.99 * least_ns <= row["cpu_ns"] <= 1.01 * (most_ns + stolen_ns)
        assert row["runqueue_ns"] > inner_ns / 4
        assert row["blocked_ns"] == 0
    row = report.scope("sleeping")
    assert row["blocked_ns"] >= 49e6 and row["cpu_ns"] < 2.5e6
    assert row["cpu_ns"] + row["runqueue_ns"] + row["blocked_ns"] == row["total_ns"]


def test_page_faults_are_the_threads_own(lab, target):
    tracer = lab.trace("-p", target.pid, "-e", "page-faults,context-switches")
    target.cue("faults 1000")
    report = tracer.stop()
    whole = report.scope("faulting", category="app", calls=4)["counters"]
    assert whole["page-faults"] == 4000 and whole["context-switches"] >= 4
    assert report.scope("faulting", category="half")["counters"]["page-faults"] == 2000


def test_sampling_names_the_hot_function(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "--sample", 2000)
    target.cue("profile 200")
    report = tracer.stop()
    hot = report.scope("slow")["hot"]
    assert hot[0]["function"] == "guilty"
    assert hot[0]["samples"] > 0.7 * sum(entry["samples"] for entry in hot)
    assert "elsewhere" not in [entry["function"] for entry in hot]
    assert report.scope("outer")["hot"][0]["function"] == "elsewhere"
