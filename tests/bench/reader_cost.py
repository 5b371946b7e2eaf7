"""Whether the reader keeps up with its probes, and what each of its stages costs."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, SCOPETOP, Target, Tracer, check, new_lab
from measure import (
    RELEASE_BINARY,
    Effort,
    Row,
    Series,
    in_turns,
    missing,
    ratio,
    section,
    take_turns,
    workload,
)
from procfs import state, while_stopped
from tracer_cost import NAME_SCOPES, run_once, series


def reading(work: str, cue: str, scopes: int, effort: Effort) -> Iterator[Row]:
    """Only the scopes that arrived count, so that losing some does not look like speed."""
    turns = [functools.partial(run_once, cue, scopes, one) for one in (SCOPETOP, RELEASE_BINARY)]
    runs = in_turns(effort.rounds, *turns)
    ours, last = (series(one, lambda run: run.seen / run.tracer_seconds / 1e6) for one in runs)
    lost, last_lost = (one.lost / scopes / effort.rounds for one in (ours, last))
    ours.lost = last.lost = 0
    figure = f"{100 * lost:.3g}% (the last release: {100 * last_lost:.3g}%)"
    yield Row(f"{work}: scopes lost", figure, "none", not lost)
    offered = Series([scopes / run.target_seconds / 1e6 for run in runs[0]])
    yield offered.row("... offered in a second of the target's CPU time", " million")
    yield ours.row("... read in a second of the tracer's", " million", least=10)
    yield ratio("... to the last release", ours, last)


@section
def reader(effort: Effort) -> Iterator[Row]:
    scopes, names = 3 * int(effort.seconds * 5e7), int(effort.seconds * 2e4)
    yield from reading("three nested markers, flat out", f"deep {scopes}", scopes, effort)
    work = f"{names:,} run-time names in turn, 10 million a second"
    yield from reading(work, f"names {names}", names * NAME_SCOPES, effort)


@section
def crowd(effort: Effort) -> Iterator[Row]:
    """Each thread's first scope, which finds it a buffer and touches its pages, is included."""
    threads, each = 1500, int(effort.seconds * 1e4)
    with new_lab() as lab:
        plain, target = lab.start(workload(lab)), lab.start(lab.build("crowd.c"))
        tracer = lab.trace("-p", target.pid)
        target.cue(f"each {each}")

        def scope_ns(step: str, count: int) -> float:
            spent_ns = int(target.cue(f"{step} {count}").split()[0])
            target.cue("idle")
            return spent_ns / (2 * threads * each)

        ticks, together, passing = take_turns(
            effort.rounds,
            lambda: int(plain.cue(f"ticks {threads * each}")) / (threads * each),
            functools.partial(scope_ns, "together", threads),
            functools.partial(scope_ns, "passing", 2 * threads),
        )
        together.lost = passing.lost = missing(tracer.stop(), 4 * threads * each * effort.rounds)
    yield ratio(f"a scope in {threads:,} threads, to two cycle-counter reads", together, ticks, 3)
    yield ratio(f"... in threads that end after {each:,} scopes", passing, ticks, 3)


@section
def stages(effort: Effort) -> Iterator[Row]:
    """stages.c makes up the records, which are then in the reader's own cache."""
    command = (BUILD / "bench/stages", int(effort.seconds * 1e8))
    runs = [dict(map(str.split, check(*command).splitlines())) for _ in range(effort.rounds)]

    def cost(name: str, less: str = "") -> Series:
        return Series([float(run[name]) - float(run.get(less, 0)) for run in runs])

    yield cost("decoded").row("reader, one of three nested scopes: decoding", digits=2)
    yield cost("paired", "decoded").row("... pairing", digits=2)
    yield cost("summed", "paired").row("... summing", digits=2)
    yield cost("locked").row("... of those, what only one reader can do at a time", digits=2)
    turns = Series([1 / figure for figure in cost("locks").figures])
    yield turns.row("... scopes for each turn at the readers' lock", "", 0)


@section
def readers(effort: Effort) -> Iterator[Row]:
    """The tracer is stopped while the rings fill, so that it then has the CPUs to itself."""
    threads, each = 4, int(effort.seconds * 3e6)
    scopes = 2 * threads * each

    def rate(target: Target, tracer: Tracer) -> float:
        while_stopped(tracer, lambda: target.cue(f"together {threads}"))
        start, tasks = time.monotonic(), Path(f"/proc/{tracer.pid}/task")
        busy_at = start
        # One look may miss every thread, while they hand work to each other.
        while time.monotonic() < busy_at + 0.02:
            time.sleep(0.002)
            if any(state(task.name) == "R" for task in tasks.iterdir()):
                busy_at = time.monotonic()
        return scopes / (busy_at + 0.001 - start) / 1e6

    counts = [count for count in (1, 2, 4) if count <= (os.cpu_count() or 1)]
    with contextlib.ExitStack() as labs:
        pairs = []
        for count in counts:
            lab = labs.enter_context(new_lab())
            target = lab.start(lab.build("crowd.c"))
            target.cue(f"each {each}")
            options = ("--readers", count, "--buffer", f"{256 * count}MB")
            pairs.append((target, lab.trace("-p", target.pid, *options)))
        rates = take_turns(effort.rounds, *(functools.partial(rate, *pair) for pair in pairs))
        for (_, tracer), one in zip(pairs, rates, strict=True):
            one.lost = missing(tracer.stop(), scopes * effort.rounds)
    yield rates[0].row(
        "a backlog of four threads' scopes, read in a second by one reader", " million"
    )
    for count, several in zip(counts[1:], rates[1:], strict=True):
        yield ratio(f"... by {count} readers, to one", several, rates[0])
