"""--patch: a call, a dormant patch, real servers, how much of them it covers, and how soon."""

import json
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import procfs
import throughput
from harness import Lab, new_lab
from measure import Effort, Row, Series, ratio, section, workload
from probe_cost import Contender, compare, ours, uftrace, untraced
from servers import Postgres, Redis

FUNCTIONS_TIMED = 1000


def dormant(lab: Lab) -> Contender:
    binary = workload(lab)
    target = lab.start(binary)
    tracer = lab.trace("--patch", "-p", target.pid, "-f", "hot")
    tracer.kill()
    tracer.wait()
    assert procfs.is_probed(target.pid, binary, "hot"), "the killed tracer left no patch"
    return Contender(target, "calls", lambda _: 0)


@section
def patch(effort: Effort) -> Iterator[Row]:
    kinds = ("-fcf-protection=full", "-fcf-protection=none")
    plain, idle, ticks, peer, *patched = compare(
        effort,
        untraced("calls"),
        dormant,
        untraced("ticks"),
        uftrace,
        *(ours("calls", "--patch", "-f", "hot", build=(flag,)) for flag in kinds),
    )
    yield ticks.row("two cycle-counter reads")
    yield peer.row("uftrace, one call")
    for flag, series in zip(kinds, patched, strict=True):
        yield series.row(f"a patched call, `{flag}`")
        yield ratio("... to two cycle-counter reads", series, ticks, 2)
        yield ratio("... to uftrace", series, peer, 0.5)
    more = Series([a - b for a, b in zip(idle.figures, plain.figures, strict=True)])
    yield more.row("a dormant patch, more a call", most=3)


def beside_uftrace(
    title: str, start: throughput.Start, functions: tuple[str, ...], least: float, effort: Effort
) -> Iterator[Row]:
    tools = ("untraced", "scopetop --patch", "uftrace")
    rates = throughput.measure_rates(start, functions, tools, effort)
    plain, patched, peer = (rates[tool].series for tool in tools)
    assert all(rates[tool].calls for tool in tools[1:]), "a tracer saw no call"
    yield Row(f"{title}, untraced", f"{plain.median:,.0f} a second")
    yield ratio(
        f"... with `--patch`{rates[tools[1]].note}, of untraced", patched, plain, least=least
    )
    yield ratio(f"... under uftrace{rates['uftrace'].note}, of untraced", peer, plain)
    yield ratio("... `--patch` to uftrace", patched, peer, least=1 if least < 0.9 else None)


@section
def patch_redis(effort: Effort) -> Iterator[Row]:
    return beside_uftrace(*throughput.REDIS, 0.7, effort)


@section
def patch_postgres(effort: Effort) -> Iterator[Row]:
    return beside_uftrace(*throughput.POSTGRES, 0.95, effort)


def patchable(lab: Lab, binary: Path) -> tuple[list[str], int]:
    """The functions that can be patched, and how many there are that can be traced."""
    listing = json.loads(lab.run("list", binary, "--format", "json").stdout)
    known = [row for row in listing["scopes"] if row.get("patchable") is not None]
    return [row["name"] for row in known if row["patchable"]], len(known)


def patch_and_restore(lab: Lab, server: Redis, names: list[str]) -> float:
    """The seconds that a whole run takes, but for its tracing."""
    start = time.monotonic()
    tracer = lab.trace(
        "--patch", "-p", server.pid, *(f"-f{server.binary}:{name}" for name in names)
    )
    tracer.send_signal(signal.SIGINT)
    tracer.wait()
    seconds = time.monotonic() - start
    ways = [row["probe"] for row in tracer.result()["scopes"]]
    assert ways.count("patch") >= FUNCTIONS_TIMED, f"{ways.count('patch')} were patched"
    assert not procfs.patched(server.pid, server.binary)
    return seconds


@section
def patch_reach(effort: Effort) -> Iterator[Row]:
    with new_lab() as lab:
        redis = Redis(lab)
        for title, binary in (("PostgreSQL", Postgres(lab).binary), ("Redis", redis.binary)):
            names, known = patchable(lab, binary)
            share = 100 * len(names) / known
            figure = f"{share:.1f}% of {known:,}"
            yield Row(
                f"functions of {title} that can be patched", figure, "at least 85%", share >= 85
            )
        chosen = [name for name in names if re.fullmatch(r"\w+", name)][: FUNCTIONS_TIMED + 50]
        times = Series([patch_and_restore(lab, redis, chosen) for _ in range(effort.rounds)])
        yield times.row(
            f"{len(chosen):,} functions of Redis: start, patch, restore, end", " s", 2, most=1
        )
