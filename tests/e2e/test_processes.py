"""Which processes are the target, and finding their files and ids."""

import os
import signal
from pathlib import Path

import pytest
from harness import need, wait_until
from procfs import only_child, patched, state

BOTH = ("-m", "*:*", "-f", "work")
OWN_PIDS = ("--pid", "--fork", "--mount-proc")


def both(calls):
    return {"work": calls, "mark": calls}


def slowest_ids(report):
    (ids,) = {f"{call['pid']} {call['tid']}" for call in report.scope("work")["slowest"]}
    return ids


def wait_for_probes(tracer, path):
    """A probe shows in the code a moment before it counts. The warning comes after both."""
    tracer.wait_for(f"{path} was picked up late")


@pytest.fixture
def binary(lab):
    return lab.build("lifecycle.c")


def test_threads_and_descendants_that_start_later(lab, binary, markers):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    for line in ("thread 1", "child 20", "grandchild 300"):
        target.cue(line)
    assert tracer.stop().calls() == both(321)


@pytest.mark.parametrize("flags, calls", [((), 30), (("--no-children",), 0)])
def test_a_child_that_is_already_there(lab, binary, flags, calls):
    target = lab.start(binary)
    target.cue("hand-to-child")
    tracer = lab.trace("-p", target.pid, *flags, *BOTH)
    target.cue("work 10")
    target.cue("child 20")
    assert tracer.stop().calls() == (both(calls) if calls else {})


def test_no_children_leaves_out_later_ones(lab, binary, markers):
    report = lab.stat(*markers, *BOTH, "--no-children", "--", binary, cues=["child 5", "work 2"])
    assert report.calls() == both(2)


def test_an_outsider_is_neither_counted_nor_patched(lab, binary, markers):
    target, outsider = lab.start(binary), lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    outsider.cue("work 500")
    target.cue("work 7")
    assert patched(target.pid, binary) and not patched(outsider.pid, binary)
    assert outsider.cue("enabled") == "0"
    assert tracer.stop().calls() == both(7)


def test_an_outsider_that_starts_later_is_let_go(lab, binary, markers):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    outsider = lab.start(binary)
    outsider.cue("work 500")
    rounds = 0

    def let_go():
        nonlocal rounds
        rounds += 1
        target.cue("work 10")
        return not patched(outsider.pid, binary) and outsider.cue("enabled") == "0"

    wait_until(let_go, "the outsider's probes to go")
    target.cue("work 7")
    assert tracer.stop().calls() == both(rounds * 10 + 7)


def test_a_child_beside_an_outsider_is_picked_up_and_said_to_be_late(lab, binary):
    target, outsider = lab.start(binary), lab.start(binary)
    tracer = lab.trace("-p", target.pid, *BOTH)
    target.cue("hand-to-child")
    wait_for_probes(tracer, binary)
    target.cue("work 10")
    assert not patched(outsider.pid, binary)
    report = tracer.stop()
    assert report.calls() == both(10)
    assert report.codes() == {"picked-up-late"}


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_the_file_is_no_longer_at_its_path(lab, change):
    binary = lab.build("lifecycle.c", name="with spaces/my program (deleted)")
    target = lab.start(binary)
    binary.unlink()
    if change == "replaced":
        lab.build("lifecycle.c", "-O0", name=binary)
    tracer = lab.trace("-p", target.pid, *BOTH)
    target.cue("work 10")
    assert tracer.stop().calls() == both(10)


def test_another_file_at_the_same_path_in_a_mount_namespace(lab, binary):
    path = lab.build("pairing.c", name="mounted/program")
    script = 'mount -t tmpfs none "${2%/*}" && cp "$1" "$2" && exec "$2"'
    target = lab.start(need("unshare"), "--mount", "sh", "-c", script, "sh", binary, path)
    tracer = lab.trace("-p", target.pid, *BOTH)
    target.cue("work 10")
    assert tracer.stop().calls() == both(10)


def test_target_in_a_pid_namespace(lab, binary, markers):
    target = lab.start(need("unshare"), *OWN_PIDS, binary)
    pid = only_child(target.pid)
    tracer = lab.trace("-p", pid, *markers, *BOTH)
    assert target.cue("ids 10") == "1 1"
    report = tracer.stop()
    assert report.calls() == both(10)
    assert slowest_ids(report) == f"{pid} {pid}"


def test_tracer_in_the_targets_pid_namespace(lab, binary, markers):
    target = lab.start(need("unshare"), *OWN_PIDS, binary)
    nsenter = (need("nsenter"), "--target", only_child(target.pid), "--pid", "--mount")
    tracer = lab.trace("-p", 1, *markers, *BOTH, prefix=nsenter)
    ids = target.cue("thread 10")
    os.kill(only_child(tracer.pid), signal.SIGINT)
    report = tracer.result()
    assert report.calls() == both(10)
    assert slowest_ids(report) == ids


def test_target_one_pid_namespace_below_the_tracers(lab, binary):
    unshare = (need("unshare"), *OWN_PIDS)
    tracer = lab.trace(*BOTH, "--", *unshare, binary, prefix=unshare)
    tracer.until_ready()
    pid = only_child(only_child(only_child(tracer.pid)))
    tracer.cue("work 10")
    middle = Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split("\n")[0].split()[-2]
    report = tracer.result()
    assert report.calls() == both(10)
    assert slowest_ids(report) == f"{middle} {middle}"


@pytest.mark.parametrize("when", ["before", "after"])
def test_main_thread_gone(lab, binary, markers, when):
    def leave():
        target.cue("leave-main")
        wait_until(lambda: state(target.pid) == "Z", "the main thread to end")

    target = lab.start(binary)
    if when == "before":
        leave()
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    if when == "after":
        leave()
    target.cue("work 10")
    target.finish()
    assert tracer.result().calls() == both(10)


@pytest.mark.parametrize("when", ["before", "after"])
def test_main_thread_gone_beside_an_outsider(lab, binary, markers, when):
    """It then needs links of its own, and only perf links will do."""
    target = lab.start(binary)
    target.cue("leave-main")
    wait_until(lambda: state(target.pid) == "Z", "the main thread to end")
    outsider = lab.start(binary) if when == "before" else None
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    outsider = outsider or lab.start(binary)
    calls = 0

    def outsider_is_left_alone():
        nonlocal calls
        calls += 10
        target.cue("work 10")
        outsider.cue("work 1")
        return not patched(outsider.pid, binary)

    wait_until(outsider_is_left_alone, "the outsider's probes to go")
    target.cue("work 10")
    assert tracer.stop().calls() == both(calls + 10)


@pytest.mark.parametrize("step", ["exec", "exec-in-thread"])
@pytest.mark.parametrize("program", ["itself", "another"])
def test_exec(lab, binary, markers, step, program):
    after = binary if program == "itself" else lab.build("lifecycle.c", "-O1", name="another")
    target = lab.start(binary, after)
    tracer = lab.trace("-p", target.pid, *markers, *(BOTH if markers[1] == "trap" else BOTH[:2]))
    target.cue(f"{step} 5")
    if program == "another":
        wait_for_probes(tracer, after)
    target.cue("work 10")
    report = tracer.stop()
    assert report.counts("before exec") == {"unwound": 1}
    assert report.counts("mark") == {"calls": 15}
    assert markers[1] == "batch" or report.counts("work") == {"calls": 15}


def test_exec_in_a_thread_beside_an_outsider(lab, binary):
    """The kernel's filter by process follows the old main thread, which this exec ends."""
    target, outsider = lab.start(binary, binary), lab.start(binary)
    tracer = lab.trace("-p", target.pid, *BOTH)
    target.cue("exec-in-thread 5")
    tracer.wait_for("attached again")
    target.cue("work 10")
    assert not patched(outsider.pid, binary)
    assert tracer.stop().counts("work") == {"calls": 15}


def test_dlopen_after_the_attach(lab, binary, markers):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    target = lab.start(binary, plugin)
    tracer = lab.trace("-p", target.pid, *markers, "-m", "*:*", "-f", "*work")
    target.cue("load")
    wait_for_probes(tracer, plugin)
    target.cue("plugin 10")
    report = tracer.stop()
    assert report.calls() == {"plugin_work": 10, "plugin mark": 10, **both(10)}
    assert report.codes() == {"picked-up-late"}


def test_a_reused_pid(lab, binary, markers):
    target, outsider = lab.start(binary), lab.start(lab.build("lifecycle.c", name="outsider"))
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    pid = target.cue("child 100")
    target.cue(f"child-with-id {pid}")
    outsider.cue(f"child-with-id {pid}")
    lab.start(binary).cue(f"child-with-id {pid}")
    report = tracer.stop()
    assert report.all_counts() == {
        "work": {"calls": 107},
        "mark": {"calls": 107},
        "never ended": {"unwound": 1},
    }


def start_in(lab, cgroup, binary):
    cgroup.mkdir(exist_ok=True)
    return lab.start("sh", "-c", 'echo $$ > "$1/cgroup.procs" && exec "$2"', "sh", cgroup, binary)


def test_cgroup_subtree(lab, cgroup, binary, markers):
    members = [start_in(lab, path, binary) for path in (cgroup, cgroup / "below")]
    outsider = lab.start(binary)
    tracer = lab.trace("--cgroup", cgroup, *markers, *BOTH)
    members[0].cue("work 1")
    members[1].cue("thread 20")
    outsider.cue("work 300")
    assert not patched(outsider.pid, binary)
    assert tracer.stop().calls() == both(21)


@pytest.mark.parametrize("directory", ["kept", "made anew"])
def test_cgroup_across_a_restart(lab, cgroup, binary, directory):
    service = start_in(lab, cgroup, binary)
    tracer = lab.trace("--cgroup", cgroup, *BOTH)
    service.cue("work 1")
    service.finish()
    if directory == "made anew":  # as systemd does
        cgroup.rmdir()
    upgraded = lab.build("lifecycle.c", "-O1", name="upgraded")
    service = start_in(lab, cgroup, upgraded)
    wait_for_probes(tracer, upgraded)
    service.cue("work 20")
    assert tracer.stop().calls() == both(21)
