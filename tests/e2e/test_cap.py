"""Probes cost only where they measure, and --max-overhead holds their cost by slices of time."""

import csv
import io
import json

import pytest

from harness import Report, wait_until
from procfs import is_probed, patched, while_stopped
from serving import Server

CAP = ("--max-overhead", "5%")


class Program:
    """tail_callers.c, with a count of the calls that its steps have made."""

    def __init__(self, lab):
        self.binary = lab.build("tail_callers.c")
        self.target = lab.start(self.binary)
        self.pid, self.calls = self.target.pid, 0

    def run(self, step, count=2000):
        self.calls += count
        return self.target.cue(f"{step} {count}")

    def run_until(self, step, function, probed):
        def reached():
            self.run(step)
            return is_probed(self.pid, self.binary, function) == probed

        wait_until(reached, f"the probes of {function} to {'come' if probed else 'go'}")

    def run_through_a_slice(self):
        self.run_until("helper", "helper", False)

        def earned():
            self.target.cue("toil 10")
            return is_probed(self.pid, self.binary, "helper")

        wait_until(earned, "the next slice")
        self.run_until("helper", "helper", False)
        self.run("helper")


@pytest.fixture
def program(lab):
    return Program(lab)


def test_a_tail_call_is_timed_to_the_callees_return(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "sometimes_called")
    program.target.cue("sleep 20")
    report = tracer.stop()
    assert report.counts("sometimes_called") == {"calls": 1} and report.codes() == set()
    assert report.scope("sometimes_called")["min_ns"] >= 20e6


def test_a_function_that_is_not_called_leaves_its_tail_callee_alone(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "never_called")
    program.run_until("helper", "helper", False)
    assert is_probed(program.pid, program.binary, "never_called")
    report = tracer.stop()
    assert report.counts("never_called") == {} and report.codes() == set()


def test_a_call_that_ends_at_its_tail_call_says_so_even_in_the_last_moment(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "sometimes_called")
    program.run_until("helper", "helper", False)
    program.run("through", 1)
    report = tracer.stop()
    assert report.counts("sometimes_called") == {"calls": 1}
    assert report.codes() == {"ends-at-tail-call"}


def test_deep_recursion_is_counted_while_the_exits_move(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "descend", "--buffer", "128M")
    own_exits = patched(program.pid, program.binary)

    def moved():
        assert program.run("descend", 5000) == str(4999 * 5000 // 2)
        return patched(program.pid, program.binary) != own_exits

    wait_until(moved, "the exits to move")
    program.run("descend", 5000)
    counts = tracer.stop().counts("descend")
    assert set(counts) <= {"calls", "untimed"} and sum(counts.values()) == program.calls
    # Only those of the one descent that is under way when the exits move.
    assert counts.get("untimed", 0) <= 5000


def test_slices_are_the_same_in_a_recording(lab, program):
    selectors = ("-f", "helper", "-f", "descend", *CAP)
    recorder = lab.scopetop("record", "-p", program.pid, *selectors, "-o", "run.st")
    program.run_through_a_slice()
    program.target.cue("descend 1")
    recorder.stop()

    report = Report(json.loads(lab.run("report", "run.st", "--format", "json").stdout))
    hot = report.scope("helper")
    assert 0 < hot["coverage"] < 1 and 0 < hot["calls"] < program.calls and hot["p50_ns"] > 0
    assert report.scope("descend")["coverage"] == 1 and report.counts("descend") == {"calls": 1}
    assert "probed-in-slices" in report.codes()
    assert "COVERAGE" in lab.run("report", "run.st").stdout.upper()
    rows = csv.DictReader(io.StringIO(lab.run("report", "run.st", "--format", "csv").stdout))
    coverages = {row["name"]: float(row["coverage"]) for row in rows}
    assert coverages == {"helper": pytest.approx(hot["coverage"], rel=1e-4), "descend": 1}


def test_serve_says_for_how_long_a_scope_was_probed(lab, program):
    server = Server(lab, "-p", program.pid, "-f", "helper", "-f", "descend", *CAP)
    program.run_through_a_slice()
    program.target.cue("descend 1")
    wait_until(lambda: server.calls("descend", None) == 1, "the last call")
    metrics = server.metrics()
    hot, cold = (
        metrics[f'scope_probed_seconds_total{{scope="{name}"}}'] for name in ("helper", "descend")
    )
    assert 0 < hot < cold


def test_the_cap_counts_hits_that_are_lost(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "helper", *CAP, "--buffer", "64K")
    while_stopped(tracer, lambda: program.run("helper", 100_000))
    wait_until(lambda: "slices" in tracer.messages(), "the cap to act")
    report = tracer.stop()
    assert report["lost_events"] > 190_000
    assert report.codes() == {"events-lost", "probed-in-slices"}


def test_the_cap_holds_without_calibration(lab, program):
    tracer = lab.trace("-p", program.pid, "-f", "helper", *CAP, without="calibration")
    program.run_until("helper", "helper", False)
    assert tracer.stop().codes() == {"cost-assumed", "probed-in-slices"}
