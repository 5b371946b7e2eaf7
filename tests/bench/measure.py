"""What the sections of the benchmark share: rows, the workload, and a process's time and memory."""

import contextlib
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from harness import Lab, Report

HERE = Path(__file__).resolve().parent


@dataclass
class Row:
    work: str
    figure: str
    target: str = ""
    met: bool | None = None
    lost: int = 0

    def __str__(self) -> str:
        met = "" if self.met is None else "yes" if self.met and not self.lost else "**no**"
        figure = self.figure + (f" ({self.lost:,} lost)" if self.lost else "")
        return f"| {self.work} | {figure} | {self.target} | {met} |"


@dataclass
class Effort:
    rounds: int
    seconds: float  # of each round


@dataclass
class Series:
    """One contender's figure in each round. Contenders take turns, since a shared machine's speed
    changes from one second to the next."""

    figures: list[float] = field(default_factory=list)
    lost: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.figures)

    def over(self, other: "Series") -> float:
        return statistics.median(a / b for a, b in zip(self.figures, other.figures))

    def row(self, work: str) -> Row:
        return Row(work, f"{self.median:,.{0 if self.median >= 100 else 1}f} ns", lost=self.lost)


def ratio(work: str, ours: Series, theirs: Series, most: float | None = None) -> Row:
    share = ours.over(theirs)
    if most is None:
        return Row(work, f"{share:.2f}", lost=ours.lost)
    return Row(work, f"{share:.2f}", f"at most {most}", share <= most, ours.lost)


def workload(lab: Lab, *flags: str) -> Path:
    return Path(lab.build(HERE / "workload.c", f"-I{HERE}", *flags))


def missing(report: Report, expected: int) -> int:
    """Calls that the report does not have, or else the events that it says were lost."""
    seen = sum(row["calls"] + row["untimed"] for row in report["scopes"])
    return int(abs(expected - seen) or report["lost_events"])


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def memory_mb(pid: int) -> float:
    """Peak resident memory plus every BPF map, once each: a ring is mapped twice over."""
    proc = Path(f"/proc/{pid}")
    peak_kb = int((proc / "status").read_text().split("VmHWM:")[1].split()[0])
    smaps = (proc / "smaps").read_text()
    mapped_kb = sum(map(int, re.findall(r"bpf-map\n(?:.*\n)*?Rss: +(\d+)", smaps)))
    maps: dict[str, int] = {}
    for path in (proc / "fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            info = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
            if "map_type" in info:
                # Before Linux 6.4 the kernel leaves a ring's pages out of its size.
                ring_bytes = int(info["max_entries"]) if info["map_type"] == "27" else 0
                maps[info["map_id"]] = max(int(info["memlock"]), ring_bytes)
    return ((peak_kb - mapped_kb) * 1024 + sum(maps.values())) / 1e6
