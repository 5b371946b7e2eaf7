#!/usr/bin/env python3
"""Finds source files that call each other in a circle, from the symbols of their objects."""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# For each file, the files that it uses, each with the symbols that it takes from there.
Uses = dict[str, dict[str, list[str]]]


def read_uses(nm: str, objects: Path, sources: list[str]) -> Uses:
    source_of = {str(objects / Path(source).with_suffix(".o")): source for source in sources}
    command = [nm, "--portability", "--print-file-name", "--extern-only", *source_of]
    home: dict[str, str] = {}
    wanted: list[tuple[str, str]] = []
    for line in subprocess.check_output(command, text=True).splitlines():
        path, _, entry = line.rpartition(": ")
        symbol, kind = entry.split()[:2]
        if kind == "U":
            wanted.append((source_of[path], symbol))
        else:
            home[symbol] = source_of[path]
    uses: Uses = {source: defaultdict(list) for source in sources}
    for source, symbol in wanted:
        if symbol in home:
            uses[source][home[symbol]].append(symbol)
    return uses


def reachable(uses: Uses, start: str) -> set[str]:
    found: set[str] = set()
    pending = [start]
    while pending:
        new = uses[pending.pop()].keys() - found
        found |= new
        pending += new
    return found


def find_circles(uses: Uses) -> set[frozenset[str]]:
    """Each largest group of files in which every one leads to every other."""
    reach = {source: reachable(uses, source) for source in uses}
    return {
        frozenset(other for other in reach[source] if source in reach[other])
        for source in uses
        if source in reach[source]
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="the folder that holds the objects")
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--nm", default="nm")
    parser.add_argument("--only", nargs="*", help="report only circles through these sources")
    options = parser.parse_args()

    uses = read_uses(options.nm, options.objects, options.sources)
    watched = set(options.sources if options.only is None else options.only)
    circles = sorted(sorted(circle) for circle in find_circles(uses) if circle & watched)
    for circle in circles:
        print(f"{len(circle)} files call each other in a circle:")
        for source in circle:
            for other in sorted(uses[source].keys() & circle):
                print(f"  {source} -> {other}: {', '.join(uses[source][other])}")
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
