"""The size of recordings, and the speed and memory of `report`. recording.c makes up the events."""

import functools
import json
import resource
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, SCOPETOP, Lab, check, new_lab
from measure import (
    RELEASE,
    RELEASE_BINARY,
    Effort,
    Row,
    Series,
    in_turns,
    memory_mb,
    ratio,
    section,
    workload,
)


def timed(*command: object) -> tuple[str, float]:
    """A command's output and CPU seconds."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    return check(*command), spent() - before


def peak_mb(lab: Lab, path: Path) -> float:
    """Read while `report` waits for its input to close: a child's rusage includes its parent's peak."""
    reader = lab.spawn(SCOPETOP, "report", "-")
    with open(path, "rb") as file:
        shutil.copyfileobj(file, reader.stdin.buffer)
    reader.stdin.flush()
    peak = memory_mb(reader.pid)
    reader.finish()
    return peak


def size_row(work: str, path: Path, report: dict[str, int]) -> Row:
    size = path.stat().st_size / report["events"]
    return Row(work, f"{size:.2f} bytes", "at most 6", size <= 6, report["lost_events"])


def real_program(lab: Lab, scopes: int) -> Row:
    path, target = lab.dir / "real", lab.start(workload(lab))
    recorder = lab.scopetop("record", "-p", target.pid, "-o", path)
    target.cue(f"scopes {scopes}")
    recorder.stop()
    report = json.loads(check(SCOPETOP, "report", path, "--format", "json"))
    return size_row("recording, an event of a loop of plain markers", path, report)


def report_speed(lab: Lab, events: int, rounds: int) -> Iterator[Row]:
    """Each version reads the same events, from a file that it wrote itself."""

    def rates(binary: Path, path: Path) -> tuple[float, float]:
        start = time.monotonic()
        output, cpu_seconds = timed(binary, "report", path, "--format", "json")
        seconds, millions = time.monotonic() - start, json.loads(output)["events"] / 1e6
        return millions / seconds, millions / cpu_seconds

    turns = []
    for build, binary in ((BUILD, SCOPETOP), (RELEASE / "build", RELEASE_BINARY)):
        path = lab.dir / f"varied{len(turns)}"
        check(build / "bench/recording", path, events)
        turns.append(functools.partial(rates, binary, path))
    (ours, ours_cpu), (last, last_cpu) = (
        [Series(list(figures)) for figures in zip(*runs, strict=True)]
        for runs in in_turns(rounds, *turns)
    )
    yield ours.row("`report`, events a second", " million", least=20)
    yield last.row("... the last release", " million")
    yield ratio("... to the last release", ours, last, least=2.5)
    yield ratio("... the same by CPU time, with the thread that decompresses", ours_cpu, last_cpu)


@section
def recording(effort: Effort) -> Iterator[Row]:
    events = int(effort.seconds * 5e7)
    with new_lab() as lab:
        yield real_program(lab, events // 10)
        short, long = lab.dir / "short", lab.dir / "long"
        check(BUILD / "bench/recording", short, events)
        _, writing = timed(BUILD / "bench/recording", long, 10 * events)
        report = json.loads(check(SCOPETOP, "report", long, "--format", "json"))
        yield size_row("... of 24 scopes in random order, with random gaps", long, report)
        yield Row("writing those, events a second", f"{report['events'] / writing / 1e6:.1f} million")
        yield from report_speed(lab, events, 2 * effort.rounds - 1)
        small, large = peak_mb(lab, short), peak_mb(lab, long)
        yield Row(
            f"`report`'s memory, {events // 10**5} million events against {events // 10**6} million",
            f"{large / small:.2f} times ({large:.1f} MB)",
            "at most 1.1",
            large / small <= 1.1,
        )
