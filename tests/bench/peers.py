"""The other tracers. Each probes one private file, and says how many calls it saw."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import Lab, Target, check, need, wait_until
from measure import HERE

# Detaches, and returns the number of calls or scopes that were timed.
Stop = Callable[[], int]


def _interrupt(process: Target) -> str:
    process.send_signal(signal.SIGINT)
    return str(process.finish())


def bpftrace(lab: Lab, pairs: Sequence[tuple[str, str]], *flags: object) -> Stop:
    """A latency histogram for each pair of probes, in the form that its manual gives."""
    program = 'interval:ms:20 /!@armed/ { @armed = 1; printf("armed\\n"); }'
    for i, (begin, end) in enumerate(pairs):
        program += f"{begin} {{ @start{i}[tid] = nsecs; }} {end} /@start{i}[tid]/ "
        program += f"{{ @ns{i} = hist(nsecs - @start{i}[tid]); delete(@start{i}[tid]); }}"
    process = lab.spawn(need("bpftrace"), "-q", "-B", "line", "-f", "json", *flags, "-e", program,
        stderr=subprocess.DEVNULL)
    assert any("armed" in line for line in process.stdout), "bpftrace did not attach"

    def stop() -> int:
        items = [json.loads(line) for line in _interrupt(process).splitlines() if line]
        maps = [rows for item in items if item["type"] == "hist" for rows in item["data"].values()]
        return sum(row["count"] for rows in maps for row in rows)

    return stop


def bpftrace_functions(lab: Lab, binary: Path, functions: Sequence[str]) -> Stop:
    return bpftrace(lab, [(f"uprobe:{binary}:{f}", f"uretprobe:{binary}:{f}") for f in functions])


def funclatency(lab: Lab, binary: Path, functions: Sequence[str]) -> Stop:
    """It takes one function, so each gets a process."""
    command = (need("stdbuf"), "-oL", need("funclatency"))
    processes = [lab.spawn(*command, f"{binary}:{function}") for function in functions]
    for process in processes:
        assert process.stdout.readline().startswith("Tracing"), "funclatency did not attach"

    def stop() -> int:
        output = "".join(map(_interrupt, processes))
        return sum(map(int, re.findall(r"-> \d+ +: (\d+)", output)))

    return stop


def uftrace_command(directory: Path, *flags: str) -> list[object]:
    """What to put before a program: uftrace cannot attach to one that is running."""
    return [need("uftrace"), "record", "--no-libcall", "--no-event", "-d", directory, *flags]


def uftrace_calls(directory: Path, functions: Sequence[str]) -> dict[str, int]:
    """Leaves out the functions that it could not patch."""
    if not any(directory.glob("*.dat")):
        return {}
    report = check(need("uftrace"), "report", "--no-pager", "-f", "call", "-d", directory)
    rows = re.findall(r"^ *(\d+) +(\w+)$", report, re.MULTILINE)
    return {name: int(calls) for calls, name in rows if name in functions}


class Tracy:
    """A program with Tracy's zones, and a receiver connected to it.

    They get a network of their own with only loopback, since Tracy announces itself by broadcast.
    """

    SCOPE_BYTES = 26  # a zone's begin and end, before compression

    def __init__(self, lab: Lab) -> None:
        home = Path(os.environ["TRACY_DIR"])
        library = [f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lTracyClient"]
        binary = lab.build(HERE / "tracy.cpp", "-isystem", f"{home}/include/tracy", *library)
        alone = [need("unshare"), "--net", "sh", "-c", '"$0" link set lo up && exec "$@"', need("ip")]
        # As root it would also sample the whole machine.
        settings = ["TRACY_ONLY_LOCALHOST=1", "TRACY_ONLY_IPV4=1", "TRACY_NO_SYS_TRACE=1"]
        self.target = lab.start(*alone, "env", *settings, "TRACY_NO_INVARIANT_CHECK=1", binary)
        beside = [need("nsenter"), "--net", "--target", self.target.pid]
        self._receiver = lab.start(*beside, sys.executable, HERE / "tracy_receiver.py")

    def stop(self, scopes: int) -> int:
        """Tracy drops nothing: it queues what it cannot send yet."""
        wanted = scopes * self.SCOPE_BYTES
        wait_until(lambda: int(self._receiver.cue()) >= wanted, "Tracy to send every zone")
        return scopes


class Lttng:
    """A session daemon with a home of its own. As root it would be the whole machine's."""

    def __init__(self, lab: Lab) -> None:
        self.home = lab.dir / "lttng"
        self.home.mkdir()
        os.chown(self.home, 65534, 65534)
        # It leaves files in /dev/shm that a program needs only if it starts before the daemon.
        own_shm = 'mount -t tmpfs none /dev/shm && exec "$@"'
        self.prefix = [need("unshare"), "--mount", "sh", "-c", own_shm, "sh", need("setpriv")]
        self.prefix += ["--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=TERM"]
        self.prefix += ["env", f"LTTNG_HOME={self.home}", f"HOME={self.home}"]
        daemon = lab.spawn(*self.prefix, need("lttng-sessiond"), "--no-kernel", "--quiet")
        lab.cleanup.callback(daemon.wait)
        lab.cleanup.callback(daemon.terminate)
        self._client = [*self.prefix, need("lttng"), "--no-sessiond"]
        wait_until(self._answers, "lttng-sessiond")
        check(*self._client, "create", "bench", "--output", self.home / "trace")
        check(*self._client, "enable-channel", "-u", "--subbuf-size=4M", "--num-subbuf=8", "big")
        check(*self._client, "enable-event", "-u", "-c", "big", "bench:*")
        check(*self._client, "start")

    def _answers(self) -> bool:
        return subprocess.run([*self._client, "list"], capture_output=True).returncode == 0

    def stop(self, scopes: int) -> int:
        """How many of that many scopes it kept."""
        check(*self._client, "stop")
        listing = check(*self._client, "list", "bench")
        discarded = sum(map(int, re.findall(r"Discarded events: +(\d+)", listing)))
        written = sum(path.stat().st_size for path in self.home.glob("trace/**/big_*"))
        assert written >= 4 * (2 * scopes - discarded), "LTTng recorded too little"
        return scopes - (discarded + 1) // 2
