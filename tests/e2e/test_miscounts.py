"""Calls that could be counted twice, or not at all."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import PATCH_ALL, Report, need, wait_until
from procfs import while_stopped
from skips import unsupported

MARKS = ("-m", "*:mark")


@pytest.fixture
def binary(lab):
    return lab.build("hazards.c")


def has_copied_code(pid):
    """A probe makes a private copy of its page."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    return re.search(r" r-xp .*hazards\n(?:.*\n)*?Anonymous: +(\d+)", text)[1] != "0"


@pytest.mark.parametrize("step", ["vfork", "vfork-exec"])
def test_a_vfork_child_shares_its_parents_buffer(lab, binary, markers, step):
    report = lab.stat(*markers, *MARKS, "--", binary, step, 40)
    assert report.calls() == {"mark": 120}


def test_a_vfork_child_outside_the_target(lab, binary):
    report = lab.stat("--markers", "batch", "--no-children", *MARKS, "--", binary, "vfork", 40)
    assert report.calls() == {"mark": 80}


def test_a_child_that_shares_the_buffer_while_its_parent_runs(lab, binary):
    report = lab.stat("--markers", "batch", *MARKS, "--", binary, "clone", 10)
    assert 1 <= report.scope("mark")["calls"] <= 12
    assert report.codes() == {"events-lost"}


def test_an_exit_that_was_not_taken_is_not_lost(lab):
    target = lab.start(lab.build("untaken_exit.c"))
    tracer = lab.trace("-p", target.pid, "-f", "mix", "--buffer", "64KB")
    while_stopped(tracer, target.cue)
    report = tracer.stop()
    assert report["lost_events"] and report["events"] + report["lost_events"] == 2 * 3000


def test_the_main_thread_ends_first(lab, binary, markers):
    report = lab.stat(*markers, "--", binary, "leave-main", 100)
    assert report.counts("request") == {"calls": 100, "unwound": 1}


def test_short_go_programs(lab):
    binary = lab.build_go("brief.go")
    for _ in range(int(os.environ.get("GO_RUNS", "8"))):
        assert lab.stat("-f", "main.handle", "--", binary).calls() == {"main.handle": 50}


def test_the_end_of_a_process_is_recorded(lab, binary):
    recording = lab.dir / "recording"
    assert lab.run("record", "-o", recording, "--", binary, "leave-main", 100).returncode == 0
    report = Report(json.loads(lab.run("report", recording, "--format", "json").stdout))
    assert report.counts("request") == {"calls": 100, "unwound": 1}


def test_a_library_that_is_gone_before_it_is_seen(lab, binary):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid)
    while_stopped(tracer, lambda: target.cue("library 3"))
    wait_until(lambda: str(plugin) in tracer.messages(), "the warning")
    assert tracer.stop().codes() == {"picked-up-late"}


@pytest.mark.parametrize("step", ["child", "program"])
def test_a_child_that_is_gone_before_it_is_seen(lab, binary, step):
    lab.copy(binary, "program")
    target, _outsider = lab.start(binary), lab.start(binary)
    tracer = lab.trace("-p", target.pid, "-f", "work")
    while_stopped(tracer, lambda: target.cue(f"{step} 3"))
    report = tracer.stop()
    if PATCH_ALL and step == "child":
        # Unlike a link, a patch is inherited.
        assert report.calls() == {"work": 3} and not report.codes()
        return
    assert report.codes() == {"picked-up-late"}
    assert step == "child" or str(lab.dir / "program") in report.stderr


def in_overlay(lab, name):
    """A wrapper that mounts the directory `image` as a container would."""
    if "overlay" not in Path("/proc/filesystems").read_text():
        unsupported("the kernel has no overlay file system")
    script = """mkdir "$0" && mount -t tmpfs none "$0" && mkdir "$0/upper" "$0/work" "$0/root" &&
        mount -t overlay none -o "lowerdir=image,upperdir=$0/upper,workdir=$0/work" "$0/root" &&
        exec "$0/root/hazards\""""
    return lab.start(need("unshare"), "--mount", "sh", "-c", script, name)


def test_two_containers_of_one_image(lab, binary, markers):
    image = lab.copy(binary, "image/hazards")
    targets = [in_overlay(lab, "first"), in_overlay(lab, "second"), lab.start(image)]
    tracer = lab.trace(*(f"-p{each.pid}" for each in targets), *markers, *MARKS, "-f", "work")
    for calls, target in zip((1, 20, 300), targets, strict=True):
        target.cue(f"work {calls}")
    targets[1].cue("child 4000")
    assert tracer.stop().calls() == {"work": 4321, "mark": 4321}


def test_another_container_of_the_image_is_not_probed(lab, binary):
    lab.copy(binary, "image/hazards")
    target, outsider = in_overlay(lab, "first"), in_overlay(lab, "second")
    tracer = lab.trace("-p", target.pid, "-f", "work")
    target.cue("work 7")
    assert has_copied_code(target.pid) and not has_copied_code(outsider.pid)
    assert tracer.stop().calls() == {"work": 7}


@pytest.mark.parametrize("replacement", [os.devnull, "/bin/true"])
def test_a_program_that_is_rewritten_before_it_is_read(lab, replacement):
    program = lab.build("hazards.c", name="program")
    target = lab.start(lab.build("hazards.c"))
    tracer = lab.trace("-p", target.pid, "-f", "work")

    def run_and_rewrite():
        assert target.cue("program 2") == "2\n0"
        program.write_bytes(Path(replacement).read_bytes())

    while_stopped(tracer, run_and_rewrite)
    tracer.wait_for(f"{program} came and went")
    assert tracer.stop().codes() == {"picked-up-late"}
