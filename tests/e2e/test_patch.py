"""--patch: exact counts, and code that is left as it was found."""

import json
import platform
import re
import signal
from pathlib import Path

import pytest

import sampled
import test_harm
from harness import wait_until
from procfs import patched, wait_until_asleep
from test_processes import start_in

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is patched")

BOTH = ("-f", "outer", "-f", "inner")
MEMFD_CREATE, REBOOT = 319, 169
STUB_BYTES = 65


@pytest.fixture
def binary(lab):
    return lab.build("patched.c")


@pytest.fixture
def target(lab, binary):
    return lab.start(binary)


def trace(lab, target, *args, patches=True, **options):
    """A thread may not be fit to stop at once, and uprobes stand in until it is."""
    tracer = lab.trace("--patch", "-p", target.pid, *(args or BOTH), **options)
    binary = Path(f"/proc/{target.pid}/exe").readlink()
    wait_until(lambda: not patches or has_jumps(target.pid, binary), "the patches")
    return tracer


def ways(report):
    return {row["probe"] for row in report["scopes"]}


def rounds(count):
    return {"outer": count, "inner": 2 * count}


def areas(pid):
    """The addresses of the gates."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [int(x.split("-")[0], 16) + 8 for x in lines if "scopetop-patches" in x and "rw-p" in x]


def peek(pid, address, size=1):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(address)
        return memory.read(size)


def has_jumps(pid, binary):
    """A uprobe changes single bytes. The stub that maps the area lies at the end of a page."""
    offsets = patched(pid, binary)
    return any(at + 1 in offsets and at % 4096 < 4096 - STUB_BYTES for at in offsets)


def gate_is_open(pid):
    return [peek(pid, gate) for gate in areas(pid)] == [b"\1"]


def breakpoints_in(pid, binary):
    offsets = patched(pid, binary)
    return {at for at in offsets if not offsets & set(range(at - 4, at + 5)) - {at}}


def kill(tracer):
    tracer.kill()
    tracer.wait()


@pytest.mark.parametrize("without", ["", "uprobe_multi"])
def test_threads_children_and_signals(lab, binary, target, without):
    tracer = trace(lab, target, *BOTH, "--buffer", "64M", without=without)
    assert has_jumps(target.pid, binary)
    target.cue("calls 10000")
    target.cue("threads 5")
    target.cue("forks 100")
    interrupted = int(target.cue("signals 20"))
    child = int(target.cue("linger"))
    assert has_jumps(child, binary)
    report = tracer.stop()
    assert report.calls() == rounds(10000 + 4500 + 2000 + interrupted)
    assert ways(report) == {"patch"} and not report.codes()
    assert not patched(target.pid, binary) and not patched(child, binary)
    target.cue("calls 10")
    target.finish()


def test_a_command_across_an_exec(lab, binary):
    tracer = lab.trace("--patch", *BOTH, "--", binary)
    tracer.until_ready()
    tracer.cue("exec 1000")
    tracer.cue("calls 500")
    pid = int(tracer.messages().split("(")[1].split(")")[0])
    wait_until(lambda: has_jumps(pid, binary), "the new program to be patched")
    tracer.cue("calls 500")
    report = tracer.result()
    assert report.calls() == rounds(2000) and ways(report) == {"patch"} and not report.codes()


def test_a_child_that_is_left_out_is_restored(lab, binary, target):
    tracer = trace(lab, target, *BOTH, "--no-children")
    target.cue("forks 100")
    child = int(target.cue("linger"))
    wait_until(lambda: not patched(child, binary), "the child's patches to go")
    assert has_jumps(target.pid, binary)
    assert tracer.stop().calls() == rounds(1000)


def test_a_cgroup(lab, cgroup, binary, target):
    members = [start_in(lab, path, binary) for path in (cgroup, cgroup / "below")]
    tracer = lab.trace("--patch", "--cgroup", cgroup, *BOTH)
    members.append(start_in(lab, cgroup, binary))
    for each in members:
        wait_until(lambda pid=each.pid: gate_is_open(pid) and has_jumps(pid, binary), "the patches")
    # The newcomer has no uprobes that would stand in for the rest of its patches.
    wait_until_asleep(tracer.pid)
    for each in (*members, target):
        each.cue("calls 1000")
    assert not patched(target.pid, binary) and not areas(target.pid)
    report = tracer.stop()
    assert report.calls() == rounds(3000) and ways(report) == {"patch"}
    assert not any(patched(each.pid, binary) for each in members)


def test_values_and_a_recording(lab, binary, target):
    selectors = ("-f", "outer", "--by", "retval", "-f", "inner", "--by", "str(name)")
    tracer = lab.scopetop("record", "--patch", "-p", target.pid, *selectors, "-o", "run.rec")
    wait_until(lambda: has_jumps(target.pid, binary), "the patches")
    target.cue("calls 300")
    recorded = tracer.stop()
    scopes = json.loads(lab.run("report", "run.rec", "--format", "json").stdout)["scopes"]
    rows = {row["group"]: (row["calls"], row["probe"]) for row in scopes if row["calls"]}
    from_registers = {str(435 + 9 * i): (100, "patch") for i in range(3)}
    assert rows == {**from_registers, "even": (300, "uprobe"), "odd": (300, "uprobe")}, (
        recorded.stderr
    )
    assert "inner of patched cannot be wholly patched: a value that is asked" in recorded.stderr
    one = json.loads(lab.run("report", "run.rec", "--scope", "outer", "--format", "json").stdout)
    assert ways(one) == {"patch"}


def test_stacks_pass_through_trampolines(lab, target):
    tracer = trace(lab, target, *BOTH, "--sample", 997)
    target.cue("spin 300")
    stacks = sampled.running(tracer.stop())
    in_probes = sampled.select(stacks, "[probes]")
    assert sampled.share(stacks, "[probes]") > 0.3
    assert sampled.share(in_probes, "main", "spin", "outer", complete=True) > 0.9
    assert not sampled.select(stacks, "[jit]")


def test_the_cap_slices_patches(lab, binary, target):
    tracer = trace(lab, target, *BOTH, "--max-overhead", "5%")
    wait_until(lambda: target.cue("spin 50") or "slices" in tracer.messages(), "slices")
    target.cue("spin 300")
    report = tracer.stop()
    assert 0 < report.scope("inner")["coverage"] < 1 and ways(report) == {"patch"}
    assert not patched(target.pid, binary)


@pytest.mark.parametrize("cleaner", ["unpatch", "uprobes", "patches"])
def test_after_a_kill(lab, binary, target, cleaner):
    tracer = trace(lab, target)
    child = int(target.cue("linger"))
    (gate,) = areas(target.pid)
    assert peek(target.pid, gate) == peek(child, gate) == b"\1"
    kill(tracer)
    wait_until(lambda: peek(target.pid, gate) == peek(child, gate) == b"\0", "the gate to close")
    assert has_jumps(target.pid, binary)
    target.cue("calls 1000")

    if cleaner == "unpatch":
        done = lab.run("unpatch", "-p", f"{target.pid},{child}")
        assert done.returncode == 0 and done.stderr.count("removed") == 2, done.stderr
        assert "no patches were left" in lab.run("unpatch", "-p", target.pid).stderr
    else:
        tracer = lab.trace("-p", target.pid, *BOTH, *["--patch"] * (cleaner == "patches"))
        target.cue("calls 1000")
        report = tracer.stop()
        assert report.calls() == rounds(1000) and report.codes() == {"patches-left-over"}
    assert not patched(target.pid, binary) and not patched(child, binary)
    assert areas(target.pid) == [gate]


def test_two_tracers_share_patches(lab, binary, target):
    first, second = trace(lab, target), trace(lab, target)
    other = trace(lab, target, "-f", "outer", "--by", "arg1", "-f", "spin")
    assert "a running scopetop" in lab.run("unpatch", "-p", target.pid).stderr
    target.cue("calls 1000")
    assert other.stop().skipped() == {"outer": "code-differs"}
    assert first.stop().calls() == rounds(1000)
    target.cue("calls 1000")
    report = second.stop()
    assert report.calls() == rounds(2000) and ways(report) == {"patch"}
    assert not patched(target.pid, binary)


def test_another_tracers_uprobes_keep_their_hits(lab, binary, target):
    first, second = lab.trace("-p", target.pid, *BOTH), trace(lab, target, patches=False)
    target.cue("calls 1000")
    report = second.stop()
    assert report.calls() == first.stop().calls() == rounds(1000)
    assert "cannot be wholly patched: another tracer" in report.stderr
    assert not patched(target.pid, binary)


def test_patching_and_killing_while_it_runs(lab, binary, target):
    target.cue("storm")
    for how in (signal.SIGKILL, signal.SIGINT) * 2:
        tracer = trace(lab, target)
        tracer.send_signal(how)
        tracer.wait()
    assert int(target.cue("calm"))
    # A jump in padding stays if a busy thread could not be looked at.
    done = lab.run("unpatch", "-p", target.pid)
    assert done.returncode == 0 and "removed" not in done.stderr, done.stderr
    assert not patched(target.pid, binary)


def test_no_timer_can_hang_the_machine(lab):
    """A timer catches the busy thread to stop it, and another to see that it has left the hop."""
    binary = lab.build("backtraces.c")
    target = lab.start(binary)
    target.cue("spin")
    strace, log = lab.strace("perf_event_open,ioctl")
    tracer = trace(lab, target, "-f", "pushes", prefix=strace)
    assert ways(tracer.stop()) == {"patch"}
    assert target.poll() is None and not patched(target.pid, binary)
    calls = log.read_text()
    assert "PERF_SAMPLE_STACK_USER" in calls and "PERF_EVENT_IOC_REFRESH" not in calls
    assert min(map(int, re.findall(r"CPU_CLOCK, sample_period=(\d+)", calls))) >= 100_000


def test_a_wait_is_not_cut_short(lab, target):
    target.cue("epoll")
    tracer = trace(lab, target)
    target.cue()
    target.cue("calls 10")
    assert tracer.stop().calls() == rounds(10)


def test_a_read_of_a_socket_is_not_cut_short(lab, target):
    target.cue("half")
    tracer = trace(lab, target, patches=False)
    assert target.cue() == "8"
    target.cue("calls 10")
    assert tracer.stop().calls() == rounds(10)


def test_a_descriptor_that_the_target_reuses_meanwhile_is_left_alone(lab, binary):
    target = lab.start(binary, nice=-5)
    (lab.dir / "precious").write_text("as it was")
    target.cue("reuse")
    tracer = trace(lab, target)
    target.cue()
    target.cue("calls 10")
    assert tracer.stop().calls() == rounds(10)
    assert (lab.dir / "precious").read_text() == "as it was"
    target.finish()


def test_tracers_that_start_together_make_one_area(lab, binary, target):
    target.cue("idlers 3")
    tracers = [lab.trace("--patch", "-p", target.pid, *BOTH, wait=False) for _ in range(3)]
    for tracer in tracers:
        tracer.wait_for("scopetop: tracing")
    target.cue("calls 1000")
    assert len(areas(target.pid)) <= 1
    reports = [tracer.stop() for tracer in tracers]
    for report in reports:
        skipped = report.skipped()
        assert set(skipped.values()) <= {"code-differs"}
        assert report.calls() == {
            name: n for name, n in rounds(1000).items() if name not in skipped
        }
    assert {name for report in reports for name in report.calls()} == {"outer", "inner"}
    assert not patched(target.pid, binary)


def test_a_tracer_that_joins_before_the_patches_keeps_its_hits(lab, binary, target):
    target.cue("epoll 600000")
    first, second = trace(lab, target, patches=False), lab.trace("-p", target.pid, *BOTH)
    assert not areas(target.pid)
    target.cue()
    wait_until(lambda: gate_is_open(target.pid), "the gate to open")
    target.cue("calls 1000")
    assert first.stop().calls() == second.stop().calls() == rounds(1000)


def test_an_unwinder_in_the_target_is_not_misled_by_a_hop(lab):
    target = lab.start(lab.build("backtraces.c"))
    tracer = trace(lab, target, "-f", "pushes")
    # Idle patches leave the most of the time to the hop.
    kill(tracer)
    assert has_jumps(target.pid, Path(target.args[0]))
    assert int(target.cue("profile 5000"))
    target.finish()


@pytest.mark.parametrize(
    "function, others, hot, step",
    [
        ("jumps_to_crowded", (), "direct", "jump"),
        ("calls_crowded", ("-f", "called"), "call", "call"),
    ],
)
def test_an_exit_that_moves_onto_a_patch_leaves_no_gap(lab, function, others, hot, step):
    binary = lab.build("crowded.c")
    target = lab.start(binary)
    tracer = lab.trace("--patch", "-p", target.pid, "-f", function, *others, "--buffer", "128M")
    wait_until(lambda: has_jumps(target.pid, binary), "the patches")
    breakpoints, calls = breakpoints_in(target.pid, binary), 1000

    def moved():
        nonlocal calls
        target.cue(f"{hot} 2000")
        calls += 2000 * (hot == step)
        return breakpoints - patched(target.pid, binary)

    wait_until(moved, "the exit to move")
    target.cue(f"{step} 1000")
    report = tracer.stop()
    assert report.counts(function) == {"calls": calls}
    assert report.scope(function)["probe"] == "patch" and "a jump does not fit" in report.stderr
    assert report.codes() == {"not-patched"} | ({"ends-at-tail-call"} if step == "jump" else set())


def test_a_profiler_in_the_target_is_warned_of(lab, target):
    target.cue(f"handle {signal.SIGPROF:d}")
    assert trace(lab, target).stop().codes() == {"patches-hide-stacks"}


@pytest.mark.parametrize(
    "step, args, without, reason",
    [
        (f"forbid {MEMFD_CREATE}", (), "", "seccomp"),
        ("no_cycles", (), "", "cycle counter"),
        ("calls 1", (), "code_writes", "/proc/PID/mem"),
        ("calls 1", ("-e", "cs"), "", "counters"),
        (f"forbid {REBOOT}", (), "", None),
    ],
)
def test_what_cannot_be_patched_gets_one_note(lab, binary, target, step, args, without, reason):
    target.cue(step)
    tracer = trace(lab, target, *BOTH, *args, patches=not reason, without=without)
    target.cue("calls 1000")
    report = tracer.stop()
    notes = [entry["text"] for entry in report["diagnostics"] if entry["code"] == "not-patched"]
    assert report.calls() == rounds(1000) and ways(report) == {"uprobe" if reason else "patch"}
    assert [reason in note for note in notes] == ([True] if reason else [])
    assert not patched(target.pid, binary)


def test_go_keeps_its_uprobes(lab):
    lab.always = ("--patch",)
    run = test_harm.Run(lab, test_harm.goroutines(lab))
    run.round()
    report = run.stop()
    assert report.counts("main.acrossRecover") == {"calls": 20} and ways(report) == {"uprobe"}
    assert report.stderr.count("written in Go") == 1


@pytest.mark.parametrize("program", ["tricks", "exceptions"])
def test_exceptions_longjmp_and_fibers(lab, program):
    lab.always = ("--patch",)
    case = test_harm.PROGRAMS[program](lab)
    assert "patch" in ways(test_harm.assert_exact(lab, case))


def test_costly_uprobes_suggest_it(lab, target):
    """Without a trial of stores, during which nothing would hold the probes to the cap."""
    strace, log = lab.strace("bpf,pwrite64")
    tracer = lab.trace("-p", target.pid, *BOTH, prefix=strace)
    wait_until(lambda: target.cue("calls 2000") or "overhead" in tracer.messages(), "the warning")
    assert "With --patch" in tracer.stop().stderr
    assert "BPF_LINK_CREATE" in log.read_text() and "pwrite64" not in log.read_text()
