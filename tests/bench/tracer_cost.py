"""The tracer's own time and memory."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from harness import new_lab
from measure import Effort, Row, cpu_seconds, memory_mb, missing, workload

THREAD_SCOPES, NAME_SCOPES = 20000, 1000  # as in workload.c

# What timing noise and the allocator's rounding may add to a ratio.
TIME_SLACK, MEMORY_SLACK = 1.1, 1.02


@dataclass
class Run:
    target_seconds: float
    tracer_seconds: float
    memory_mb: float
    lost: int


def run_once(cue: str, scopes: int) -> Run:
    with new_lab() as lab:
        target = lab.start(workload(lab))
        tracer = lab.trace("-p", target.pid)
        before = cpu_seconds(tracer.pid)
        target_ns = int(target.cue(cue))
        time.sleep(0.25)  # the reader empties the rings ten times a second
        spent, memory = cpu_seconds(tracer.pid) - before, memory_mb(tracer.pid)
        return Run(target_ns / 1e9, spent, memory, missing(tracer.stop(), scopes))


def run(cue: str, scopes: int, effort: Effort) -> Run:
    runs = [run_once(cue, scopes) for _ in range(min(effort.rounds, 3))]
    return Run(
        statistics.median(one.target_seconds for one in runs),
        statistics.median(one.tracer_seconds for one in runs),
        max(one.memory_mb for one in runs),
        sum(one.lost for one in runs),
    )


def reader(effort: Effort) -> Iterator[Row]:
    scopes = int(effort.seconds * 2e8)
    result = run(f"scopes {scopes}", scopes, effort)
    offered, rate = scopes / result.target_seconds / 1e6, scopes / result.tracer_seconds / 1e6
    yield Row("one thread's scopes a second, flat out", f"{offered:.1f} million")
    work = "reader, scopes a second of its CPU time"
    yield Row(work, f"{rate:.1f} million", "10 million or more", rate >= 10, result.lost)

    scopes //= 4
    result = run(f"nested {scopes}", scopes, effort)
    rate = scopes / result.tracer_seconds / 1e6
    work = "... of nested scopes, offered at 10 million a second"
    yield Row(work, f"{rate:.1f} million", "10 million or more", rate >= 10, result.lost)
    yield reader_of_names(effort)


def reader_of_names(effort: Effort) -> Row:
    names = int(effort.seconds * 2e4)
    result = run(f"names {names}", names * NAME_SCOPES, effort)
    rate = names * NAME_SCOPES / result.tracer_seconds / 1e6
    return Row(f"... of {names:,} run-time names in turn", f"{rate:.1f} million", lost=result.lost)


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
    there, back = sorted(seconds, key=sum)[len(seconds) // 2]
    figure = f"{there:.2f} s + {back:.2f} s"
    yield Row("1,000 functions, attach and detach", figure, "1 s together", there + back <= 1, lost)
    yield Row(
        "... tracer's memory, rings included",
        f"{max(memory):.0f} MB",
        "under 60 MB",
        max(memory) < 60,
    )


def scaling(effort: Effort) -> Iterator[Row]:
    size = effort.seconds / 0.2
    cases = (
        ("threads", "threads", max(2, int(20 * size)), THREAD_SCOPES, 10.0),
        ("distinct scopes", "names", max(10, int(400 * size)), NAME_SCOPES, 10.0),
        ("run length", "scopes", int(1e7 * size), 1, MEMORY_SLACK),
    )
    for what, step, count, scopes, most_memory in cases:
        small, large = (run(f"{step} {n}", n * scopes, effort) for n in (count, 10 * count))
        lost, most_time = small.lost + large.lost, 10 * TIME_SLACK
        for work, growth, most in (
            (
                f"ten times the {what} (from {count:,}): target's time",
                large.target_seconds / small.target_seconds,
                most_time,
            ),
            ("... tracer's time", large.tracer_seconds / small.tracer_seconds, most_time),
            ("... tracer's memory", large.memory_mb / small.memory_mb, most_memory),
        ):
            yield Row(work, f"{growth:.2f} times", f"at most {most:g}", growth <= most, lost)
