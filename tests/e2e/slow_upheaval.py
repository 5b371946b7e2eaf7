"""`make soak-upheaval`: targets start, fork, exec, load libraries and have their files replaced,
while tracers come, go and are killed. No target's result may change, and every count is exact or
flagged.

It runs for SOAK_SECONDS. Each round has its own seed, from SOAK_SEED on, and a failure names it."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import new_lab, wait_until
from procfs import only_child, patched

SECONDS = float(os.environ.get("SOAK_SECONDS", "600"))
FIRST_SEED = int(os.environ.get("SOAK_SEED", "1"))
# One pattern for work and plugin_work, whose library comes later. "*work" would match in libc.
SELECTORS = ("-m", "*:*", "-f", "[wp][ol][ru][kg]*", "--buffer", "8M")
OWN, PLUGIN = ("work", "mark"), ("plugin_work", "plugin mark")
WARNINGS = {"picked-up-late", "another-tracer", "not-patched", "patches-left-over"}

# For one unit of a step: what the target adds up, the calls that it makes, and of which scopes.
STEPS = {
    "work": (1, 1, OWN),
    "thread": (1, 1, OWN),
    "child": (0, 1, OWN),
    "vfork": (3, 3, OWN),
    "vfork-exec": (3, 3, OWN),
    "program": (0, 1, OWN),
    "library": (1000, 1, PLUGIN),
    "exec": (0, 0, OWN),
}


class Round:
    def __init__(self, lab, seed):
        self.lab, self.chance = lab, random.Random(seed)
        linker = self.chance.choice([(), (), ("-fuse-ld=lld",)])
        self.by_lld = bool(linker)
        self.patching = self.lost_patches = self.may_keep_code = False
        levels = ("-O2", "-O0")
        self.builds = {
            "program": [lab.build("hazards.c", o, *linker, name=f"program{o}") for o in levels],
            "libplugin.so": [
                lab.build("plugin.c", "-shared", "-fPIC", o, *linker, name=f"plugin{o}")
                for o in levels
            ],
        }
        for name, builds in self.builds.items():
            lab.copy(builds[0], name)
        self.binary = lab.build("hazards.c", *linker)
        self.target = self.outsider = None
        self.pid = 0
        # Of the calls that were made, `certain` are those that no warning excuses.
        self.made, self.certain = Counter(), Counter()

    def start_tracer(self, *target, **options):
        markers = self.chance.choice(["trap", "batch"])
        without = self.chance.choice(["", "", "", "uprobe_multi"])
        patch = self.chance.choice([(), (), ("--patch",)])
        self.made, self.certain = Counter(), Counter()
        self.patching, self.lost_patches = bool(patch), False
        flags = (*SELECTORS, *patch, "--markers", markers)
        return self.lab.trace(*flags, *target, without=without, **options)

    def replace_a_file(self):
        path = self.lab.dir / self.chance.choice(list(self.builds))
        build = self.chance.choice(self.builds[path.name])
        if self.chance.random() < 0.5:
            path.unlink()
        shutil.copy(build, path)

    def step(self, who, meanwhile=None):
        name, units = self.chance.choice(list(STEPS)), self.chance.randint(1, 40)
        adds, calls, scopes = STEPS[name]
        who.send(f"{name} {units}")
        if meanwhile:
            time.sleep(self.chance.choice([0, 0.0005, 0.003]))
            meanwhile()
        wanted = {"exec": "", "program": f"{units}\n0"}.get(name, str(adds * units))
        assert who.until_ready() == wanted, f"{name} {units}"
        if who is self.target:
            self.made.update(dict.fromkeys(scopes, calls * units))
            # Beside an outsider, each new child needs probes of its own.
            inherits = name in ("child", "vfork", "vfork-exec") and not self.outsider
            self.lost_patches |= self.patching and name == "exec"
            if (name in ("work", "thread") or inherits) and not self.lost_patches:
                self.certain.update(dict.fromkeys(scopes, calls * units))

    def act(self):
        for _ in range(self.chance.randint(1, 12)):
            kind = self.chance.random()
            if kind < 0.15:
                self.replace_a_file()
            elif kind < 0.18 and not self.outsider:
                self.outsider = self.lab.start(self.binary)
            elif kind < 0.25:
                time.sleep(self.chance.choice([0.001, 0.02, 0.15]))
            else:
                self.step(self.outsider if self.outsider and kind < 0.35 else self.target)

    def check(self, report):
        """Returns what the report's counts turned out to be."""
        # An exec takes the patches away, which is a gap of unknown size.
        # Beside an outsider, a child that is picked up midway may lose what it has batched.
        gap = {"events-lost"} if self.lost_patches or self.outsider else set()
        assert report.codes() <= WARNINGS | gap, report.stderr
        assert not report["skipped"], report["skipped"]
        counted = Counter()
        for row in report["scopes"]:
            counted[row["name"]] += row["calls"]
        detail = f"made {self.made}, counted {counted}\n{report.stderr}"
        assert self.certain <= counted <= self.made, detail
        missing_calls = (self.made - counted).total() if self.outsider else 0
        assert report["lost_events"] <= 2 * missing_calls, detail
        late = str(
            [one["text"] for one in report["diagnostics"] if one["code"] == "picked-up-late"]
        )
        overrun = any(one["code"] == "loads-unseen" for one in report["diagnostics"])
        for name in () if overrun else self.made - counted:
            files = ["libplugin.so"] if name in PLUGIN else ["program", "hazards"]
            assert any(f"{self.lab.dir / file} " in late for file in files), f"{name}: {detail}"
        return "exact" if counted == self.made else "flagged"

    def kill(self, tracer):
        self.step(self.target, meanwhile=tracer.kill)
        tracer.wait()
        self.may_keep_code |= self.by_lld or self.patching  # see docs/safety.md
        return "killed"

    def trace_a_command(self):
        self.target = tracer = self.start_tracer("--", self.binary)
        self.pid = only_child(tracer.pid)
        tracer.until_ready()
        self.act()
        if self.chance.random() < 0.5:
            return self.check(tracer.result())
        outcome = self.kill(tracer)
        self.act()
        self.check_left_alone()
        return outcome

    def attach(self):
        if self.chance.random() < 0.2:
            tracer = self.start_tracer("-p", self.pid, wait=False)
            time.sleep(self.chance.random() * 0.4)
            return self.kill(tracer)
        tracer = self.start_tracer("-p", self.pid)
        self.act()
        if self.chance.random() < 0.3:
            return self.kill(tracer)
        return self.check(tracer.stop(self.chance.choice([signal.SIGINT, signal.SIGTERM])))

    def check_left_alone(self):
        pids = [self.pid, *([self.outsider.pid] if self.outsider else [])]
        if not self.may_keep_code:
            wait_until(lambda: not any(patched(pid, self.binary) for pid in pids), "probes to go")
        assert "\nTracerPid:\t0\n" in Path(f"/proc/{self.pid}/status").read_text()
        assert self.target.cue("work 3") == "3"

    def run(self):
        if self.chance.random() < 0.3:
            self.outsider = self.lab.start(self.binary)
        if self.chance.random() < 0.3:
            return [self.trace_a_command()]
        self.target = self.lab.start(self.binary)
        self.pid, outcomes = self.target.pid, []
        for _ in range(self.chance.randint(1, 3)):
            outcomes.append(self.attach())
            self.act()
        self.check_left_alone()
        self.target.finish()
        return outcomes


@pytest.mark.timeout(SECONDS + 300)
def test_upheaval():
    outcomes, seed, deadline = Counter(), FIRST_SEED, time.monotonic() + SECONDS
    while seed == FIRST_SEED or time.monotonic() < deadline:
        try:
            with new_lab() as lab:
                outcomes.update(Round(lab, seed).run())
        except Exception as failure:
            raise AssertionError(f"repeat it with SOAK_SEED={seed} SOAK_SECONDS=0") from failure
        seed += 1
    print(f"\n{seed - FIRST_SEED} rounds; tracers: {dict(outcomes)}")
