"""Where threads wait, who wakes them, and who holds their locks."""

import os
import signal
from pathlib import Path

import pytest

from harness import need, wait_until
from procfs import only_child, state, wait_until_asleep
from sampled import longest, names, passes, select, share, time_ns
from skips import unsupported

MS = 1_000_000


# Linux 7.3 passes over about one wake-up in 5,000 that an interrupt makes, for any tracer. That
# wait then has no waker, so a test of such wakers makes its call more than once.
INTERRUPTED_CALLS = 3


def longest_waits(lab, steps, *options):
    """The longest wait of each call."""
    report = lab.stat("--stacks", *options, "--", lab.build("causes.c"), cues=steps)
    if "no userfaultfd" in report.stdout:
        unsupported("the kernel has no userfaultfd")
    calls = report.scope("request")["slowest"][: len(steps)]
    return [longest(select(call["stacks"], state="blocked")) for call in calls]


@pytest.mark.parametrize(
    ("step", "function", "wait", "waker", "wakers_function"),
    [
        ("mutex", "save", "futex", "flusher", "write_batch"),
        ("pipe", "receive", "read", "producer", "produce"),
        ("sleep", "back_off", "clock_nanosleep", "timer interrupt", "hrtimer_wakeup"),
        ("fault", "touch", "page-fault", "pager", "page_in"),
    ],
)
def test_the_slowest_call_names_its_wait_and_waker(
    lab, markers, step, function, wait, waker, wakers_function
):
    count = INTERRUPTED_CALLS if "interrupt" in waker else 1
    stacks = longest_waits(lab, [f"{step} 200"] * count, *markers)
    for stack in stacks:
        assert stack["wait"] == wait and stack["scope"] == "request" and stack["time_ns"] > 20 * MS
        assert passes(stack, "main", function) and stack["complete"]
        assert names(stack, ["kernel"])[0] == (wait if step == "fault" else f"sys_{wait}")
    wakers = [stack["waker"] for stack in stacks if stack["waker"]]
    assert {(each["thread"], passes(each, wakers_function)) for each in wakers} == {(waker, True)}


def test_fsync(lab):
    if "tmpfs" in os.popen(f"stat -fc %T {lab.dir}").read():
        unsupported("the temporary directory is not on a disk")
    steps = ["fsync 8"] * INTERRUPTED_CALLS
    calls = lab.stat("--stacks", "--", lab.build("causes.c"), cues=steps).scope("request")[
        "slowest"
    ]
    blocked = [select(call["stacks"], state="blocked") for call in calls]
    assert {share(each, "commit", "sys_fsync", wait="fsync") for each in blocked} == {1}
    assert any(waker and waker["thread"] for waker in (longest(each)["waker"] for each in blocked))


def test_a_busy_cpu(lab):
    report = lab.stat("--stacks", "--sample", 999, "--", lab.build("causes.c"), cues=["busy 300"])
    row = report.scope("request")
    stacks = row["slowest"][0]["stacks"]
    truth = row["runqueue_ns"] / row["total_ns"]
    assert truth > 0.6
    assert share(stacks, "compute", state="runqueue") == pytest.approx(truth, abs=0.05)


def test_very_many_short_waits_are_weighed_without_bias(lab):
    program = lab.build("causes.c", "-DSCOPETOP_DISABLE")
    report = lab.stat("--sample", 999, "--", program, cues=["chatter 1500"])
    chat_ns, rest_ns = map(int, report.stdout.split()[1:3])
    stacks = select(report["stacks"], "chatter")
    assert share(stacks, "chat") == pytest.approx(chat_ns / (chat_ns + rest_ns), abs=0.05)
    assert time_ns(stacks) == pytest.approx(chat_ns + rest_ns, rel=0.1)


def test_an_outside_waker_is_named_but_not_read(lab):
    target = lab.start(lab.build("causes.c"))
    tracer = lab.trace("-p", target.pid, "--stacks")
    target.cue()
    woken = [stack for stack in select(tracer.stop()["stacks"], wait="read") if stack["waker"]]
    waker = longest(woken)["waker"]
    assert waker["thread"] == Path("/proc/thread-self/comm").read_text().strip()
    assert {frame["kind"] for frame in waker["frames"]} == {"kernel"}


def test_a_stopped_process_is_not_called_idle(lab):
    target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(target.pid) == "T", "the stop")
    report = lab.trace("-p", target.pid, "-d", "50ms").result()
    (thread,), (stack,) = report["threads"], report["stacks"]
    assert thread["wait"] == stack["wait"] == "stopped" and passes(thread, "main")
    assert not stack["idle"]


@pytest.mark.parametrize("kind", ["plain", "robust", "contained"])
def test_a_deadlock_that_began_before_the_attach(lab, kind):
    unshare = (need("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc")
    wrapper = unshare if kind == "contained" else ()
    target = lab.start(*wrapper, lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    pid = only_child(target.pid) if wrapper else target.pid
    target.cue(f"deadlock {int(kind == 'robust')}")
    wait_until_asleep(pid)

    report = lab.trace("-p", pid, "-d", "500ms").result()
    threads = {thread["name"]: thread for thread in report["threads"]}
    debitor, creditor = threads["debitor"], threads["creditor"]
    assert [sorted(circle) for circle in report["deadlocks"]] == [
        sorted([debitor["tid"], creditor["tid"]])
    ]
    assert debitor["held_by"] == creditor["tid"] and threads["causes"]["held_by"] is None
    assert creditor["held_by"] == threads["auditor"]["held_by"] == debitor["tid"]
    for thread, function in ((debitor, "debit"), (creditor, "credit")):
        assert (thread["state"], thread["wait"]) == ("blocked", "futex")
        assert passes(thread, function, "lock_both")
        waited_ns = time_ns(report["stacks"], function, state="blocked", complete=True)
        assert waited_ns == pytest.approx(report["duration_ns"], rel=0.01)
