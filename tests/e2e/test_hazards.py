"""What would turn a probe into a crash: the code in memory is not, or does not stay, the file's."""

import os
import platform
import shutil
import signal
import subprocess

import pytest

from harness import need, wait_until
from procfs import is_probed, only_child, patched

BOTH = ("-m", "*:*", "-f", "work")


@pytest.fixture
def binary(lab):
    mover = lab.build(
        "move_code.c", "-shared", "-fPIC", "-Wl,-soname,libmove.so", name="libmove.so"
    )
    return lab.build("hazards.c", "-Wl,--no-as-needed", mover)


@pytest.mark.parametrize("without", ["", "uprobe_multi"])
def test_a_program_that_is_overwritten_in_place(lab, without):
    old = lab.build("hazards.c", name="program")
    new = lab.build("hazards.c", "-O0", "-DTABLE=8000", name="new")
    shell = lab.start("sh", "-c", 'while echo ready && read -r line; do eval "$line"; done')
    tracer = lab.trace("-p", shell.pid, "-f", f"{old}:work", "-m", "*:*", without=without)
    assert shell.cue(f"{old} work 5") == "5"
    for _ in range(2):
        # The text of a program that has just ended is busy while anybody reads its /proc files.
        overwrite = f"until cp {new} {old}; do :; done"
        assert shell.cue(f"{overwrite}; {old} work 70; echo $?") == "70\n0"
    report = tracer.stop()
    calls = report.scope("work")["calls"]
    assert calls == 145 or (5 <= calls < 145 and "picked-up-late" in report.codes())


def test_a_library_that_is_overwritten_between_two_loads(lab):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    rebuilt = lab.build(
        "plugin.c", "-shared", "-fPIC", "-O0", "-fcf-protection=full", name="new.so"
    )
    target = lab.start(lab.build("hazards.c"))
    tracer = lab.trace(
        "-p", target.pid, "-f", f"{plugin}:plugin_work", "-m", "*:*", "--no-children"
    )
    assert target.cue("library 3") == "3000"
    shutil.copyfile(rebuilt, plugin)
    assert target.cue("library 40") == "40000"
    report = tracer.stop()
    calls = report.scope("plugin_work")["calls"]
    assert calls == 43 or (3 <= calls < 43 and "picked-up-late" in report.codes())
    assert "file-rewritten" not in report.codes()


def test_a_loaded_library_that_is_opened_for_writing_is_warned_of(lab):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    target = lab.start(lab.build("lifecycle.c"), plugin)
    target.cue("load")
    tracer = lab.trace("-p", target.pid, "-f", "plugin_work")
    target.cue("plugin 3")
    plugin.open("r+b").close()
    report = tracer.stop()
    assert report.scope("plugin_work")["calls"] == 3 and "file-rewritten" in report.codes()


def test_a_function_that_was_patched_is_left_alone(lab, binary):
    target = lab.start(binary)
    assert target.cue("overwrite 1") == "1000"
    before = patched(target.pid, binary)
    tracer = lab.trace("-p", target.pid, "-f", "work", "-f", "other")
    assert target.cue("work 5") == "5000"
    report = tracer.stop()
    assert report.skipped() == {"work": "code-differs"}
    assert report.calls() == {"other": 5}
    assert patched(target.pid, binary) == before


def test_a_function_that_is_patched_later_is_reported(lab, binary):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, "-f", "work")
    assert target.cue("overwrite 1") == "1000"
    assert tracer.stop().skipped() == {"work": "code-differs"}
    assert target.cue("work 2") == "2000"


@pytest.mark.parametrize("how", ["mremap", "mmap", "file"])
def test_code_that_moves_with_its_probes(lab, binary, markers, how):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *markers, *BOTH)
    target.cue("work 5")
    assert target.cue(f"move-{how} 70") == "70"
    report = tracer.stop()
    assert report.counts("work") == {"calls": 5}
    assert 5 <= report.scope("mark")["calls"] <= 75
    assert report.codes() == {"code-moved"}, report.stderr
    assert target.cue("work 3") == "3"


def test_an_outsider_that_moves_its_code_as_it_starts(lab, binary):
    tracer = lab.trace("-p", lab.start(binary).pid, *BOTH)
    assert lab.spawn(binary, "move-mremap", 70).finish() == "70"
    assert tracer.stop().calls() == {}


def test_code_that_has_moved_is_reported(lab, binary):
    target = lab.start(binary)
    target.cue("move-mremap")
    tracer = lab.trace("-p", target.pid, *BOTH)
    assert target.cue("work 5") == "5"
    report = tracer.stop()
    assert report.codes() == {"code-moved"} and "idle" not in report.stderr


class Debugger:
    def __init__(self, lab, pid):
        self.gdb = lab.spawn(need("gdb"), "-q", "-nx", "-p", pid, stderr=subprocess.STDOUT)
        self.do("echo")

    def start(self, command):
        self.gdb.send(f"{command}\necho ready\\n")

    def output(self):
        text = ""
        while not text.endswith("ready\n"):
            line = self.gdb.stdout.readline()
            assert line, text
            text += line
        return text

    def do(self, command):
        self.start(command)
        return self.output()


@pytest.mark.parametrize("order", ["tracer first", "debugger first"])
def test_a_debugger_has_the_code_to_itself(lab, order):
    binary = lab.build("hazards.c")
    target = lab.start(binary)
    debugger = Debugger(lab, target.pid) if order == "debugger first" else None
    tracer = lab.trace("-p", target.pid, *BOTH)
    debugger = debugger or Debugger(lab, target.pid)
    wait_until(lambda: not patched(target.pid, binary), "the probes to go")
    debugger.do("break *work")
    debugger.start("continue")
    target.send("work 1")
    assert "Breakpoint 1" in debugger.output()
    debugger.do("detach")
    assert target.until_ready() == "1"

    wait_until(lambda: is_probed(target.pid, binary, "work"), "the probes to come back")
    report = tracer.stop()
    assert report.codes() == {"debugger-attached", "events-lost", "picked-up-late"}
    assert target.cue("work 5") == "5"


def test_strace_is_no_debugger(lab):
    tracer = lab.trace(*BOTH, "--", need("strace"), "-o", os.devnull, lab.build("hazards.c"))
    tracer.until_ready()
    tracer.cue("work 20")
    assert tracer.result().calls() == {"work": 20, "mark": 20}


def test_a_descendant_under_strict_seccomp(lab):
    target = lab.start(lab.build("hazards.c"))
    target.cue("start-strict")
    refused = lab.run("stat", "-p", target.pid, "--markers", "batch")
    assert refused.returncode == 1 and "seccomp" in refused.stderr
    tracer = lab.trace("-p", target.pid)
    assert target.cue("strict 30") == "30"
    assert tracer.stop().calls() == {"mark": 30}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 forbids the cycle counter")
def test_a_worker_that_enters_strict_seccomp_later_and_waits(lab):
    binary = lab.build("hazards.c")
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, "--markers", "batch")
    target.cue("start-strict")
    wait_until(lambda: not patched(only_child(target.pid), binary), "the worker's probes to go")
    assert target.cue("strict 30") == "30"
    assert tracer.stop().codes() == {"strict-seccomp", "events-lost"}


def test_another_tracer_is_named(lab):
    target = lab.start(lab.build("hazards.c"))
    first = lab.trace("-p", target.pid, "-f", "work")
    second = lab.trace("-p", target.pid, "-f", "work")
    target.cue("work 10")
    first.wait_for("another tracer")
    for report in (second.stop(), first.stop(signal.SIGTERM)):
        assert report.calls() == {"work": 10}
        assert report.codes() == {"another-tracer"}


@pytest.mark.parametrize("without", ["", "uprobe_multi"])
def test_links_on_other_files_are_never_opened(lab, without):
    """That would keep their probes in after their tracer has gone, and may wait for seconds."""
    ours, theirs = (lab.start(lab.build("hazards.c", name=name)) for name in ("ours", "theirs"))
    other = lab.trace("-p", theirs.pid, "-f", "work", without=without)
    strace, log = lab.strace("bpf")
    assert lab.run("stat", "-p", ours.pid, "-f", "work", "-d", "1ms", prefix=strace).returncode == 0
    calls = log.read_text()
    assert "BPF_LINK_CREATE" in calls and "BPF_LINK_GET_FD_BY_ID" not in calls
    assert not other.stop().codes()


@pytest.mark.parametrize(
    "start, flags",
    [
        ("command", ()),
        ("command", ("-static",)),
        ("exec", ()),
        ("exec", ("-DOWN_PAGE",)),
    ],
)
def test_segments_that_share_pages(lab, start, flags):
    binary = lab.build("semaphore.c", "-fuse-ld=lld", *flags)
    if start == "exec":
        target = lab.start("sh", "-c", f"echo ready; read -r line; exec {binary}")
        tracer = lab.trace("-p", target.pid, "-u", "app:tick", "-f", f"{binary}:tick")
        pid = target.pid
        target.cue()
        wait_until(lambda: target.cue() == "1", "the semaphore to rise")
    else:
        target = tracer = lab.trace("-u", "app:tick", "-d", "1h", "--", binary)
        pid = only_child(tracer.pid)
        target.until_ready()
        assert target.cue() == "1"
    tracer.send_signal(signal.SIGINT)
    wait_until(lambda: not patched(pid, binary), "the probes to go")
    wait_until(lambda: target.cue() == "0", "the semaphore to fall")


@pytest.mark.parametrize("flags", [(), ("-DOWN_PAGE",)])
def test_an_outsider_whose_segments_share_pages(lab, flags):
    binary = lab.build("semaphore.c", "-fuse-ld=lld", *flags)
    tracer = lab.trace("-p", lab.start(binary).pid, "-u", "app:tick")
    outsider = lab.start(binary)
    tracer.stop()
    assert not patched(outsider.pid, binary) and outsider.cue() == "0"


def test_a_library_in_the_place_of_an_unloaded_one_has_not_moved(lab):
    """The first is mapped whole as code, and its data is then mapped over the end of that."""

    def build(*flags):
        (lab.dir / "libplugin.so").unlink(missing_ok=True)
        return lab.build("plugin.c", "-shared", "-fPIC", *flags, name="libplugin.so")

    plugin = build("-Wl,-z,noseparate-code", "-DDATA_BYTES=1000000")
    target = lab.start(lab.build("hazards.c"))
    tracer = lab.trace("-p", target.pid, "-f", f"{plugin}:plugin_work")
    assert target.cue("library 3") == "3000"
    build("-Wl,-z,separate-code", '-DCODE_BYTES="900000"')
    assert target.cue("library 0") == "0"
    report = tracer.stop()
    assert report.calls() == {"plugin_work": 3} and report.codes() <= {"picked-up-late"}


def test_a_leak_check_is_no_debugger(lab):
    """It stops the program's threads with ptrace."""
    binary = lab.build("hazards.c", "-fsanitize=leak")
    report = lab.stat("-f", "hazards:work", "--", binary, "work", 5)
    assert report.calls() == {"work": 5} and not report.codes()


@pytest.mark.parametrize("selector", [("-f", "work"), ("-m", "*:*")])
def test_code_that_is_discarded_loses_its_probes(lab, binary, selector):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *selector)
    target.cue("work 5")
    assert target.cue("discard 70") == "70"
    assert tracer.stop().codes() == {"probes-did-not-take"}


def test_code_that_moves_while_other_programs_are_traced(lab, binary):
    """Each tracer's look at the mapping makes the others look again."""
    other = lab.build("hazards.c", name="other")
    for _ in range(3):
        lab.trace("-p", lab.start(other).pid, "-f", "work")
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, "-f", "work")
    assert target.cue("move-mremap 70") == "70"
    assert tracer.stop().codes() == {"code-moved"}
