"""The size of recordings, and the speed and memory of `report`. recording.c makes up the events."""

import json
import resource
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, SCOPETOP, Lab, check, new_lab
from measure import Effort, Row, memory_mb, workload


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


def recording(effort: Effort) -> Iterator[Row]:
    events = int(effort.seconds * 5e7)
    with new_lab() as lab:
        yield real_program(lab, events // 10)
        short, long = lab.dir / "short", lab.dir / "long"
        check(BUILD / "bench/recording", short, events)
        _, writing = timed(BUILD / "bench/recording", long, 10 * events)
        runs = [
            timed(SCOPETOP, "report", long, "--format", "json") for _ in range(min(effort.rounds, 3))
        ]
        report = json.loads(runs[0][0])
        yield size_row("... of 24 scopes in random order, with random gaps", long, report)
        yield Row("writing those, events a second", f"{report['events'] / writing / 1e6:.1f} million")
        rate = report["events"] / statistics.median(seconds for _, seconds in runs) / 1e6
        yield Row("`report`, events a second", f"{rate:.1f} million", "20 million or more", rate >= 20)
        small, large = peak_mb(lab, short), peak_mb(lab, long)
        yield Row(
            f"`report`'s memory, {events // 10**5} million events against {events // 10**6} million",
            f"{large / small:.2f} times ({large:.1f} MB)",
            "at most 1.1",
            large / small <= 1.1,
        )
