"""What kills a program under the kernel's return probe, and every shape of control flow.

Each case runs first untraced and then traced, and must print the same, with exact counts.
"""

import platform
from collections import Counter
from itertools import product

import pytest
from harness import BUILD, PATCH_ALL, check, wait_until
from procfs import patched

X86 = platform.machine() == "x86_64"
PROTECTIONS = (
    ["-fcf-protection=none", "-fcf-protection=full"]
    if X86
    else ["-mbranch-protection=none", "-mbranch-protection=standard"]
)
BUILDS = list(product(["gcc", "clang"], ["-O0", "-O2"], PROTECTIONS))
USUAL = ("gcc", "-O2", PROTECTIONS[1])


def ids(build):
    return "".join(build)


class Case:
    """A program, its steps, and each function's (calls, unwound) for one round of them.

    heat(name) gives the step that calls a function many times, and the calls that it makes.
    """

    def __init__(self, binary, pattern, steps, counts, heat=None):
        self.binary, self.pattern, self.steps, self.counts = binary, pattern, steps, counts
        self.heat = heat or (lambda _: ("heat", dict.fromkeys(counts, 1000)))


def tricks(lab, cc, *flags):
    counts = {
        "across_longjmp": (10, 10),
        "across_exit": (1, 1),
        "across_cancel": (1, 1),
        "across_fibers": (60, 0),
        "across_copied": (60, 0),
        "across_signal": (20, 0),
        "across_handler": (20, 0),
        "across_backtrace": (1, 0),
        "across_recursion": (500, 0),
        "across_seccomp": (20, 0),
    }
    steps = [name.removeprefix("across_") for name in counts if name != "across_handler"]
    binary = lab.build("stack_tricks.c", "-fexceptions", *flags, cc=cc)
    return Case(binary, "across_*", steps, counts, lambda name: (name, {name: 1000}))


def exceptions(lab, cc, *flags):
    binary = lab.build("exceptions.cpp", *flags, cc={"gcc": "g++", "clang": "clang++"}[cc])
    counts = {"across_throw": (10, 10), "across_catch": (20, 0)}
    return Case(binary, "across_*", ["throw"], counts)


def panics(lab, level="2"):
    binary = lab.build("panics.rs", "--edition=2021", f"-Copt-level={level}")
    return Case(binary, "*across_panic", ["panic"], {"panics::across_panic": (10, 10)})


def goroutines(lab, *flags):
    counts = {
        "main.acrossGrowth": (1600, 0),
        "main.acrossLargeFrame": (8, 0),
        "main.acrossPanic": (10, 10),
        "main.acrossRecover": (20, 0),
    }
    binary = lab.build_go("goroutines.go", *flags)
    patterns = ",".join(counts)
    called = {
        "main.acrossGrowth": ["main.acrossGrowth"],
        "main.acrossLargeFrame": ["main.acrossLargeFrame", "main.acrossGrowth"],
        "main.acrossPanic": ["main.acrossPanic", "main.acrossRecover"],
        "main.acrossRecover": ["main.acrossPanic", "main.acrossRecover"],
    }
    return Case(
        binary, patterns, ["grow", "panic"], counts, lambda n: (n, dict.fromkeys(called[n], 1000))
    )


class Run:
    def __init__(self, lab, case, nice=0):
        self.case, self.target = case, lab.start(case.binary, nice=nice)
        self.untraced = {step: self.target.cue(step) for step in case.steps}
        assert all(text.lstrip("-").isdigit() and int(text) for text in self.untraced.values())
        selectors = [word for pattern in case.pattern.split(",") for word in ("-f", pattern)]
        self.tracer = lab.trace("-p", self.target.pid, *selectors, "--buffer", "64M")
        self.returned, self.unwound, self.rounds = Counter(), Counter(), 0

    def round(self):
        self.rounds += 1
        for step in self.case.steps:
            assert self.target.cue(step) == self.untraced[step], step
        for name, (calls, unwound) in self.case.counts.items():
            self.returned[name] += calls
            self.unwound[name] += unwound

    def heat(self, names):
        """The steps are sent together, so that the target never waits for this process."""
        work = list(map(self.case.heat, names))
        for step, _ in work:
            self.target.send(step)
        for _, calls in work:
            assert int(self.target.until_ready())
            self.returned.update(calls)

    def stop(self):
        report = self.tracer.stop()
        assert report["lost_events"] == 0
        for step in self.case.steps:
            assert self.target.cue(step) == self.untraced[step], f"{step}, after the tracer"
        self.target.finish()
        return report


def entered(counts):
    return sum(counts.get(key, 0) for key in ("calls", "unwound", "untimed"))


def assert_exact(lab, case):
    run = Run(lab, case)
    run.round()
    report = run.stop()
    for name, (calls, unwound) in case.counts.items():
        counts = report.counts(name)
        if name == "across_copied":
            # Fibers that share one stack have the same frames, so their calls cannot be told apart.
            assert entered(counts) == calls
        else:
            assert counts == +Counter(calls=calls, unwound=unwound), name
    return report


@pytest.mark.parametrize("build", BUILDS, ids=ids)
@pytest.mark.parametrize("program", [tricks, exceptions])
def test_c_and_cpp(lab, program, build):
    assert_exact(lab, program(lab, *build))


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_panics(lab, level):
    assert_exact(lab, panics(lab, level))


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["symbols", "stripped"])
def test_go(lab, flags):
    assert_exact(lab, goroutines(lab, *flags))


PROGRAMS = {
    "tricks": lambda lab: tricks(lab, *USUAL),
    "exceptions": lambda lab: exceptions(lab, *USUAL),
    "panics": panics,
    "goroutines": goroutines,
}


def stepped_exits(case):
    """For each function, the file offsets of the exits that heat should move."""
    exits, name = {}, None
    for words in map(str.split, check(BUILD / "dump_sites", case.binary).splitlines()):
        if words[0] == "function":
            name = next((n for n in case.counts if n.split(":")[-1] in words[2]), None)
            name = None if ".func" in words[2] else name
        elif name and words[0] == "site" and words[2:4] == ["leave", "stepped"]:
            exits.setdefault(name, set()).add(int(words[4], 16))
    return exits


@pytest.mark.skipif(not X86, reason="the kernel emulates this machine's return, so no exit moves")
@pytest.mark.skipif(PATCH_ALL, reason="a patched exit is cheap, so it does not move")
@pytest.mark.parametrize("program", PROGRAMS)
def test_exits_in_callers(lab, program):
    case = PROGRAMS[program](lab)
    exits = stepped_exits(case)
    # Heat is a rate of calls, which the tests beside this one would hold down.
    run = Run(lab, case, nice=-5)

    def unmoved():
        probed = patched(run.target.pid, case.binary)
        return [name for name in exits if exits[name] & probed]

    def heat_the_rest():
        # A few at a time, so that each is hot on a slow machine too.
        names = unmoved()[:2]
        run.heat(names * 8)
        run.round()
        return not names

    assert exits and unmoved() == list(exits)
    wait_until(heat_the_rest, "the exits to move into the callers")
    run.round()
    report = run.stop()
    for name in case.counts:
        counts = report.counts(name)
        assert entered(counts) == run.returned[name] + run.unwound[name], (name, counts)
        # Only a rare caller may have no site yet. Every call from a hot one is timed.
        from_rare_callers = run.rounds * case.counts[name][0]
        assert 0 <= run.returned[name] - counts["calls"] <= from_rare_callers, (name, counts)
        assert counts["calls"] > counts.get("untimed", 0), (name, counts)
        if name != "across_copied":
            assert counts.get("unwound", 0) <= run.unwound[name], (name, counts)


@pytest.mark.parametrize("program", PROGRAMS)
def test_fast_returns_are_refused(lab, program):
    case = PROGRAMS[program](lab)
    target = lab.start(case.binary)
    pattern, untraced = case.pattern.split(",")[0], target.cue(case.steps[0])
    done = lab.run("stat", "-p", target.pid, "-f", pattern, "--returns", "fast", "-d", "1s")
    assert done.returncode == 1 and "--returns" in done.stderr, done.stderr
    assert f"{case.binary} it " not in done.stderr
    assert not patched(target.pid, case.binary)
    assert target.cue(case.steps[0]) == untraced


SHAPES = """leaf tail tail_if tail_pointer tail_array tail_library mutual switch switch_in_loop
    threaded cold cold_without_frame shrink_wrapped many_checks alloca realigned large_frame"""
ASSEMBLY = "loop_to_entry jump_to_entry side_door main_door falls skips_lock" if X86 else ""
ODD_BUILDS = [
    ("gcc", "-Os", "-fstack-protector-all", "-fstack-clash-protection"),
    ("gcc", "-O2", "-fno-pie", "-no-pie", "-fno-plt", "-fno-asynchronous-unwind-tables"),
    ("clang", "-Os", "-fno-omit-frame-pointer"),
    ("gcc", "-O2", "stripped"),
]
if X86:
    ODD_BUILDS += [
        ("gcc", "-O2", PROTECTIONS[0], "-mindirect-branch=thunk", "-mfunction-return=thunk"),
        ("clang", "-O2", "-mretpoline"),
    ]


@pytest.mark.parametrize("build", BUILDS + ODD_BUILDS, ids=ids)
def test_shapes_of_flow(lab, build):
    flags = ["-s" if flag == "stripped" else flag for flag in build[1:]]
    target = lab.start(lab.build("flow_shapes.c", "-rdynamic", *flags, cc=build[0]))
    untraced = target.cue()
    tracer = lab.trace("-p", target.pid, "-f", "shape_*", "-f", "tail_*")
    assert target.cue() == untraced
    report = tracer.stop()

    expected = {f"shape_{name}": {"calls": 100} for name in f"{SHAPES} {ASSEMBLY}".split()}
    for name, calls in (("middle", 100), ("end", 150), ("even", 150), ("odd", 100)):
        expected[f"tail_{name}"] = {"calls": calls}
    if X86:
        expected["tail_fallen_into"] = {"calls": 100}
        # Its exits are also those of the function that jumps into its middle.
        expected["shape_main_door"]["unmatched_ends"] = 100
        skipped = [row["name"] for row in report["skipped"] if ".cold" not in row["name"]]
        assert skipped == ["shape_holds_data"]
    assert report.all_counts() == expected
    assert report.node("shape_tail", "tail_middle", "tail_end")["calls"] == 100
