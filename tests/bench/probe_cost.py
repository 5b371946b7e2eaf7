"""What one scope and one function call cost the target, under each tool."""

from collections.abc import Callable, Iterator
from pathlib import Path

import peers
from harness import Lab, new_lab
from measure import Cost, Effort, Row, missing, ratio, time_step, workload

# Long enough for a hot function to move up a tier.
WARM_SECONDS = 3


def untraced(step: str, effort: Effort, *build: str) -> Cost:
    with new_lab() as lab:
        return Cost(time_step(lab.start(workload(lab, *build)), step, effort)[0])


def ours(
    step: str, effort: Effort, *args: str, build: tuple[str, ...] = (), warm_seconds: float = 0
) -> Cost:
    with new_lab() as lab:
        target = lab.start(workload(lab, *build))
        tracer = lab.trace("-p", target.pid, *args)
        ns, done = time_step(target, step, effort, warm_seconds)
        return Cost(ns, missing(tracer.stop(), done))


def attached(
    step: str, effort: Effort, attach: Callable[[Lab, Path, int], peers.Stop], *build: str
) -> Cost:
    with new_lab() as lab:
        binary = workload(lab, *build)
        target = lab.start(binary)
        stop = attach(lab, binary, target.pid)
        ns, done = time_step(target, step, effort)
        return Cost(ns, done - stop())


def usdt_pair(lab: Lab, binary: Path, pid: int) -> peers.Stop:
    probes = f"usdt:{binary}:scopetop"
    return peers.bpftrace(lab, [(f"{probes}:begin", f"{probes}:end")], "-p", pid)


def uftrace(effort: Effort) -> Cost:
    with new_lab() as lab:
        # Only hot() is instrumented, at the start, so its callee costs nothing.
        binary = workload(lab, "-fpatchable-function-entry=5", "-fcf-protection=none")
        target = lab.start(*peers.uftrace_command(lab.dir / "trace", "-P", "^hot$"), binary)
        ns, done = time_step(target, "calls", effort)
        target.finish()
        return Cost(ns, done - peers.uftrace_calls(lab.dir / "trace", ["hot"])["hot"])


def lttng(effort: Effort) -> Cost:
    with new_lab() as lab:
        daemon = peers.Lttng(lab)
        target = lab.start(*daemon.prefix, workload(lab, "-DWITH_LTTNG", "-llttng-ust"))
        ns, done = time_step(target, "scopes", effort)
        target.finish()
        return Cost(ns, done - daemon.stop(done))


def markers(effort: Effort) -> Iterator[Row]:
    dormant = untraced("unrolled", effort)
    yield Row("marker scope, dormant", f"{dormant.ns:.2f} ns", "under 1 ns", dormant.ns < 1)
    ticks = untraced("ticks", effort)
    yield ticks.row("two cycle-counter reads")
    batch = ours("scopes", effort)
    yield batch.row("marker scope, traced")
    yield ratio("... to two cycle-counter reads", batch, ticks, 1.75)
    for name, peer in (("uftrace", uftrace(effort)), ("LTTng-UST", lttng(effort))):
        yield peer.row(f"{name}, one scope")
        yield ratio(f"... marker scope to {name}", batch, peer, 1.0)
    trap = ours("scopes", effort, "--markers", "trap")
    pair = attached("scopes", effort, usdt_pair)
    yield trap.row("marker scope, `--markers trap`")
    yield pair.row("bpftrace, a USDT pair")
    yield ratio("... `--markers trap` to bpftrace", trap, pair, 0.75)


def functions(effort: Effort) -> Iterator[Row]:
    in_process = uftrace(effort)
    yield in_process.row("hot function, uftrace (must start the program)")
    for kind, flag, most in (
        ("`-fcf-protection=full`", "-fcf-protection=full", 0.2),
        ("`-fcf-protection=none`", "-fcf-protection=none", 1.0),
        ("no instruction that the kernel emulates", "-DWITHOUT_PUSH", None),
    ):
        safe = ours("calls", effort, "-f", "hot", build=(flag,), warm_seconds=WARM_SECONDS)
        fast = ours("calls", effort, "-f", "hot", "--returns", "fast", build=(flag,))
        latency = attached(
            "calls", effort, lambda lab, file, _: peers.funclatency(lab, file, ["hot"]), flag
        )
        script = attached(
            "calls", effort, lambda lab, file, _: peers.bpftrace_functions(lab, file, ["hot"]), flag
        )
        yield safe.row(f"hot function, {kind}")
        yield fast.row("... with `--returns fast`")
        yield latency.row("... under funclatency")
        yield script.row("... under bpftrace")
        yield ratio("... scopetop to funclatency", safe, latency, most)
        yield ratio("... scopetop to bpftrace", safe, script)
        yield ratio("... scopetop to uftrace", safe, in_process)
