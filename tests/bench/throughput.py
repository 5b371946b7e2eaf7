"""Redis and PostgreSQL with the same four functions timed by each tool. LTTng-UST is absent since
it needs the server rebuilt."""

import contextlib
import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import peers
from harness import Lab, new_lab
from measure import Effort, Row, Series, section, take_turns
from probe_cost import WARM_SECONDS
from servers import Postgres, Redis, Server

# Loads the server for about that many seconds, and returns its requests a second.
Load = Callable[[float], float]
# Detaches, and returns the calls seen, the events lost and a note.
Finish = Callable[[], tuple[int, int, str]]
Start = Callable[[Lab, Sequence[object]], tuple[Server, Load]]


def start_redis(lab: Lab, wrapper: Sequence[object]) -> tuple[Server, Load]:
    redis, last_rate = Redis(lab, wrapper), 1e5

    def load(seconds: float) -> float:
        nonlocal last_rate
        output = redis.benchmark(
            "--csv", "-t", "set,get", "-P", 16, "-n", int(last_rate * seconds / 2)
        )
        rates = re.findall(r'^"[SG]ET","([\d.]+)"', output, re.MULTILINE)
        last_rate = statistics.harmonic_mean(list(map(float, rates)))
        return last_rate

    return redis, load


def start_postgres(lab: Lab, wrapper: Sequence[object]) -> tuple[Server, Load]:
    postgres, last_rate = Postgres(lab, wrapper), 5e3
    postgres.pgbench("-i", "-q")

    def load(seconds: float) -> float:
        nonlocal last_rate
        output = postgres.pgbench("-n", "-S", "-c", 2, "-t", int(last_rate * seconds / 2))
        last_rate = float(re.findall(r"tps = ([\d.]+)", output)[0])
        return last_rate

    return postgres, load


def attach(lab: Lab, tool: str, server: Server, functions: Sequence[str]) -> Finish:
    def finish_scopetop() -> tuple[int, int, str]:
        report = tracer.stop()
        patched = sum(row["probe"] == "patch" for row in report["scopes"])
        note = f" (patched {patched} of {len(functions)})" if "--patch" in tool else ""
        return sum(row["calls"] for row in report["scopes"]), report["lost_events"], note

    def finish_uftrace() -> tuple[int, int, str]:
        server.stop()
        seen = peers.uftrace_calls(lab.dir / "trace", functions)
        return sum(seen.values()), 0, f" (patched {len(seen)} of {len(functions)})"

    if tool == "uftrace":
        return finish_uftrace
    if tool.startswith("scopetop"):
        selectors = [f"-f{function}" for function in functions]
        tracer = lab.trace("-p", server.pid, *tool.split()[1:], *selectors)
        return finish_scopetop
    peer = peers.bpftrace_functions if tool == "bpftrace" else peers.funclatency
    stop = peer(lab, server.binary, functions)
    return lambda: (stop(), 0, "")


@dataclass
class Rate:
    series: Series
    calls: int = 0
    note: str = ""


def measure_rates(
    start: Start, functions: Sequence[str], tools: Sequence[str], effort: Effort
) -> dict[str, Rate]:
    loads: dict[str, Load] = {}
    finishes: dict[str, Finish] = {}
    with contextlib.ExitStack() as labs:
        for tool in tools:
            lab = labs.enter_context(new_lab())
            lab.dir.chmod(0o1777)  # uftrace writes as the server's user
            patches = [f"-P^{function}$" for function in functions]
            wrapper = peers.uftrace_command(lab.dir / "trace", *patches) if tool == "uftrace" else []
            server, loads[tool] = start(lab, wrapper)
            if tool != "untraced":
                finishes[tool] = attach(lab, tool, server, functions)
            loads[tool](effort.seconds)
            loads[tool](WARM_SECONDS if tool == "scopetop" else effort.seconds)

        turns = [functools.partial(load, effort.seconds) for load in loads.values()]
        rates = dict(zip(loads, map(Rate, take_turns(10 * effort.rounds - 9, *turns))))
        for tool, finish in finishes.items():
            rates[tool].calls, rates[tool].series.lost, rates[tool].note = finish()
        return rates


def under_each_tool(
    title: str, start: Start, functions: Sequence[str], effort: Effort
) -> Iterator[Row]:
    tools = ("untraced", "scopetop", "bpftrace", "funclatency", "uftrace")
    rates = measure_rates(start, functions, tools, effort)
    plain = rates.pop("untraced").series
    yield Row(f"{title}, untraced", f"{plain.median:,.0f} a second")
    for tool, rate in rates.items():
        figure = f"{rate.series.median:,.0f} a second, {rate.series.over(plain).text()} of untraced"
        figure = figure if rate.calls else "it saw no call"
        yield Row(f"... under {tool}{rate.note}", figure, lost=rate.series.lost)


REDIS = (
    "Redis, SET and GET in pipelines of 16",
    start_redis,
    ("processCommand", "call", "setCommand", "getGenericCommand"),
)
POSTGRES = (
    "`pgbench -S -c 2`",
    start_postgres,
    ("pg_parse_query", "pg_plan_query", "PortalStart", "PortalRun"),
)


@section
def redis(effort: Effort) -> Iterator[Row]:
    return under_each_tool(*REDIS, effort)


@section
def postgres(effort: Effort) -> Iterator[Row]:
    return under_each_tool(*POSTGRES, effort)
