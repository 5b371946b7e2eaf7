"""Measures scopetop beside other tracers and prints a Markdown table. Run it on a quiet machine.

A cost is the target's CPU time, with scopetop's default options unless the row names one. The tools
take turns. A ratio is the median of the rounds' ratios, with the range in which that median lies
with 90% confidence. A target is met only if all of that range meets it, and no event was lost."""

import argparse
import importlib
import os
import platform
import re
import sys
import time
from pathlib import Path

import pytest
from measure import HERE, SECTIONS, Effort, Row


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = models[0] if models else platform.machine()
    return f"Linux {platform.release()}, {os.cpu_count()} CPUs: {cpu}"


def stolen_seconds() -> float:
    """What a hypervisor has taken from this machine's CPUs."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def main() -> int:
    for path in sorted(HERE.glob("*.py")):
        importlib.import_module(path.stem)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--short", action="store_true", help="only see that it works")
    options = parser.parse_args()
    for name in set(options.sections) - set(SECTIONS):
        parser.error(f"no section '{name}'; choose from {', '.join(SECTIONS)}")
    if os.geteuid() != 0:
        parser.error("tracing needs root: run `sudo make bench`")

    effort = Effort(rounds=1, seconds=0.02) if options.short else Effort(rounds=5, seconds=0.2)
    print(
        describe_machine() + ("; a short run, whose figures mean little" if options.short else "")
    )
    print(f"Load before the run: {os.getloadavg()[0]:.1f}")
    print("\n| Work | Figure | Target | Met |\n|---|---|---|---|", flush=True)
    status, started, stolen = 0, time.monotonic(), stolen_seconds()
    for name in options.sections or SECTIONS:
        try:
            for row in SECTIONS[name](effort):
                print(row, flush=True)
        except (AssertionError, pytest.skip.Exception) as error:
            print(Row(name, "not measured", met=False), flush=True)
            print(f"bench: {name}: {error}", file=sys.stderr)
            status = 1
    took, stolen = time.monotonic() - started, stolen_seconds() - stolen
    print(f"\nIt took {took:.0f} s, in which a hypervisor took {stolen:.1f} s of CPU time.")
    return status


if __name__ == "__main__":
    sys.exit(main())
