"""A command that scopetop starts runs as it does alone, from its first constructor on."""

import os
import signal

import pytest

from harness import check, wait_until
from procfs import children


def build(lab, *flags):
    library = lab.build(
        "constructor.c", "-shared", "-fPIC", "-Wl,-soname,libearly.so", name="libearly.so"
    )
    return lab.build("constructor.c", "-DPROGRAM", library, *flags)


@pytest.mark.parametrize(
    "step, calls, flags",
    [
        ("", 101, ()),
        ("", 101, ("-Wl,-z,norelro",)),
        ("", 101, ("-no-pie", "-Wl,-z,now")),
        ("fork", 102, ()),
        ("exec", 100, ()),
    ],
)
def test_constructors(lab, step, calls, flags):
    program = build(lab, *flags)
    environment = {**os.environ, "CONSTRUCTOR": step}
    report = lab.stat("-f", "library_work", "--", program, env=environment)
    assert report.stdout == check(program, env=environment)
    assert report.calls() == {"library_work": calls}


@pytest.mark.parametrize("polls", [0, 30, 1000])
def test_the_command_outlives_a_tracer_that_is_killed_during_the_start(lab, polls):
    program = build(lab)
    tracer = lab.scopetop("stat", "-f", "library_work", "--", program, wait=False)
    wait_until(lambda: children(tracer.pid) or tracer.messages(), "the command")
    for _ in range(polls):
        tracer.messages()
    tracer.send_signal(signal.SIGKILL)
    assert tracer.stdout.readline() == "main\n"
