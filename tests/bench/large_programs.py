"""Programs with a great many functions."""

import functools
import os
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SCOPETOP, Lab, check, need, new_lab
from measure import (
    RELEASE_BINARY,
    Effort,
    Row,
    Series,
    memory_mb,
    missing,
    peak_resident_kb,
    ratio,
    section,
    take_turns,
)

FUNCTIONS = 100_000


def many_functions(lab: Lab) -> Path:
    """Each cue calls all of them once. Copying one function's assembly saves minutes of gcc."""
    (lab.dir / "one.c").write_text("void step(int); int NAME(int n) { step(n); return n + 1; }")
    one = check(need("gcc"), "-O2", "-S", "-o", "-", lab.dir / "one.c")
    body = one[one.index("\t.globl") : one.index("\t.ident")]
    names = [f"many{i}" for i in range(FUNCTIONS)]
    text = [body.replace("NAME", name).replace(".LF", f".L{name}") for name in names]
    text += [".data\n.globl all\nall:\n", *(f".quad {name}\n" for name in names)]
    (lab.dir / "many.s").write_text("".join([*text, '.section .note.GNU-stack,""\n']))
    (lab.dir / "many.c").write_text(
        '#include "cue.h"\nextern int (*all[])(int); void step(int n) { (void)n; }\n'
        f"int main(void) {{ while (cue()) for (int i = 0; i < {FUNCTIONS}; i++) all[i](i); }}"
    )
    return Path(lab.build([lab.dir / "many.c", lab.dir / "many.s"], "-g0"))


@section
def all_functions(effort: Effort) -> Iterator[Row]:
    attach, finish, memory = Series(), Series(), Series()
    with new_lab() as lab:
        target = lab.start(many_functions(lab))
        for _ in range(min(effort.rounds, 3)):
            start = time.monotonic()
            tracer = lab.trace("-p", target.pid, "-f", "many:*")
            attach.figures.append(time.monotonic() - start)
            target.cue()
            tracing_mb, peak_kb = memory_mb(tracer.pid), 0
            start = time.monotonic()
            tracer.send_signal(signal.SIGINT)
            while latest_kb := peak_resident_kb(tracer.pid):
                peak_kb = latest_kb
                time.sleep(0.005)
            tracer.wait()
            finish.figures.append(time.monotonic() - start)
            memory.figures.append(max(tracing_mb, peak_kb * 1024 / 1e6))
            finish.lost += missing(tracer.result(), 2 * FUNCTIONS)
    work = f"`-f '*'` on {FUNCTIONS:,} functions, each called once"
    yield memory.row(f"{work}: tracer's memory, rings included", " MB", most=250)
    yield finish.row("... to detach and write the report as JSON", " s", 2, most=2)
    yield attach.row("... to attach", " s", 2)


def list_seconds(binary: Path, program: Path) -> float:
    start = time.monotonic()
    check(binary, "list", program, "-o", os.devnull)
    return time.monotonic() - start


@section
def listing(effort: Effort) -> Iterator[Row]:
    """Node.js is one program of 100 MB where it comes from its makers."""
    node = Path(need("node")).resolve()
    libraries = re.findall(r"=> (\S+)", check(need("ldd"), node))
    program = max([node, *map(Path, libraries)], key=lambda path: path.stat().st_size)
    turns = [functools.partial(list_seconds, one, program) for one in (SCOPETOP, RELEASE_BINARY)]
    ours, last = take_turns(effort.rounds, *turns)
    work = f"`list` on {program.name}, {program.stat().st_size / 1e6:.0f} MB of C++"
    yield ours.row(work, " s", 2, most=1)
    yield ratio("... to the last release", ours, last)
