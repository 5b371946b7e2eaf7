"""Boots each guest once, with no network and no disk, and runs shell scripts in it."""

import base64
import json
import os
import select
import subprocess

import pytest
from harness import BUILD, Report, need

MACHINES = {
    # Without cx16=off and thread=single, QEMU 7.2's x86 guest crashes at random.
    "amd64": ("qemu-system-x86_64", "-cpu max,cx16=off -smp 2", "console=ttyS0 tsc=reliable"),
    # The PMU counts instructions only with -icount, and exactly only on one CPU.
    "arm64": (
        "qemu-system-aarch64",
        "-M virt -cpu cortex-a57 -smp 1 -icount shift=0,sleep=off",
        "console=ttyAMA0",
    ),
}
COMMON = "-accel tcg,thread=single -m 768 -nodefaults -nic none -display none -no-reboot"
SILENCE_SECONDS = 200


class Guest:
    def __init__(self, name):
        self.name = name
        self.kernel, self.arch = name.split("-")
        self.qemu = None

    def boot(self):
        program, options, console = MACHINES[self.arch]
        command = [need(program), *options.split(), *COMMON.split(), "-serial", "stdio"]
        command += ["-kernel", BUILD / f"vm/linux-{self.name}"]
        command += ["-initrd", BUILD / f"vm/initramfs-{self.arch}"]
        command += ["-append", f"{console} quiet panic=-1"]
        self.qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._answer()

    def halt(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.communicate()
            self.qemu = None

    def _answer(self):
        console = b""
        while b"\n" not in console.partition(b"@@")[2]:
            alive = select.select([self.qemu.stdout], [], [], SILENCE_SECONDS)[0]
            more = os.read(self.qemu.stdout.fileno(), 65536) if alive else b""
            if not more:
                self.halt()
                pytest.fail(f"the guest died or hangs:\n{console.decode(errors='replace')}")
            console += more
        before, _, answer = console.decode(errors="replace").partition("@@")
        assert "Call trace" not in before.replace("Call Trace", "Call trace"), before
        return answer.splitlines()[0]

    def run(self, script):
        """The script's CompletedProcess. It starts in an empty directory."""
        if not self.qemu:
            self.boot()
        self.qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.qemu.stdin.flush()
        status, *streams = self._answer().split(",")
        texts = [base64.b64decode(stream).decode(errors="replace") for stream in streams]
        return subprocess.CompletedProcess(script, int(status), *texts)

    def _report(self, script):
        done = self.run(f"{script} && cat report")
        if done.returncode != 0:
            pytest.fail(f"status {done.returncode}:\n{done.stdout}{done.stderr}", pytrace=False)
        printed, brace, rest = done.stdout.partition("{")
        report = Report(json.loads(brace + rest))
        report.stdout, report.stderr = printed.replace("ready\n", ""), done.stderr
        return report

    def stat(self, options, command, prefix=""):
        """Traces the command from its start. The Report's stdout is the command's."""
        return self._report(f"{prefix} scopetop stat --format json -o report {options} -- {command}")

    def attach(self, options, command):
        """Attaches to the command once it is ready, then lets it run to its end."""
        return self._report(f"""
            mkfifo cue said log
            {command} <cue >said & target=$!
            exec 3>cue 4<said; read -r _ <&4
            scopetop stat --format json -o report -p $target {options} 2>log 3>&- & tracer=$!
            exec 5<log
            while read -r line <&5; do
                echo "$line" >&2
                case $line in "scopetop: tracing"*) break; esac
            done
            exec 3>&-; cat <&4; cat <&5 >&2
            wait $target && wait $tracer""")


@pytest.fixture(scope="session")
def guests():
    known = {}
    yield known
    for guest in known.values():
        guest.halt()


@pytest.fixture
def guest(request, guests):
    """The guest that the test is parametrised with. The others halt, as an idle one can spin."""
    for other in guests.values():
        if other.name != request.param:
            other.halt()
    return guests.setdefault(request.param, Guest(request.param))


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.callspec.params["guest"], reverse=True)
