"""What `scopetop -p PID` costs a busy server, with the preset and the stacks that it takes."""

import functools
from collections.abc import Iterator

from harness import new_lab
from measure import Effort, Row, ratio, section, take_turns
from terminal import Window
from throughput import start_redis

SETTLING_SECONDS = 2


@section
def default_view(effort: Effort) -> Iterator[Row]:
    with new_lab() as plain_lab, new_lab() as watched_lab:
        _, plain = start_redis(plain_lab, [])
        server, watched = start_redis(watched_lab, [])
        window = Window(watched_lab, "-p", server.pid, size=(80, 24))
        window.see("Redis by command")
        for load in (plain, watched):
            load(effort.seconds)
        watched(SETTLING_SECONDS)
        window.see("getCommand|setCommand")

        # A turn must span several of the probes' slices.
        turns = [functools.partial(load, 5 * effort.seconds) for load in (watched, plain)]
        ours, untraced = take_turns(2 * effort.rounds - 1, *turns)
        yield ratio(
            "Pipelined Redis under the default view, to untraced", ours, untraced, least=0.93
        )
