"""Machines that are set up unlike a developer's: tracing works, or the true reason is given."""

import json
import platform
import re

import pytest

import skips
from harness import ROOT, SCOPETOP, need, wait_until
from procfs import patched
from serving import Server
from test_privileges import as_nobody
from test_processes import wait_for_probes

BOTH = ("-m", "*:*", "-f", "*work")


@pytest.fixture
def binary(lab):
    return lab.build("lifecycle.c")


@pytest.fixture
def no_perf(lab):
    features = json.loads(lab.run("doctor", "--format", "json").stdout)["features"]
    if not any(row["name"] == "uprobe_multi" and row["available"] for row in features):
        skips.unsupported("probes are perf events on this kernel")
    return (lab.build("no_perf.c"),)


def test_without_perf_a_command_is_counted(lab, binary, no_perf):
    args = ("-m", "*:*", "-f", "work", "--stacks", "--", binary)
    report = lab.stat(*args, cues=["work 7", "child 30"], prefix=no_perf)
    assert report.calls() == {"work": 37, "mark": 37}
    assert report.codes() == {"perf-forbidden"} and not report.get("stacks")


def test_without_perf_a_later_library_is_found(lab, binary, no_perf):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    target = lab.start(binary, plugin)
    tracer = lab.trace("-p", target.pid, *BOTH, prefix=no_perf)
    target.cue("load")
    wait_for_probes(tracer, plugin)
    target.cue("plugin 10")
    report = tracer.stop()
    assert report.calls()["plugin_work"] == 10
    assert report.codes() == {"perf-forbidden", "picked-up-late"}


def test_without_perf_a_later_outsider_is_let_go(lab, binary, no_perf):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, *BOTH, prefix=no_perf)
    outsider = lab.start(binary)
    outsider.cue("work 300")
    wait_until(lambda: not patched(outsider.pid, binary), "the outsider's probes to go")
    target.cue("work 5")
    assert tracer.stop().calls() == {"work": 5, "mark": 5}


def test_without_perf_doctor_says_what_is_lost(lab, binary, no_perf):
    done = lab.run("doctor", prefix=no_perf)
    assert done.returncode == 0 and "cannot take stacks" in done.stdout
    assert re.search(r"^perf_events +no ", done.stdout, re.M)
    done = lab.run("doctor", prefix=no_perf, without="uprobe_multi")
    assert done.returncode == 1 and "perf_event_open, which" in " ".join(done.stdout.split())
    done = lab.run("stat", "--markers", "batch", "--", binary, prefix=no_perf)
    assert done.returncode == 1 and "perf_event_open" in done.stderr


def test_the_units_capabilities_suffice_on_an_older_kernel(lab, binary):
    unit = (ROOT / "examples/prometheus/scopetop@.service").read_text()
    ambient, bounding = re.findall(r"^(?:AmbientCap|CapabilityBound)\w+=(.*)", unit, re.M)
    assert ambient == bounding
    lab.binary = lab.copy(SCOPETOP)
    target = lab.start(binary)
    prefix = as_nobody(ambient.lower().replace("cap_", "").split())
    server = Server(lab, "-p", target.pid, prefix=prefix, without="uprobe_multi")
    target.cue("work 10")
    wait_until(lambda: server.calls("mark") == 10, "the calls")


def test_a_32_bit_program_is_called_that(lab):
    if platform.machine() != "x86_64":
        skips.unsupported("the fixture is x86 code")
    program = lab.build("narrow.c", "-m32", "-static", "-nostdlib", "-fno-pie", "-no-pie")
    try:
        pid = lab.start(program).pid
    except OSError:
        skips.unsupported("the kernel runs no 32-bit programs")
    for args in (
        ("stat", "-p", pid, "-f", "_start"),
        ("stat", "-p", pid, "-d", "1s"),
        ("stat", "--", program),
        ("list", "-p", pid),
        ("list", program),
    ):
        done = lab.run(*args)
        assert done.returncode == 1 and "is 32-bit code" in done.stderr, (args, done.stderr)


@pytest.mark.parametrize("line", ["stat -- true", "stat -p 2", "list -p 2", "doctor"])
def test_another_namespaces_proc_is_called_that(lab, line):
    done = lab.run(*line.split(), prefix=(need("unshare"), "--pid", "--fork"))
    assert done.returncode == 1
    assert "another pid namespace" in " ".join((done.stdout + done.stderr).split())


def test_few_descriptors_work_or_are_called_that(lab, binary):
    def stat(limits):
        prefix = (need("prlimit"), f"--nofile={limits}")
        return lab.run("stat", *BOTH, "--stacks", "--", binary, prefix=prefix, input="work 123\n")

    for limit in (4, 12, 40):
        done = stat(limit)
        assert done.returncode == 1 and "ulimit -n" in done.stderr, done.stderr
    least = re.search(r"at least (\d+)", done.stderr)[1]
    for limits in (least, "12:1000"):
        done = stat(limits)
        assert done.returncode == 0 and re.search(r"\b123\b", done.stdout), done.stderr
        assert "open" not in done.stderr


def test_the_command_keeps_its_own_descriptor_limit(lab):
    prefix = (need("prlimit"), "--nofile=200:1000")
    shell = lab.copy(need("sh"))
    done = lab.run("stat", "--no-stacks", "--", shell, "-c", "ulimit -n", prefix=prefix)
    assert done.stdout.startswith("200\n"), done.stderr


def test_a_buffer_of_bytes_is_explained(lab, binary):
    report = lab.stat("--buffer", "64", "--", binary, cues=["work 3"])
    assert report.calls() == {"mark": 3} and "64 bytes is too little" in report.stderr
