"""What one scope and one function call cost the target, under each tool."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import peers
from harness import Lab, Target, new_lab
from measure import Effort, Row, Series, missing, ratio, section, take_turns, workload

# Long enough for a hot function to move up a tier.
WARM_SECONDS = 3
TURNS_PER_ROUND = 5


@dataclass
class Contender:
    target: Target
    step: str
    # Given the number of repeats that were run, detaches and returns how many were not seen.
    finish: Callable[[int], int]
    warm_seconds: float = 0
    count: int = 1000
    done: int = 0

    def turn(self) -> float:
        """The CPU time of one repeat of the step."""
        self.done += self.count
        return int(self.target.cue(f"{self.step} {self.count}")) / self.count

    def warm(self, turn_ns: float) -> None:
        warm_at = time.monotonic() + self.warm_seconds
        while (short := self.turn() * self.count < turn_ns / 2) or time.monotonic() < warm_at:
            self.count *= 2 if short else 1


Start = Callable[[Lab], Contender]


def compare(effort: Effort, *starts: Start) -> list[Series]:
    """Each has its own copy of the program, so all stay attached while they take turns."""
    with contextlib.ExitStack() as labs:
        contenders = [start(labs.enter_context(new_lab())) for start in starts]
        for contender in contenders:
            contender.warm(effort.seconds * 1e9 / 2)
        results = take_turns(TURNS_PER_ROUND * effort.rounds, *(one.turn for one in contenders))
        for contender, result in zip(contenders, results):
            result.lost = contender.finish(contender.done)
        return results


def untraced(step: str) -> Start:
    return lambda lab: Contender(lab.start(workload(lab)), step, lambda _: 0)


def ours(step: str, *args: str, build: tuple[str, ...] = (), warm_seconds: float = 0) -> Start:
    def start(lab: Lab) -> Contender:
        target = lab.start(workload(lab, *build))
        tracer = lab.trace("-p", target.pid, *args)
        return Contender(target, step, lambda done: missing(tracer.stop(), done), warm_seconds)

    return start


def attached(step: str, attach: Callable[[Lab, Path, int], peers.Stop], *build: str) -> Start:
    def start(lab: Lab) -> Contender:
        binary = workload(lab, *build)
        target = lab.start(binary)
        stop = attach(lab, binary, target.pid)
        return Contender(target, step, lambda done: done - stop())

    return start


def usdt_pair(lab: Lab, binary: Path, pid: int) -> peers.Stop:
    probes = f"usdt:{binary}:scopetop"
    return peers.bpftrace(lab, [(f"{probes}:begin", f"{probes}:end")], "-p", pid)


def uftrace(lab: Lab) -> Contender:
    # Only hot() is instrumented, at the start, so its callee costs nothing.
    binary = workload(lab, "-fpatchable-function-entry=5", "-fcf-protection=none")
    target = lab.start(*peers.uftrace_command(lab.dir / "trace", "-P", "^hot$"), binary)

    def finish(done: int) -> int:
        target.finish()
        return done - peers.uftrace_calls(lab.dir / "trace", ["hot"])["hot"]

    return Contender(target, "calls", finish)


def lttng(lab: Lab) -> Contender:
    daemon = peers.Lttng(lab)
    target = lab.start(*daemon.prefix, workload(lab, "-DWITH_LTTNG", "-llttng-ust"))

    def finish(done: int) -> int:
        target.finish()
        return done - daemon.stop(done)

    return Contender(target, "scopes", finish)


def tracy(lab: Lab) -> Contender:
    peer = peers.Tracy(lab)
    return Contender(peer.target, "scopes", lambda done: done - peer.stop(done))


@section
def markers(effort: Effort) -> Iterator[Row]:
    dormant, ticks, batch = compare(effort, untraced("unrolled"), untraced("ticks"), ours("scopes"))
    yield dormant.row("marker scope, dormant", digits=2, most=1)
    yield ticks.row("two cycle-counter reads")
    yield batch.row("marker scope, traced")
    yield ratio("... to two cycle-counter reads", batch, ticks, 1.5)
    for name, start in (("Tracy", tracy), ("uftrace", uftrace), ("LTTng-UST", lttng)):
        batch, peer = compare(effort, ours("scopes"), start)
        yield peer.row(f"{name}, one scope")
        yield ratio(f"... marker scope to {name}", batch, peer, 1.0)
    trap, pair = compare(effort, ours("scopes", "--markers", "trap"), attached("scopes", usdt_pair))
    yield trap.row("marker scope, `--markers trap`")
    yield pair.row("bpftrace, a USDT pair")
    yield ratio("... `--markers trap` to bpftrace", trap, pair, 0.75)


@section
def functions(effort: Effort) -> Iterator[Row]:
    for kind, flag, most in (
        ("`-fcf-protection=full`", "-fcf-protection=full", 0.2),
        ("`-fcf-protection=none`", "-fcf-protection=none", 1.0),
        ("no instruction that the kernel emulates", "-DWITHOUT_PUSH", None),
    ):
        safe, fast, latency, script = compare(
            effort,
            ours("calls", "-f", "hot", build=(flag,), warm_seconds=WARM_SECONDS),
            ours("calls", "-f", "hot", "--returns", "fast", build=(flag,)),
            attached("calls", lambda lab, file, _: peers.funclatency(lab, file, ["hot"]), flag),
            attached("calls", lambda lab, file, _: peers.bpftrace_functions(lab, file, ["hot"]), flag),
        )
        yield safe.row(f"hot function, {kind}")
        yield fast.row("... with `--returns fast`")
        yield latency.row("... under funclatency")
        yield script.row("... under bpftrace")
        yield ratio("... scopetop to funclatency", safe, latency, most)
        yield ratio("... scopetop to bpftrace", safe, script)
