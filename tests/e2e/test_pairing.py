"""Which begin goes with which end, and the account of those that have no partner."""

import signal

import pytest
from harness import wait_until
from procfs import state


@pytest.fixture
def target(lab):
    return lab.start(lab.build("pairing.c"))


def test_markers_and_functions_nest_in_one_tree(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "-m", "*:*", "-f", "middle", "-f", "leaf")
    target.cue("nest 200")
    report = tracer.stop()
    assert report.calls() == {"outer": 200, "middle": 600, "inner": 600, "leaf": 1200}
    assert report.node("outer", "middle", "inner", "leaf")["calls"] == 1200
    assert sum(row["self_ns"] for row in report["scopes"]) == report.node("outer")["total_ns"]
    for row in filter(lambda row: row["calls"], report["scopes"]):
        assert 0 <= row["min_ns"] <= row["p50_ns"] <= row["p99_ns"] <= row["max_ns"]
        assert row["cpu_ns"] + row["runqueue_ns"] + row["blocked_ns"] == row["total_ns"]


def test_recursion_is_counted_once(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "-m", "app:level", "-f", "descend")
    elapsed_ns = int(target.cue("recurse 10"))
    report = tracer.stop()
    assert report.calls() == {"level": 11, "descend": 11}
    for name in ("level", "descend"):
        assert 99.9e6 <= report.scope(name)["total_ns"] <= elapsed_ns * 1.001


def test_blocks_end_however_they_are_left(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("leave 11")
    target.cue("crowd 7")
    report = tracer.stop()
    assert report.calls() == {"left": 11, "broken": 5, "first": 7, "second": 7, "third": 7}
    assert report.node("first", "second", "third")["calls"] == 7


def test_longjmp_unwinds(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("jump 9")
    report = tracer.stop()
    calls = {"calls": 9}
    assert report.all_counts() == {"catcher": calls, "jumped": {"unwound": 9}, "after": calls}
    assert report.node("catcher", "after")["calls"] == 9


def test_end_on_another_thread(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("cross 6")
    target.cue("nest 1")
    report = tracer.stop()
    assert report.counts("stranded") == {"unwound": 6}
    assert report.scope("stranded")["max_ns"] is None
    assert report.counts("handed over") == {"calls": 6}
    assert sum(row["unmatched_ends"] for row in report["scopes"]) == 6
    assert report.node("outer", "inner")["calls"] == 3


def test_attach_and_detach_inside_scopes(lab, target, markers):
    target.cue("hold 1")
    tracer = lab.trace("-p", target.pid, *markers, "-m", "*:*", "-f", "hold")
    for line in ("", "nest 1", "hold 2", "", "hold 3"):
        target.cue(line)
    report = tracer.stop()
    for name in ("block", "async", "hold"):
        assert report.counts(name) == {"unmatched_ends": 1, "calls": 1, "open": 1}
    # SCOPETOP_END() names no scope, so the one without a begin cannot be put in this row.
    assert report.counts("begun") == {"calls": 1, "open": 1}
    assert sum(row["unmatched_ends"] for row in report["scopes"]) == 4
    assert report.node("outer", "inner")["calls"] == 3

    # What the first tracer left half done does not confuse the next.
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue()
    target.cue("nest 2")
    report = tracer.stop()
    assert report.counts("block") == {"unmatched_ends": 1}
    assert report.node("outer")["calls"] == 2
    target.finish()


def test_a_name_that_changes_on_each_call(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("names 50")
    assert tracer.stop().calls() == {f"name {i}": 1 for i in range(50)}


def test_unbounded_names_share_one_row(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "--buffer", "64M")
    target.cue("names 30000")
    calls = tracer.stop().calls()
    assert sum(calls.values()) == 30000
    assert calls["(other)"] > 1 and calls["name 0"] == 1


def test_percentiles_are_within_one_percent(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("spread 10000")
    row = tracer.stop().scope("spread", calls=10000, min_ns=1000, max_ns=10**7)
    for key, exact_ns in {"p50": 5e6, "p90": 9e6, "p99": 9.9e6, "p999": 9.99e6}.items():
        assert row[f"{key}_ns"] == pytest.approx(exact_ns, rel=0.01)


def test_received_and_lost_add_up(lab, target, markers):
    tracer = lab.trace("-p", target.pid, *markers, "--buffer", "64K")
    tracer.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(tracer.pid) == "T", "the tracer to stop")
    target.cue("flood 1000000")
    tracer.send_signal(signal.SIGCONT)
    report = tracer.stop()
    counts = report.counts("flood")
    assert counts["calls"] > 0 and report["lost_events"] > 1000000
    assert counts["calls"] + sum(counts.values()) + report["lost_events"] == 2000000
    assert report.codes() == {"events-lost"} and "lost" in report.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_the_last_scopes_before_a_signal_arrive(lab, target, markers, how):
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("flood 10")
    assert tracer.stop(how).calls() == {"flood": 10}


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_a_scope_across_co_await(lab, markers, cc):
    program = lab.build("coroutines.cpp", "-std=c++20", cc=cc)
    cues = ["here 10", "orphaned 10", "reused 10", "elsewhere 10"]
    report = lab.stat(*markers, "--", program, cues=cues)
    assert report.all_counts() == {"request": {"calls": 60}, "reply": {"calls": 60}}
