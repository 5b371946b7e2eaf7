"""Every way that a record could be left in a thread's buffer, or be read twice. Trap mode, which
has no buffers, must give the same counts."""

import signal

import pytest
from harness import need
from procfs import only_child, wait_until_asleep, while_stopped

IN_THE_FUTURE = ("--time", "--monotonic", 1000000, "--fork")


@pytest.fixture
def binary(lab):
    return lab.build("lifecycle.c")


@pytest.fixture
def plugin(lab):
    return lab.build(
        "plugin.c", "-shared", "-fPIC", "-Wl,-soname,libplugin.so", name="libplugin.so"
    )


@pytest.mark.parametrize(
    "cue, calls",
    [
        ("work 100000", 100000),
        ("threads 400", 8000),  # more threads than there are buffers
        ("churn 300", 900),
        ("fork-between 40", 280),
        ("quit 10", 10),
    ],
)
def test_threads_and_processes_come_and_go(lab, binary, markers, cue, calls):
    report = lab.stat(*markers, "--buffer", "128M", "--", binary, cues=[cue])
    assert report.calls() == {"mark": calls}


def test_fork_inside_a_scope(lab, binary, markers):
    report = lab.stat(*markers, "--", binary, cues=["fork-inside 10"])
    assert report.all_counts() == {
        "mark": {"calls": 20},
        "forking": {"calls": 1, "unmatched_ends": 1},
    }


def test_signal_handlers(lab, binary, markers):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, "--buffer", "256M")
    scopes, signals = map(int, target.cue("signals 100").split())
    assert tracer.stop().calls() == {"interrupted": scopes, "handler": signals}


@pytest.mark.parametrize("spins", [0, 1], ids=["asleep", "spinning"])
@pytest.mark.parametrize("ending", ["tracer", "target"])
def test_a_thread_that_never_marks_again(lab, binary, markers, spins, ending):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue(f"linger {spins}")
    if ending == "target":
        target.finish()
    report = tracer.stop() if ending == "tracer" else tracer.result()
    assert report.calls() == {"mark": 10}


def test_a_killed_target_is_exact(lab, binary, markers):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("die 10")
    target.finish(-signal.SIGKILL)
    report = tracer.result()
    assert report.calls() == {"mark": 10} and not report.codes()


@pytest.mark.parametrize("link", ["linked", "loaded"])
def test_order_holds_across_a_library(lab, plugin, markers, link):
    """A linked library shares the program's buffers; a loaded one has its own."""
    flags = ["-Wl,--no-as-needed", plugin] if link == "linked" else []
    target = lab.start(lab.build("lifecycle.c", *flags), plugin)
    target.cue("load")
    tracer = lab.trace("-p", target.pid, *markers)
    target.cue("plugin 2000")
    report = tracer.stop()
    assert report.calls() == {"plugin mark": 2000, "mark": 2000}
    assert report.node("plugin mark", "mark")["calls"] == 2000


def test_dlclose(lab, binary, plugin, markers):
    target = lab.start(binary, plugin)
    target.cue("load")
    tracer = lab.trace("-p", target.pid, *markers)
    for line in ("unload 10", "work 3", "load", "unload 20"):
        target.cue(line)
    assert tracer.stop().calls() == {"plugin mark": 30, "mark": 33}


@pytest.mark.parametrize("shifted", ["neither", "target", "tracer"])
def test_times_agree_with_the_targets_clock(lab, binary, markers, shifted):
    unshare = (need("unshare"), *IN_THE_FUTURE)
    target = lab.start(*(unshare if shifted == "target" else ()), binary)
    pid = only_child(target.pid) if shifted == "target" else target.pid
    selectors = ("-m", "*:*", "-f", "work")
    tracer = lab.trace(
        "-p", pid, *markers, *selectors, prefix=unshare if shifted == "tracer" else ()
    )
    inside_ns, outside_ns = map(int, target.cue("timed 30").split())
    target.finish()
    report = tracer.result()
    assert report.calls() == {"timed": 1, "work": 1, "mark": 1}
    assert report.node("timed", "work", "mark")["calls"] == 1
    row = report.scope("timed")
    assert inside_ns * 0.999 <= row["total_ns"] <= outside_ns * 1.001
    assert row["total_ns"] < report["duration_ns"] < 90e9


@pytest.mark.parametrize("other", ["trap", "batch"])
def test_two_tracers(lab, binary, markers, other):
    target = lab.start(binary)
    first = lab.trace("-p", target.pid, *markers)
    target.cue("work 1000")
    second = lab.trace("-p", target.pid, "--markers", other, "-m", "*:*", "-f", "work")
    target.cue("work 200")
    assert first.stop().calls() == {"mark": 1200}
    target.cue("work 30")
    assert second.stop().calls() == {"mark": 230, "work": 230}
    assert target.cue("enabled") == "0"


def test_counts_are_exact_again_after_the_reader_catches_up(lab, markers):
    target = lab.start(lab.build("pairing.c"))
    tracer = lab.trace("-p", target.pid, *markers, "--buffer", "256K")
    while_stopped(tracer, lambda: target.cue("nest 20000"))
    wait_until_asleep(tracer.pid)
    target.cue("crowd 10")
    report = tracer.stop()
    assert report["lost_events"] > 0 and report.codes() == {"events-lost"}
    assert report.node("first", "second", "third")["calls"] == 10
    assert not any(row["unwound"] or row["open"] for row in report["scopes"])
