"""Measures scopetop beside other tracers and prints a Markdown table. Run it on a quiet machine.

A cost is the target's CPU time, the median of rounds in which the tools take turns, with scopetop's default options unless
the row names one. A target is met only if no event was lost."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import probe_cost
import pytest
import recording_cost
import throughput
import tracer_cost
from measure import Effort, Row

SECTIONS: dict[str, Callable[[Effort], Iterator[Row]]] = {
    "markers": probe_cost.markers,
    "functions": probe_cost.functions,
    "reader": tracer_cost.reader,
    "attach": tracer_cost.attach,
    "scaling": tracer_cost.scaling,
    "recording": recording_cost.recording,
    "redis": throughput.redis,
    "postgres": throughput.postgres,
}


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = models[0] if models else platform.machine()
    return f"Linux {platform.release()}, {os.cpu_count()} CPUs: {cpu}"


def main() -> int:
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
    print("\n| Work | Figure | Target | Met |\n|---|---|---|---|", flush=True)
    status = 0
    for name in options.sections or SECTIONS:
        try:
            for row in SECTIONS[name](effort):
                print(row, flush=True)
        except (AssertionError, pytest.skip.Exception) as error:
            print(Row(name, "not measured", met=False), flush=True)
            print(f"bench: {name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
