"""Reading the stacks of a Report."""

import collections


def names(stack, kinds=("native", "jit", "kernel")):
    """The functions of a stack, a waker or a thread, outermost first."""
    return [frame["function"] for frame in stack["frames"] if frame["kind"] in kinds]


def passes(stack, *functions):
    """Whether it has these functions, in this order."""
    rest = iter(names(stack))
    return all(function in rest for function in functions)


def select(stacks, *functions, **fields):
    return [s for s in stacks if passes(s, *functions) and fields.items() <= s.items()]


def time_ns(stacks, *functions, **fields):
    return sum(stack["time_ns"] for stack in select(stacks, *functions, **fields))


def running(report):
    return select(report["stacks"], state="cpu")


def share(stacks, *functions, **fields):
    return time_ns(stacks, *functions, **fields) / time_ns(stacks)


def longest(stacks):
    return max(stacks, key=lambda stack: stack["time_ns"])


def inclusive_shares(stacks):
    """For each function that has a frame of its own in the program, the share of time under it."""
    shares, total = collections.Counter(), time_ns(stacks)
    for stack in stacks:
        own = {f["function"] for f in stack["frames"] if f["kind"] == "native" and not f["inlined"]}
        shares.update(dict.fromkeys(own, stack["time_ns"] / total))
    return shares
