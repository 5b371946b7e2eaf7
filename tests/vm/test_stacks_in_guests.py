"""Stacks on older kernels, where a kprobe sees a wait end, and on arm64."""

from test_kernels import every_guest

from sampled import longest, passes, running, select, share


def trace(guest, options, *steps):
    guest.run("printf '%s\\n' " + " ".join(f"'{step}'" for step in steps) + " >/steps")
    return guest.stat(options, "causes </steps")


@every_guest
def test_running_stacks(guest):
    # The host's pauses count as the guest's CPU time but bring no samples, so shares say little.
    steps = ("shares 300", "signal 300", "clocks 300", "generated 300")
    stacks = running(trace(guest, "--stacks", *steps))
    for path in (
        ("shares", "heavy"),
        ("signalled", "handler", "heavy"),
        ("clocks", "read_clock"),
        ("generated", "[jit]", "heavy"),
    ):
        assert share(select(stacks, *path[-2:]), "main", *path, complete=True) > 0.9, path
    assert select(stacks, "heavy", "churn") and share(stacks, complete=True) > 0.95


@every_guest
def test_waits_and_wakers(guest):
    report = trace(guest, "--stacks", "mutex 600", "sleep 300")
    calls = report.scope("request")["slowest"]
    locked, slept = (longest(select(call["stacks"], state="blocked")) for call in calls[:2])
    assert locked["wait"] == "futex" and passes(locked, "main", "save") and locked["complete"]
    assert locked["waker"]["thread"] == "flusher" and passes(locked["waker"], "write_batch")
    assert (slept["wait"], slept["waker"]["thread"]) == ("clock_nanosleep", "timer interrupt")


@every_guest
def test_a_deadlock(guest):
    report = trace(guest, "--stacks -d 2s", "deadlock 0", "sleep 3000")
    (circle,) = report["deadlocks"]
    threads = {thread["name"]: thread for thread in report["threads"] if thread["tid"] in circle}
    assert passes(threads["debitor"], "debit") and passes(threads["creditor"], "credit")
