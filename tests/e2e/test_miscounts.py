"""Calls that could be counted twice, or not at all."""

import signal

import pytest

MARKS = ("-m", "*:mark")


@pytest.fixture
def binary(lab):
    return lab.build("hazards.c")


@pytest.mark.parametrize("step", ["vfork", "vfork-exec"])
def test_a_vfork_child_shares_its_parents_buffer(lab, binary, markers, step):
    report = lab.stat(*markers, *MARKS, "--", binary, step, 40)
    assert report.calls() == {"mark": 120}


def test_a_vfork_child_outside_the_target(lab, binary):
    report = lab.stat("--markers", "batch", "--no-children", *MARKS, "--", binary, "vfork", 40)
    assert report.calls() == {"mark": 80}


def test_a_child_that_shares_the_buffer_while_its_parent_runs(lab, binary):
    report = lab.stat("--markers", "batch", *MARKS, "--", binary, "clone", 10)
    assert report.scope("mark")["calls"] <= 12
    assert "events-lost" in [each["code"] for each in report["diagnostics"]]


def test_an_exit_that_was_not_taken_is_not_lost(lab):
    target = lab.start(lab.build("untaken_exit.c"))
    tracer = lab.trace("-p", target.pid, "-f", "mix", "--buffer", "64KB")
    tracer.send_signal(signal.SIGSTOP)
    target.cue()
    tracer.send_signal(signal.SIGCONT)
    report = tracer.stop()
    assert report["lost_events"] and report["events"] + report["lost_events"] == 2 * 3000
