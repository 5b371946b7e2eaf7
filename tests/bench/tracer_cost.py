"""The tracer's own time and memory."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from harness import SCOPETOP, new_lab
from measure import (
    Effort,
    Row,
    Series,
    cpu_seconds,
    in_turns,
    memory_mb,
    missing,
    section,
    workload,
)

THREAD_SCOPES, NAME_SCOPES = 20000, 1000  # as in workload.c

# What timing noise and the allocator's rounding may add to a ratio.
TIME_SLACK, MEMORY_SLACK = 1.1, 1.02


@dataclass
class Run:
    target_seconds: float
    tracer_seconds: float
    memory_mb: float
    seen: int
    lost: int


def run_once(cue: str, scopes: int, binary: Path = SCOPETOP) -> Run:
    with new_lab() as lab:
        lab.binary = binary
        target = lab.start(workload(lab))
        tracer = lab.trace("-p", target.pid)
        before = cpu_seconds(tracer.pid)
        target_ns = int(target.cue(cue))
        time.sleep(0.25)  # the reader empties the rings ten times a second
        spent, memory = cpu_seconds(tracer.pid) - before, memory_mb(tracer.pid)
        report = tracer.stop()
        seen = sum(row["calls"] for row in report["scopes"])
        return Run(target_ns / 1e9, spent, memory, seen, missing(report, scopes))


def series(runs: list[Run], figure: Callable[[Run], float]) -> Series:
    return Series([figure(run) for run in runs], sum(run.lost for run in runs))


@section
def attach(effort: Effort) -> Iterator[Row]:
    body = "{ for (int i = 0; i < n; i++) step(i); return n; }"
    lines = ['#include "steps.h"', "static void nothing(int i) { (void)i; }"]
    lines += ["static void (*volatile step)(int) = nothing;"]
    lines += [f"WHOLE static int many{i}(int n) {body}" for i in range(1000)]
    lines += ["int main(void) { while (cue()) {", *(f"many{i}(1);" for i in range(1000)), "} }"]
    seconds, memory, lost = [], [], 0
    with new_lab() as lab:
        source = lab.dir / "many.c"
        source.write_text("\n".join(lines))
        target = lab.start(lab.build(source))
        for _ in range(effort.rounds):
            start = time.monotonic()
            tracer = lab.trace("-p", target.pid, "-f", "many:many*")
            attaching = time.monotonic() - start
            target.cue()
            time.sleep(0.25)
            memory.append(memory_mb(tracer.pid))
            start = time.monotonic()
            lost += missing(tracer.stop(), 1000)
            seconds.append((attaching, time.monotonic() - start))
    both = Series(list(map(sum, seconds)), lost)
    yield both.row("1,000 functions, attach and detach", " s", 2, most=1)
    yield Series([there for there, _ in seconds]).row("... of that, attach", " s", 2)
    yield Row(
        "... tracer's memory, rings included",
        f"{max(memory):.0f} MB",
        "under 60 MB",
        max(memory) < 60,
    )


@section
def scaling(effort: Effort) -> Iterator[Row]:
    size = effort.seconds / 0.2
    cases = (
        ("threads", "threads", max(2, int(20 * size)), THREAD_SCOPES, 10.0),
        ("distinct scopes", "slow_names", max(10, int(400 * size)), NAME_SCOPES, 10.0),
        ("run length", "scopes", int(1e7 * size), 1, MEMORY_SLACK),
    )
    for what, step, count, scopes, most_memory in cases:
        turns = [functools.partial(run_once, f"{step} {n}", n * scopes) for n in (count, 10 * count)]
        small, large = in_turns(min(effort.rounds, 3), *turns)
        most_time = 10 * TIME_SLACK
        for work, name, most in (
            (f"ten times the {what} (from {count:,}): target's time", "target_seconds", most_time),
            ("... tracer's time", "tracer_seconds", most_time),
            ("... tracer's memory", "memory_mb", most_memory),
        ):
            growth = series(large, attrgetter(name)).over(series(small, attrgetter(name)))
            growth.lost += sum(run.lost for run in small)
            yield growth.row(work, " times", 2, most=most)
