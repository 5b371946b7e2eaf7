"""What stacks cost the target and the tracer, beside perf's DWARF mode and offcputime."""

import contextlib
import functools
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Lab, check, need, new_lab, wait_until
from measure import Effort, Row, Series, cpu_seconds, memory_mb, section, take_turns
from throughput import start_postgres

HZ = 311  # scopetop's default
TOOLS = ("scopetop", "perf --call-graph dwarf", "offcputime")


@contextlib.contextmanager
def attached(lab: Lab, tool: str, pid: int) -> Iterator[None]:
    """One at a time, since each tool's programs run at every switch on the machine."""
    if tool == "untraced":
        yield
        return
    if tool == "scopetop":
        process = lab.scopetop("stat", "-p", pid, "-o", "/dev/null")
    elif tool == "offcputime":
        # It cannot follow children, so it takes all user threads.
        process = lab.spawn(need(tool), "-u", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        links = Path(f"/proc/{process.pid}/fd")
        wait_until(lambda: "bpf_link" in check("ls", "-l", links), "offcputime to attach")
    else:
        options = ("-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf", "-N", "-B", "-D", -1)
        output = ("-o", lab.dir / "perf.data", "--control", "fd:0,1")
        process = lab.spawn(need("perf"), "record", "-q", *options, *output, "-p", pid)
        process.send("enable")
        process.stdout.readline()
    try:
        yield
    finally:
        process.send_signal(signal.SIGINT if tool == "scopetop" else signal.SIGKILL)
        process.wait()


def speeds(
    lab: Lab, title: str, pid: int, load: Callable[[], float], least: float, effort: Effort
) -> Iterator[Row]:
    def under(tool: str) -> float:
        with attached(lab, tool, pid):
            time.sleep(0.25 if tool == "scopetop" else 0)  # it reads the kernel's symbols
            return load()

    turns = [functools.partial(under, tool) for tool in ("untraced", *TOOLS)]
    untraced, *traced = take_turns(effort.rounds, *turns)
    for tool, rates in zip(TOOLS, traced, strict=True):
        work = f"{title}, speed under stacks" if tool == "scopetop" else f"... under {tool}"
        yield rates.over(untraced).row(work, "", 3, least=least if tool == "scopetop" else None)


@section
def stacks_running(effort: Effort) -> Iterator[Row]:
    with new_lab() as lab:
        target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))

        def load() -> float:
            start = time.monotonic()
            target.cue(f"count {int(effort.seconds * 1e9)}")
            return 1 / (time.monotonic() - start)

        yield from speeds(lab, "a CPU-bound program", target.pid, load, 0.98, effort)


@section
def stacks_switching(effort: Effort) -> Iterator[Row]:
    with new_lab() as lab:
        server, load = start_postgres(lab, ())
        load(effort.seconds)
        turn = functools.partial(load, 4 * effort.seconds)
        yield from speeds(lab, "`pgbench -S -c 2`", server.pid, turn, 0.95, effort)


@section
def stacks_tracer(effort: Effort) -> Iterator[Row]:
    with new_lab() as lab:
        server, load = start_postgres(lab, ())
        waits, has_lines = [], False
        for _ in range(min(effort.rounds, 3)):
            start = time.monotonic()
            report = lab.trace("-p", server.pid, "-d", "10ms").result()
            waits.append(time.monotonic() - start)
            frames = [frame for stack in report["stacks"] for frame in stack["frames"]]
            has_lines = any(f["function"] == "PostmasterMain" and f["file"] for f in frames)
        title = f"PostgreSQL {'with' if has_lines else 'without'} debug symbols"
        yield Series(waits).row(f"{title}: from the start to a report of stacks", " s", 2, most=1)

        tracer = lab.trace("-p", server.pid)
        load(10 * effort.seconds)
        shares = []
        for _ in range(effort.rounds):
            start, before = time.monotonic(), cpu_seconds(tracer.pid)
            load(5 * effort.seconds)
            shares.append(100 * (cpu_seconds(tracer.pid) - before) / (time.monotonic() - start))
        yield Series(shares).row("... tracer's share of a core under pgbench", "%", 1, most=5)
        memory = memory_mb(tracer.pid)
        yield Row(
            "... its memory, rings included", f"{memory:.0f} MB", "under 100 MB", memory < 100
        )
        tracer.stop()
