"""Redis and PostgreSQL with the same four functions timed by each tool. LTTng-UST is absent since
it needs the server rebuilt."""

import contextlib
import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence

import peers
from harness import Lab, new_lab
from measure import Effort, Row, section, take_turns
from probe_cost import WARM_SECONDS
from servers import Postgres, Redis, Server

# Loads the server for about that many seconds, and returns its requests a second.
Load = Callable[[float], float]
# Detaches, and returns the calls seen, the events lost and a note.
Finish = Callable[[], tuple[int, int, str]]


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
        return sum(row["calls"] for row in report["scopes"]), report["lost_events"], ""

    def finish_uftrace() -> tuple[int, int, str]:
        server.stop()
        seen = peers.uftrace_calls(lab.dir / "trace", functions)
        return sum(seen.values()), 0, f" (patched {len(seen)} of {len(functions)})"

    if tool == "uftrace":
        return finish_uftrace
    if tool == "scopetop":
        tracer = lab.trace("-p", server.pid, *(f"-f{function}" for function in functions))
        return finish_scopetop
    peer = peers.bpftrace_functions if tool == "bpftrace" else peers.funclatency
    stop = peer(lab, server.binary, functions)
    return lambda: (stop(), 0, "")


def under_each_tool(
    title: str,
    start: Callable[[Lab, Sequence[object]], tuple[Server, Load]],
    functions: Sequence[str],
    effort: Effort,
) -> Iterator[Row]:
    loads: dict[str, Load] = {}
    finishes: dict[str, Finish] = {}
    with contextlib.ExitStack() as labs:
        for tool in ("untraced", "scopetop", "bpftrace", "funclatency", "uftrace"):
            lab = labs.enter_context(new_lab())
            lab.dir.chmod(0o1777)  # uftrace writes as the server's user
            patches = [f"-P^{function}$" for function in functions]
            wrapper = peers.uftrace_command(lab.dir / "trace", *patches) if tool == "uftrace" else []
            server, loads[tool] = start(lab, wrapper)
            if tool != "untraced":
                finishes[tool] = attach(lab, tool, server, functions)
            loads[tool](effort.seconds)
            loads[tool](WARM_SECONDS if tool == "scopetop" else effort.seconds)

        turns = [functools.partial(load, 3 * effort.seconds) for load in loads.values()]
        rates = dict(zip(loads, take_turns(2 * effort.rounds - 1, *turns)))

        yield Row(f"{title}, untraced", f"{rates['untraced'].median:,.0f} a second")
        for tool, finish in finishes.items():
            calls, lost, note = finish()
            share = rates[tool].over(rates["untraced"])
            figure = f"{rates[tool].median:,.0f} a second, {share.text()} of untraced"
            yield Row(f"... under {tool}{note}", figure if calls else "it saw no call", lost=lost)


@section
def redis(effort: Effort) -> Iterator[Row]:
    functions = ("processCommand", "call", "setCommand", "getGenericCommand")
    return under_each_tool("Redis, SET and GET in pipelines of 16", start_redis, functions, effort)


@section
def postgres(effort: Effort) -> Iterator[Row]:
    functions = ("pg_parse_query", "pg_plan_query", "PortalStart", "PortalRun")
    return under_each_tool("`pgbench -S -c 2`", start_postgres, functions, effort)
