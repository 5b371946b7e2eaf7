"""Builds fixtures, runs them and traces them. A test gets a Lab from the `lab` fixture:

    target = lab.start(lab.build("work.c", "-O2"))
    tracer = lab.trace("-p", target.pid, "-f", "work")
    target.cue()
    assert tracer.stop().scope("work")["calls"] == 1000

Every file is a private copy, since a probe belongs to a file, and every process ends with the test.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SCOPETOP_BUILD", ROOT / "build"))
SCOPETOP = Path(os.environ.get("SCOPETOP", BUILD / "scopetop"))
FIXTURES = ROOT / "tests/fixtures"
# `make test-patched` runs other tests again with --patch.
PATCH_ALL = bool(os.environ.get("SCOPETOP_TEST_PATCH"))
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


def need(program):
    """The path of a program; skips the test if it is not installed."""
    return shutil.which(program, path=SEARCH_PATH) or pytest.skip(f"{program} is not installed")


def wait_until(condition, what, seconds=30):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def cached(key, make):
    """The file or directory that make(path) writes, made once for each key."""
    path = BUILD / "fixtures" / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(path)
    return path


def check(*command, **options):
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == 0, f"{done.args} gave {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def _counts(row):
    keys = ("calls", "unwound", "open", "unmatched_ends", "untimed")
    return {key: row[key] for key in keys if row[key]}


class Report(dict):
    """scopetop's JSON, with what the run printed in `stdout` and `stderr`."""

    stdout = stderr = ""

    def scopes(self, name):
        return [row for row in self["scopes"] if row["name"] == name]

    def scope(self, name, **fields):
        """The one row with this name and these fields, such as group="GET"."""
        rows = [row for row in self.scopes(name) if fields.items() <= row.items()]
        known = [(row["name"], row["group"], row["calls"]) for row in self["scopes"][:40]]
        assert len(rows) == 1, f"{len(rows)} rows are {name} {fields}: {known}\n{self.stderr}"
        return rows[0]

    def counts(self, name, **fields):
        """The row's non-zero counts, so that `== {"calls": 5}` also rules out the others."""
        return _counts(self.scope(name, **fields))

    def all_counts(self):
        """counts() of each row that has any, by its group if it has one, or else its name."""
        rows = {}
        for row in self["scopes"]:
            if counts := _counts(row):
                label = row["name"] if row["group"] is None else row["group"]
                assert label not in rows, f"two rows are {label}"
                rows[label] = counts
        return rows

    def calls(self):
        """Each row's calls, as all_counts() labels it. Every scope must have paired up."""
        rows = self.all_counts()
        unpaired = {label: counts for label, counts in rows.items() if set(counts) != {"calls"}}
        assert not unpaired and self["lost_events"] == 0, self.stderr
        return {label: counts["calls"] for label, counts in rows.items()}

    def codes(self):
        """The codes of its warnings, but for those that depend on the machine's speed or load."""
        ignored = {"cpu-stolen", "overhead-high", "loads-unseen"}
        if PATCH_ALL:
            ignored |= {"not-patched", "patches-left-over"}
        return {entry["code"] for entry in self["diagnostics"]} - ignored

    def skipped(self):
        """The code of each skipped scope, by its name."""
        return {row["name"]: row["code"] for row in self["skipped"]}

    def node(self, *names):
        """The call tree's node at the end of this path."""
        children = self["tree"]
        for name in names:
            found = [node for node in children if node["name"] == name]
            assert len(found) == 1, f"{name} of {names} among {[n['name'] for n in children]}"
            children = found[0]["children"]
        return found[0]


class Target(subprocess.Popen):
    """A process that keeps step through tests/fixtures/cue.h."""

    def send(self, line=""):
        self.stdin.write(f"{line}\n")
        self.stdin.flush()

    def until_ready(self):
        """What it prints up to its next "ready", or its end."""
        lines = []
        while (line := self.stdout.readline()) not in ("ready\n", ""):
            lines.append(line)
        return "".join(lines).strip()

    def cue(self, line=""):
        """Lets it do one step, and returns what that printed."""
        self.send(line)
        return self.until_ready()

    def finish(self, status=0):
        """Closes its input, checks how it ends, and returns the rest of its output."""
        self.stdin.close()
        rest = self.stdout.read()
        assert self.wait() == status, rest
        return rest.strip()


class Tracer(Target):
    """A running scopetop. With `-- COMMAND`, cue() reaches the command."""

    log = json_path = None

    def messages(self):
        """Its standard error so far."""
        return self.log.read_text(errors="replace")

    def wait_for(self, text):
        wait_until(lambda: self.poll() is not None or text in self.messages(), f"'{text}'")
        assert text in self.messages(), f"scopetop gave {self.returncode}:\n{self.messages()}"

    def result(self, status=0):
        """Waits for it to end by itself. The Report is empty unless Lab.trace() started it."""
        self.stdin.close()
        stdout = self.stdout.read()
        assert self.wait() == status, f"scopetop gave {self.returncode}:\n{self.messages()}"
        report = Report(json.loads(self.json_path.read_text()) if self.json_path else {})
        report.stdout, report.stderr = stdout, self.messages()
        return report

    def stop(self, how=signal.SIGINT, status=0):
        self.send_signal(how)
        return self.result(status)


class Lab:
    """One test's directory and processes."""

    def __init__(self, directory):
        self.dir = Path(directory)
        self.cleanup = contextlib.ExitStack()
        self.binary = SCOPETOP
        self.always = ("--patch",) if PATCH_ALL else ()  # options of each tracer
        self._serial = 0

    def _fresh(self, name):
        self._serial += 1
        return self.dir / f"{name}{self._serial}"

    def copy(self, path, name=None):
        copy = self.dir / (name or Path(path).name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(path, copy))

    def build(self, sources, *flags, cc=None, name=None):
        """Compiles a source, or a list of them, from tests/fixtures/ or an absolute path.

        `cc` is gcc, g++ or rustc by the suffix. A Path among the flags is an input, such as a
        library: give that one a soname, and the program finds it in its own directory.
        """
        sources = [FIXTURES / s for s in (sources if isinstance(sources, list) else [sources])]
        cc = cc or {".cc": "g++", ".cpp": "g++", ".rs": "rustc"}.get(sources[0].suffix, "gcc")
        usual = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread"]
        usual += [f"-I{ROOT}/usdt", f"-I{FIXTURES}"]
        if any(isinstance(flag, Path) for flag in flags):
            usual.append("-Wl,-rpath,$ORIGIN")
        command = [need(cc), *([] if cc == "rustc" else usual), *sources, *flags]
        headers = sorted([*ROOT.glob("usdt/*.h"), *FIXTURES.rglob("*.h")])
        key = [(p.name, p.read_bytes()) if isinstance(p, Path) else p for p in command + headers]
        built = cached(key, lambda path: check(*command, "-o", path))
        return self.copy(built, name or sources[0].stem)

    def build_go(self, source, *flags):
        source = FIXTURES / source
        places = {"GOCACHE": str(BUILD / "go-cache"), "GOPATH": str(BUILD / "go")}
        options = {"env": {**os.environ, **places, "CGO_ENABLED": "0"}, "cwd": self.dir}
        built = cached(
            (source.read_bytes(), flags),
            lambda path: check(need("go"), "build", *flags, "-o", path, source, **options),
        )
        return self.copy(built, source.stem)

    def spawn(self, *command, kind=Target, **options):
        """Starts a process with pipes for input and output, in a process group of its own."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.dir, **options}
        process = kind(
            list(map(str, command)), text=True, errors="replace", start_new_session=True, **options
        )
        self.cleanup.callback(_end, process)
        return process

    def start(self, *command, nice=0, **options):
        """Starts a fixture and waits for its first "ready"."""
        target = self.spawn(*(("nice", "-n", nice) if nice else ()), *command, **options)
        assert (line := target.stdout.readline()) == "ready\n", f"{command} printed {line!r}"
        if nice:
            # Where the scheduler groups by session, only the group's niceness counts outside it.
            with contextlib.suppress(FileNotFoundError):
                Path(f"/proc/{target.pid}/autogroup").write_text(str(nice))
        return target

    def scopetop(self, *args, without="", prefix=(), wait=True, **options):
        """Starts any scopetop command and waits until it traces.

        `without` forces fallbacks (SCOPETOP_WITHOUT); `prefix` is a wrapper such as setpriv.
        """
        log = self._fresh("stderr")
        if args[0] in ("stat", "record", "serve"):
            args = (args[0], *self.always, *args[1:])
        options["env"] = _environment(without, options.get("env"))
        with open(log, "w") as stderr:
            tracer = self.spawn(*prefix, self.binary, *args, kind=Tracer, stderr=stderr, **options)
        tracer.log = log
        if wait:
            tracer.wait_for("scopetop: tracing")
        return tracer

    def trace(self, *args, **options):
        """Starts `scopetop stat`; stop() or result() gives its Report."""
        path = self._fresh("json")
        tracer = self.scopetop("stat", "--format", "json", "-o", path, *args, **options)
        tracer.json_path = path
        return tracer

    def stat(self, *args, cues=(), status=0, **options):
        """Traces `-- COMMAND` to its end, with these lines as its input."""
        tracer = self.trace(*args, **options)
        for line in cues:
            tracer.send(line)
        return tracer.result(status)

    def strace(self, calls):
        """A `prefix` that logs these system calls of scopetop's, and the log's path."""
        log = self._fresh("strace")
        return (need("strace"), "-Dfv", "--seccomp-bpf", "-e", calls, "-o", log), log

    def run(self, *args, without="", prefix=(), input="", **options):
        """Runs any scopetop command to its end, and returns the CompletedProcess."""
        options["env"] = _environment(without, options.get("env"))
        process = self.spawn(*prefix, self.binary, *args, stderr=subprocess.PIPE, **options)
        output = process.communicate(input)
        return subprocess.CompletedProcess(process.args, process.returncode, *output)


@contextlib.contextmanager
def new_lab():
    # Not pytest's tmp_path: a socket's path must be short, and other users must be able to enter.
    with tempfile.TemporaryDirectory(prefix="scopetop-") as directory:
        os.chmod(directory, 0o755)
        lab = Lab(directory)
        with lab.cleanup:
            yield lab


def _environment(without, base):
    environment = dict(base or os.environ)
    if without:
        environment["SCOPETOP_WITHOUT"] = without
    return environment


def _end(process):
    # Once it has been reaped, its id may be another's.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
