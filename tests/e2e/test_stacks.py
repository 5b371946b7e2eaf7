"""The stacks of running threads, and their names."""

import os
import re
import struct
from pathlib import Path

import pytest

from harness import FIXTURES, check, need
from procfs import only_child, while_stopped
from sampled import longest, names, passes, running, select, share, time_ns

GENERATED = 0x20000000


def sample(lab, program, *steps, options=()):
    """Slowly enough for the ring to hold a test's samples, however late they are read."""
    report = lab.stat("--stacks", "--sample", 999, *options, "--", program, cues=steps)
    return running(report)


def test_shares(lab):
    stacks = sample(lab, lab.build("causes.c"), "shares 700")
    assert share(stacks, "main", "shares", "heavy") == pytest.approx(0.7, abs=0.05)
    assert share(stacks, "main", "shares", "light") == pytest.approx(0.3, abs=0.05)
    assert share(stacks, complete=True) >= 0.99


@pytest.mark.parametrize("flag", ["-g", "-gdwarf-4", "-gsplit-dwarf"])
def test_lines_and_inlined_frames(lab, flag):
    stacks = sample(lab, lab.build("causes.c", flag), "shares 30")
    outer, inner = longest(stacks)["frames"][-2:]
    lines = (FIXTURES / "causes.c").read_text().splitlines()
    assert (inner["function"], inner["inlined"], outer["inlined"]) == ("churn", True, False)
    assert inner["file"].endswith("causes.c") and "churn(ms)" in lines[outer["line"] - 1]
    assert "the hot line" in "".join(lines[inner["line"] - 1 : inner["line"] + 1])


def test_signal_frames_the_vdso_libraries_large_frames_and_fibers(lab):
    for name in ("first", "second"):
        lab.build("passes_on.c", "-shared", "-fPIC", f"-DNAME=in_{name}", name=f"{name}.so")
    steps = ("signal 40", "clocks 40", "plugins 40", "untouched 40", "fiber 40")
    stacks = sample(lab, lab.build("causes.c"), *steps)
    for path in (
        ("signalled", "handler", "heavy"),
        ("clocks", "read_clock"),
        ("plugins", "in_first", "heavy"),
        ("plugins", "in_second", "heavy"),
        ("untouched", "heavy"),
    ):
        assert share(stacks, "main", *path, complete=True) > 0.05, path
    assert share(stacks, "in_fiber", "heavy", complete=True) > 0.05
    # After the C library's function comes the vDSO's, whose name depends on the kernel.
    native = [names(stack, ["native"]) for stack in select(stacks, "main", "clocks", "read_clock")]
    assert any(len(path) - path.index("read_clock") > 2 for path in native)


def test_a_stripped_program_is_named_by_function(lab):
    program = lab.build("causes.c")
    offsets = {name: int(at, 16) for at, name in re.findall(r"(\w+) t (\w+)", check("nm", program))}
    check(need("strip"), program)
    stacks = sample(lab, program, "shares 100")
    path = [f"causes+{offsets[name]:#x}" for name in ("shares", "heavy")]
    assert share(stacks, *path, complete=True) > 0.5


@pytest.mark.parametrize("flag", ["-g", "-fno-omit-frame-pointer"])
def test_code_without_eh_frame(lab, flag):
    """Has .debug_frame, or else frame pointers."""
    program = lab.build("causes.c", "-fno-asynchronous-unwind-tables", "-g0", flag)
    assert share(sample(lab, program, "shares 100"), "main", "shares", "heavy") > 0.5


def test_bad_stacks_are_incomplete(lab):
    stacks = sample(lab, lab.build("causes.c"), "recursion 50", "smashed 50")
    deep = select(stacks, "descend", "heavy")
    smashed = select(stacks, "smashed", "heavy")
    assert deep and smashed and not any(stack["complete"] for stack in deep + smashed)
    assert all(len(stack["frames"]) <= 1024 for stack in deep)
    assert all(names(stack)[0] == "smashed" for stack in smashed)


def test_damaged_unwind_tables(lab):
    program = lab.build("causes.c")
    sections = check(need("readelf"), "-SW", program)
    at, size = (
        int(n, 16) for n in re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", sections).groups()
    )
    with open(program, "r+b") as file:
        file.seek(at)
        file.write(b"".join(struct.pack("<I", i * 2654435761 % 97) for i in range(size // 4)))
    stacks = sample(lab, program, "shares 100")
    assert share(stacks, "heavy", complete=False) > 0.5


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["debug", "stripped"])
def test_go(lab, flags):
    stacks = sample(lab, lab.build_go("spins.go", *flags))
    busy = select(stacks, "main.worker", "main.spin", complete=True)
    assert share(stacks, "main.worker", "main.spin", complete=True) > 0.4
    assert share(select(stacks, "time.now"), "main.worker", "main.tick", complete=True) > 0.9
    assert longest(busy)["frames"][-1]["file"].endswith("spins.go")


@pytest.mark.parametrize(
    ("source", "flags", "path"),
    [
        ("spins.cpp", (), ("shop::Cart::total()::{lambda()#1}::operator()", "shop::price")),
        ("spins.rs", ("-O", "-g"), ("spins::total", "spins::price")),
    ],
)
def test_inlined_functions_have_qualified_names(lab, source, flags, path):
    stacks = sample(lab, lab.build(source, *flags))
    assert share(stacks, "main", *path, complete=True) > 0.7


def in_container(lab):
    """The fixture as process 1 of a namespace with its own /tmp; and that /tmp, from outside."""
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3'
    unshare = (need("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    target = lab.start(*unshare, "sh", "-c", script, lab.build("causes.c"))
    pid = only_child(target.pid)
    return target, pid, Path(f"/proc/{pid}/root/tmp")


def sample_generated(lab, target, pid):
    tracer = lab.trace("-p", pid, "--stacks", "--sample", 1999)
    target.cue("generated 50")
    report = tracer.stop()
    stack = longest(running(report))
    assert stack["complete"] and passes(stack, "main", "generated", "heavy")
    return names(stack, ["jit"]), report.codes()


def test_generated_code_is_named_by_the_containers_perf_map(lab):
    target, pid, tmp = in_container(lab)
    assert sample_generated(lab, target, pid) == (["[jit]"], {"no-perf-map"})
    (tmp / "perf-1.map").write_text(f"{GENERATED:x} 40 stale\n{GENERATED:x} 20 JS:*fib a.js:1\n")
    assert sample_generated(lab, target, pid) == (["JS:*fib a.js:1"], set())


def test_hostile_perf_maps(lab):
    target, pid, tmp = in_container(lab)
    path = tmp / "perf-1.map"
    os.mkfifo(path)
    assert sample_generated(lab, target, pid) == (["[jit]"], {"no-perf-map"})

    path.unlink()
    path.write_text(f"{GENERATED:x} 20 \x1b[2J{'x' * 5000}\n")
    os.truncate(path, 1 << 40)
    (name,), codes = sample_generated(lab, target, pid)
    assert "xxx" in name and len(name) < 300 and codes == {"perf-map-too-large"}


def test_lost_samples_are_counted(lab):
    target = lab.start(lab.build("causes.c"))
    tracer = lab.trace("-p", target.pid, "--sample", 1999)
    # The ring holds about 60 stacks this deep.
    while_stopped(tracer, lambda: target.cue("recursion 200"))
    report = tracer.stop()
    assert report.codes() == {"stacks-lost"}
    (text,) = (each["text"] for each in report["diagnostics"] if each["code"] == "stacks-lost")
    (lost,) = re.findall(r"(\d+) stacks were lost", text)
    kept = time_ns(running(report)) * 1999 / 1e9
    assert kept < 100 and kept + int(lost) > 300


def test_short_lived_processes(lab):
    program = lab.build("causes.c")
    script = f"for i in 1 2 3 4 5 6 7 8; do echo shares 10 | {program}; done"
    stacks = running(lab.stat("--stacks", "--sample", 1999, "--", "sh", "-c", script))
    assert share(select(stacks, "churn"), "_start", "main", "shares", complete=True) == 1
    assert time_ns(select(stacks, "churn")) == pytest.approx(80e6, rel=0.25)


def test_our_probes_are_not_the_callers_time(lab):
    program = lab.build("causes.c")
    stacks = sample(lab, program, "calls 400", options=("-f", "tiny", "--buffer", "128M"))
    probes = select(stacks, "[probes]")
    assert share(stacks, "[probes]") > 0.7
    assert share(probes, "main", "calls", complete=True) > 0.9
    assert all(names(stack)[-1] == "[probes]" for stack in probes)


def test_when_stacks_are_taken(lab):
    plain = lab.build("causes.c", "-DSCOPETOP_DISABLE", name="plain")
    marked = lab.build("causes.c")

    def states(program, *options):
        report = lab.stat(*options, "--", program, cues=["shares 30", "sleep 20"])
        return {stack["state"] for stack in report.get("stacks") or []} - {"runqueue"}

    assert states(plain) == states(marked, "--stacks") == {"cpu", "blocked"}
    assert states(marked) == states(plain, "-f", "heavy") == states(plain, "--no-stacks") == set()
    assert lab.run("stat", "--stacks", "--no-stacks", "--", plain).returncode == 2
