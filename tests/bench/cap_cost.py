"""Whether --max-overhead holds on a function that is far too hot for uprobes."""

from collections.abc import Iterator

from harness import new_lab
from measure import Effort, Row, Series, ratio, section, take_turns, workload
from probe_cost import Contender


@section
def cap(effort: Effort) -> Iterator[Row]:
    with new_lab() as plain_lab, new_lab() as lab:
        plain, capped = (
            Contender(each.start(workload(each)), "calls", lambda _: 0) for each in (plain_lab, lab)
        )
        # A turn spans several slices.
        plain.warm(effort.seconds * 1e10)
        capped.count = plain.count
        tracer = lab.trace("-p", capped.target.pid, "-f", "hot", "--max-overhead", "10%")
        untraced, traced = take_turns(effort.rounds, plain.turn, capped.turn)
        row = tracer.stop().scope("hot")
    assert row["p50_ns"] is not None
    rate = Series([1e3 / ns for ns in untraced.figures])
    yield rate.row("a function's calls a second, untraced", " million")
    yield ratio("... the target's time under `--max-overhead 10%`", traced, untraced, most=1.1)
    yield Row("... its coverage", f"{row['coverage']:.1%}, with {row['calls']:,} calls timed")
