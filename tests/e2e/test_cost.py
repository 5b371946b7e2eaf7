"""Cheaper exits for hot functions, and the account of what probes cost."""

import pytest
from harness import wait_until
from procfs import is_probed, patched, wait_until_asleep

BATCH = 2000
SUM = str(3 * BATCH * (BATCH + 1) // 2)


class Hot:
    """A target whose answers are checked and whose calls are counted."""

    def __init__(self, lab, *flags):
        self.binary = lab.build("hot_function.c", *flags)
        self.target = lab.start(self.binary)
        self.pid, self.calls = self.target.pid, 0

    def run(self, step):
        sums = self.target.cue(f"{step} {BATCH}").split()
        assert set(sums) == {SUM}
        self.calls += BATCH * len(sums)

    def run_until(self, step, condition, what):
        wait_until(lambda: self.run(step) or condition(), what)

    def probed(self, function):
        return is_probed(self.pid, self.binary, function)


@pytest.mark.parametrize("flag", ["-fcf-protection=full", "-fcf-protection=none", "-DWITHOUT_PUSH"])
def test_counts_stay_exact_through_the_move(lab, flag):
    hot = Hot(lab, flag)
    tracer = lab.trace("-p", hot.pid, "-f", "hot", "--buffer", "128M")
    own_exits = patched(hot.pid, hot.binary)
    assert not hot.probed("first_caller")
    hot.run_until("threads", lambda: own_exits - patched(hot.pid, hot.binary), "the move")
    assert hot.probed("first_caller") and not hot.probed("second_caller")
    hot.run("threads")
    seen = hot.calls
    hot.run_until("second", lambda: hot.probed("second_caller"), "a site in the new caller")
    # A probe shows in the code a moment before it counts.
    wait_until_asleep(tracer.pid)
    from_new_caller = hot.calls - seen
    hot.run("second")
    hot.target.cue("cold 1")
    report = tracer.stop()

    counts = report.counts("hot")
    assert set(counts) <= {"calls", "untimed"} and report["lost_events"] == 0
    assert sum(counts.values()) == hot.calls + 1
    assert counts.get("untimed", 0) <= from_new_caller + 2
    assert report.scope("hot")["max_ns"] >= 20e6
    assert not patched(hot.pid, hot.binary)


def test_another_callee_does_not_end_an_abandoned_call(lab):
    hot = Hot(lab)
    tracer = lab.trace("-p", hot.pid, "-f", "hot", "--buffer", "128M")
    own_exits = patched(hot.pid, hot.binary)
    hot.run_until("pointer", lambda: own_exits - patched(hot.pid, hot.binary), "the move")
    assert hot.target.cue("abandon 1") == "3"
    counts = tracer.stop().counts("hot")
    assert counts.pop("unwound") == 1 and sum(counts.values()) == hot.calls
    assert counts.get("untimed", 0) <= 2


def test_a_caller_that_mostly_calls_others_is_let_go(lab):
    hot = Hot(lab)
    tracer = lab.trace("-p", hot.pid, "-f", "hot", "--buffer", "128M")
    own_exits = patched(hot.pid, hot.binary)
    hot.run_until("pointer", lambda: own_exits - patched(hot.pid, hot.binary), "the move")
    wait_until(lambda: hot.target.cue("others 20000") or not hot.probed("dispatch"), "the way back")
    hot.run("pointer")
    assert patched(hot.pid, hot.binary) == own_exits
    counts = tracer.stop().counts("hot")
    assert set(counts) <= {"calls", "untimed"} and sum(counts.values()) == hot.calls
    assert counts.get("untimed", 0) <= 2


def test_fast_returns(lab):
    hot = Hot(lab)
    tracer = lab.trace("-p", hot.pid, "-f", "hot", "-f", "first_caller", "--returns", "fast")
    hot.run("first")
    hot.run("second")
    report = tracer.stop()
    assert report.calls() == {"hot": 2 * BATCH, "first_caller": 1}
    assert report.node("first_caller", "hot")["calls"] == BATCH


def test_fast_returns_are_refused_where_exceptions_fly(lab):
    target = lab.start(lab.build(["template_main.cpp", "template_other.cpp"]))
    done = lab.run(
        "stat", "-p", target.pid, "-f", "from_other_file", "--returns", "fast", "-d", "1s"
    )
    assert done.returncode == 1 and "exception" in done.stderr, done.stderr
    assert target.cue() == "11"


def test_probe_cost_is_estimated(lab, markers):
    binary = lab.build("pairing.c")
    selectors = ("-m", "*:*", "-f", "leaf", "--buffer", "128M")
    report = lab.stat(*markers, *selectors, "--", binary, cues=["nest 20000", "recurse 0"])
    # The first does nothing but run probes, and the second sleeps.
    outer, level = report.scope("outer"), report.scope("level")
    assert outer["cpu_ns"] / 4 < outer["probe_cost_ns"] <= outer["total_ns"]
    assert 0 < level["probe_cost_ns"] < level["total_ns"] / 100


def test_max_overhead_slices_only_the_costly_probe(lab):
    hot = Hot(lab)
    selectors = ("-f", "hot", "-f", "cold")
    tracer = lab.trace("-p", hot.pid, *selectors, "--max-overhead", "5%", "--buffer", "128M")
    hot.run_until("first", lambda: not hot.probed("hot"), "the probes of hot to go")
    hot.run("first")
    hot.target.cue("cold 1")
    report = tracer.stop()
    assert report.counts("cold") == {"calls": 1}
    assert 0 < report.scope("hot")["calls"] < hot.calls
    assert report.codes() == {"probed-in-slices"}
    (text,) = [one["text"] for one in report["diagnostics"] if one["code"] == "probed-in-slices"]
    assert "with hot;" in text
