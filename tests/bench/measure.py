"""What the sections of the benchmark share: rows, turns, the workload, and time and memory.

A section is a function in any file of this folder:

    @section
    def sorting(effort):
        ours, theirs = take_turns(effort.rounds, time_ours, time_theirs)
        yield ours.row("one sort")
        yield ratio("... to theirs", ours, theirs, most=1.0)
"""

import contextlib
import math
import os
import random
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness import Lab, Report

HERE = Path(__file__).resolve().parent
# The last release's tree, built. To trace with it, set lab.binary to RELEASE_BINARY.
RELEASE = Path(os.environ["RELEASE_DIR"])
RELEASE_BINARY = RELEASE / "build/scopetop"
CONFIDENCE = 0.9

T = TypeVar("T")


@dataclass
class Row:
    work: str
    figure: str
    target: str = ""
    met: bool | None = None
    lost: int = 0
    unclear: bool = False  # the target lies within the figure's spread

    def __str__(self) -> str:
        met = "" if self.met is None else "yes" if self.met and not self.lost else "**no**"
        met = "within noise" if self.unclear and not self.lost else met
        figure = self.figure + (f" ({self.lost:,} lost)" if self.lost else "")
        return f"| {self.work} | {figure} | {self.target} | {met} |"


@dataclass
class Effort:
    rounds: int
    seconds: float  # of each round


Section = Callable[[Effort], Iterator[Row]]
SECTIONS: dict[str, Section] = {}


def section(function: Section) -> Section:
    """Makes the function a section of the benchmark, under its own name."""
    assert function.__name__ not in SECTIONS, f"two sections are {function.__name__}"
    SECTIONS[function.__name__] = function
    return function


@dataclass
class Series:
    """One contender's figure in each round."""

    figures: list[float] = field(default_factory=list)
    lost: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.figures)

    @property
    def spread(self) -> tuple[float, float]:
        """Where the true median lies, by the sign test, which assumes nothing about the noise.

        Fewer than five rounds cannot give that confidence, and then this is their whole range.
        """
        ordered, count, cut = sorted(self.figures), len(self.figures), 0
        while 2 * sum(math.comb(count, k) for k in range(cut + 2)) <= (1 - CONFIDENCE) * 2**count:
            cut += 1
        return ordered[cut], ordered[-1 - cut]

    def over(self, other: "Series") -> "Series":
        """The ratio in each round."""
        return Series([a / b for a, b in zip(self.figures, other.figures, strict=True)], self.lost)

    def text(self, unit: str = "", digits: int = 2) -> str:
        low, high = self.spread
        return f"{self.median:,.{digits}f}{unit} ({low:,.{digits}f} to {high:,.{digits}f})"

    def row(
        self,
        work: str,
        unit: str = " ns",
        digits: int | None = None,
        *,
        most: float | None = None,
        least: float | None = None,
    ) -> Row:
        digits = (0 if self.median >= 100 else 1) if digits is None else digits
        row = Row(work, self.text(unit, digits), lost=self.lost)
        if most is not None:
            row.target, ends = f"at most {most:g}{unit}", [end <= most for end in self.spread]
        elif least is not None:
            row.target, ends = f"at least {least:g}{unit}", [end >= least for end in self.spread]
        else:
            return row
        row.met, row.unclear = all(ends), any(ends) != all(ends)
        return row


def settle() -> None:
    """Waits, up to a second, for the last turn's tool to finish its work in the background."""
    deadline, quiet = time.monotonic() + 1, 0
    while quiet < 3 and time.monotonic() < deadline:
        time.sleep(0.002)
        quiet = quiet + 1 if Path("/proc/loadavg").read_text().split()[3].startswith("1/") else 0


def in_turns(rounds: int, *contenders: Callable[[], T]) -> list[list[T]]:
    """What each contender returned in each round.

    A shared machine's speed changes from one second to the next, so only figures of the same round
    compare. The order changes, so that none always runs in the wake of the same other.
    """
    results: list[list[T]] = [[] for _ in contenders]
    chance = random.Random(1)
    for _ in range(rounds):
        for i in chance.sample(range(len(contenders)), len(contenders)):
            settle()
            results[i].append(contenders[i]())
    return results


def take_turns(rounds: int, *contenders: Callable[[], float]) -> list[Series]:
    return [Series(figures) for figures in in_turns(rounds, *contenders)]


def ratio(
    work: str, ours: Series, theirs: Series, most: float | None = None, least: float | None = None
) -> Row:
    return ours.over(theirs).row(work, "", 2, most=most, least=least)


def workload(lab: Lab, *flags: str) -> Path:
    if lab.binary == RELEASE_BINARY:
        flags = ("-include", str(RELEASE / "usdt/scopetop.h"), *flags)
    return Path(lab.build(HERE / "workload.c", f"-I{HERE}", *flags))


def missing(report: Report, expected: int) -> int:
    """Calls that the report does not have, or else the events that it says were lost."""
    seen = sum(row["calls"] + row["untimed"] for row in report["scopes"])
    return int(abs(expected - seen) or report["lost_events"])


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def peak_resident_kb(pid: int) -> int:
    """0 once it has ended. The figure of wait4() would include that of the parent at the fork."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def memory_mb(pid: int) -> float:
    """Peak resident memory plus every BPF map, once each: a ring is mapped twice over."""
    proc = Path(f"/proc/{pid}")
    peak_kb = peak_resident_kb(pid)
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
