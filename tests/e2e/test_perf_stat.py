"""A scope's counters beside perf's count of the whole program, which does little else."""

import json

import pytest
from harness import ROOT, check, need
from skips import unsupported


def perf_stat(lab, event, *command):
    check(need("perf"), "stat", "-x,", "-o", lab.dir / "perf", "-e", event, *command, input="")
    lines = [line.split(",") for line in (lab.dir / "perf").read_text().splitlines()]
    # A hybrid CPU has a line for each kind of core.
    return sum(int(line[0]) for line in lines if line[0].isdigit())


@pytest.fixture
def work(lab):
    return lab.build(ROOT / "tests/vm/work.c")


@pytest.mark.parametrize("event", ["instructions:u", "branches:u"])
def test_hardware_counts_agree_with_perf(lab, work, event):
    [counter] = json.loads(lab.run("doctor", "--format", "json", "-e", event).stdout)["counters"]
    if not counter["available"]:
        unsupported(f"cannot count {event}: {counter['reason']}")
    # Held to one CPU, as perf scales what each kind of core counted up to the whole run.
    command = (need("taskset"), "-c", "0", work, "long")
    whole = perf_stat(lab, event, "--", *command)
    scope = lab.stat("-e", event, "--", *command).scope("long")
    assert scope["counters"][event] == pytest.approx(whole, rel=0.01)


@pytest.mark.parametrize("event", ["page-faults", "page-faults:u", "minor-faults"])
def test_a_neighbours_faults_are_left_out(lab, work, event):
    report = lab.stat("-e", event, "--", work, "faults", "rival")
    assert report.scope("touch")["counters"] == {event: 4000}


def test_without_a_pmu_the_rest_works(lab, work):
    report = lab.stat("-e", "default,cs", "--", work, "faults", without="pmu")
    scope = report.scope("touch")
    assert scope["counters"].pop("cs") >= 4 and scope["cpu_ns"] > 0
    assert list(scope["counters"].values()) == [None] * 8
    assert set(scope["metrics"].values()) == {None}
    assert report.stderr.count("cannot count") == 1
