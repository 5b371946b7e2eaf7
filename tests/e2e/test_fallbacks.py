"""What older kernels lack, taken away by SCOPETOP_WITHOUT."""

import pytest
from harness import need, wait_until
from procfs import patched, state

BOTH = ("-m", "*:*", "-f", "work")


@pytest.fixture
def binary(lab):
    return lab.build("lifecycle.c")


def test_perf_links(lab, binary, markers):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, *BOTH, without="uprobe_multi")
    for line in ("work 1", "thread 20", "child 300", "leave-main"):
        target.cue(line)
    wait_until(lambda: state(target.pid) == "Z", "the main thread to end")
    target.cue("work 4000")
    assert tracer.stop().calls() == {"work": 4321, "mark": 4321}
    assert target.cue("enabled") == "0"


def test_perf_links_beside_an_outsider(lab, binary):
    target, outsider = lab.start(binary), lab.start(binary)
    tracer = lab.trace("-p", target.pid, *BOTH, without="uprobe_multi")
    target.cue("thread 20")
    outsider.cue("work 300")
    assert not patched(outsider.pid, binary)
    assert tracer.stop().calls() == {"work": 20, "mark": 20}
    assert not patched(target.pid, binary)


def test_more_perf_links_than_descriptors_are_refused(lab, redis):
    args = ("stat", "-p", redis.pid, "-f", "redis:*", "-d", "1s")
    done = lab.run(*args, without="uprobe_multi", prefix=(need("prlimit"), "--nofile=1024"))
    assert done.returncode == 1 and "ulimit -n" in done.stderr, done.stderr
    assert not patched(redis.pid, redis.binary)


@pytest.mark.parametrize("without", ["sleepable", "tsc", "tiers", "uprobe_multi,sleepable,tsc"])
def test_same_counts(lab, without):
    selectors = ("-m", "db:marked", "-f", "lookup", "--by", "str(arg1)")
    report = lab.stat(
        *selectors, "--", lab.build("selectors.c"), cues=["lookups 100"], without=without
    )
    assert report.calls() == {"marked": 100, "users": 80, "orders": 20}


def test_an_unreadable_string_is_still_a_call(lab):
    args = ("-f", "take_text", "--by", "str(arg0)", "--", lab.build("marker_places.c"))
    report = lab.stat(*args, cues=["untouched 5"], without="sleepable")
    assert sum(row["calls"] for row in report.scopes("take_text")) == 5
    assert not [row for row in report["scopes"] if row["group"] == ""]


@pytest.mark.parametrize(
    "without, flags, word", [("btf", (), "BTF"), ("tsc", ("--markers", "batch"), "trap")]
)
def test_refusals(lab, binary, without, flags, word):
    target = lab.start(binary)
    done = lab.run("stat", "-p", target.pid, *flags, "-d", "1s", without=without)
    assert done.returncode == 1 and word in done.stderr, done.stderr
    assert not patched(target.pid, binary)
