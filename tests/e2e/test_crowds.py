"""Markers in more threads than one pool has buffers for."""

from harness import ROOT

EACH = 10  # as in crowd.c


def unseated(target, cue):
    return int(target.cue(cue).split()[1])


def test_each_of_1500_threads_has_a_buffer(lab):
    target = lab.start(lab.build("crowd.c"))
    tracer = lab.trace("-p", target.pid)
    assert unseated(target, "together 1500") == 0
    report = tracer.stop()
    assert report.all_counts() == {"mark": {"calls": 2 * 1500 * EACH}}
    assert "events-lost" not in report.codes()


def test_buffers_of_dead_and_sleeping_threads_pass_to_others(lab):
    target = lab.start(lab.build("crowd.c", "-DSCOPETOP_POOLS=1"))
    tracer = lab.trace("-p", target.pid)
    target.cue("passing 1000")
    target.cue("idle")
    assert unseated(target, "passing 16") == 0
    target.cue("displaced 300")
    report = tracer.stop()
    assert report.all_counts() == {"mark": {"calls": (1000 + 16 + 3 * 300) * EACH}}
    assert "events-lost" not in report.codes()


def test_a_program_built_with_the_first_header(lab):
    binary = lab.build("crowd.c", "-include", ROOT / "tests/samples/markers-0.1.h")
    report = lab.stat("--", binary, cues=["together 300", "passing 50"])
    assert report.all_counts() == {"mark": {"calls": (2 * 300 + 50) * EACH}}
