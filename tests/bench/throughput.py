"""Redis and PostgreSQL with the same four functions timed by each tool. LTTng-UST is absent since
it needs the server rebuilt."""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence

import peers
from harness import Lab, new_lab
from measure import Effort, Row
from probe_cost import WARM_SECONDS
from servers import Postgres, Redis, Server

# Loads the server for about that many seconds, and returns its requests a second.
Load = Callable[[float], float]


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


def under_each_tool(
    title: str,
    start: Callable[[Lab, Sequence[object]], tuple[Server, Load]],
    functions: Sequence[str],
    effort: Effort,
) -> Iterator[Row]:
    untraced = 0.0
    for tool in ("untraced", "scopetop", "bpftrace", "funclatency", "uftrace"):
        with new_lab() as lab:
            lab.dir.chmod(0o1777)  # uftrace writes as the server's user
            patches = [f"-P^{function}$" for function in functions]
            wrapper = (
                peers.uftrace_command(lab.dir / "trace", *patches) if tool == "uftrace" else []
            )
            server, load = start(lab, wrapper)
            if tool == "scopetop":
                tracer = lab.trace("-p", server.pid, *(f"-f{function}" for function in functions))
            elif tool == "bpftrace":
                stop = peers.bpftrace_functions(lab, server.binary, functions)
            elif tool == "funclatency":
                stop = peers.funclatency(lab, server.binary, functions)
            load(effort.seconds)
            load(WARM_SECONDS if tool == "scopetop" else effort.seconds)
            rate = statistics.median(load(3 * effort.seconds) for _ in range(effort.rounds))

            lost, note = 0, ""
            if tool == "untraced":
                untraced = rate
                yield Row(f"{title}, untraced", f"{rate:,.0f} a second")
                continue
            if tool == "scopetop":
                report = tracer.stop()
                lost, calls = report["lost_events"], sum(row["calls"] for row in report["scopes"])
            elif tool == "uftrace":
                server.stop()
                seen = peers.uftrace_calls(lab.dir / "trace", functions)
                calls, note = sum(seen.values()), f" (patched {len(seen)} of {len(functions)})"
            else:
                calls = stop()
            figure = f"{rate:,.0f} a second, {rate / untraced:.2f} of untraced"
            yield Row(f"... under {tool}{note}", figure if calls else "it saw no call", lost=lost)


def redis(effort: Effort) -> Iterator[Row]:
    functions = ("processCommand", "call", "setCommand", "getGenericCommand")
    return under_each_tool("Redis, SET and GET in pipelines of 16", start_redis, functions, effort)


def postgres(effort: Effort) -> Iterator[Row]:
    functions = ("pg_parse_query", "pg_plan_query", "PortalStart", "PortalRun")
    return under_each_tool("`pgbench -S -c 2`", start_postgres, functions, effort)
