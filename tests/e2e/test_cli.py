"""The command line: help, bad input, formats, signals and exit status."""

import csv
import io
import json
import os
import re
import signal
from pathlib import Path

import procfs
import pytest
from harness import BUILD, ROOT, SCOPETOP, check, need

COMMANDS = ["top", "stat", "record", "report", "diff", "serve", "list", "doctor", "unpatch"]
ODD_NAMES = {"=1+1", 'q"b\\s,;', r"\x1b[2J\x0a\xff\xc3", "</script>"}
rootless = pytest.mark.rootless


def the_error(done, status):
    """Its one error, which is all that it printed but for a pointer to the help."""
    lines = [line for line in done.stderr.splitlines() if not line.startswith("See 'scopetop")]
    assert (done.returncode, len(lines)) == (status, 1) and not done.stdout, done.stderr
    assert lines[0].startswith("scopetop: error: ")
    return lines[0]


@rootless
def test_version_and_help(lab):
    assert re.fullmatch(r"scopetop \d+\.\d+\.\d+\n", check(SCOPETOP, "--version"))
    assert re.findall(r"^  ([a-z]+)  ", check(SCOPETOP, "--help"), re.M) == COMMANDS


@rootless
@pytest.mark.parametrize("command", COMMANDS)
def test_help_manual_page_and_completion_agree(command):
    text = check(SCOPETOP, command, "--help")
    assert text == check(SCOPETOP, "help", command) and "Examples:" in text
    options = re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", text, re.M)
    page = (BUILD / f"share/scopetop-{command}.1").read_text().replace("\\&", "").replace("\\", "")
    assert options and all(option in page for option in options)
    assert complete("scopetop", command, "--") == ["--help", *options]


def complete(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _scopetop; echo "${COMPREPLY[@]}"'
    return check("bash", "-c", script, BUILD / "share/completion.bash", *words).split()


@rootless
def test_completion_of_commands_and_values():
    assert complete("scopetop", "re") == ["record", "report"]
    assert complete("scopetop", "stat", "--format", "") == ["table", "json", "csv"]
    assert complete("scopetop", "--markers", "=", "t") == ["trap"]
    assert str(os.getpid()) in complete("scopetop", "-p", "")
    assert "bash" in complete("scopetop", "stat", "--", "bas")


@rootless
def test_the_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == (BUILD / "share/commands.md").read_text(), "run `make docs`"


@rootless
@pytest.mark.parametrize(
    "line, wanted",
    [
        ("", "-p PID"),
        ("stta", "did you mean 'stat'?"),
        ("1234", "write -p 1234"),
        ("help lsit", "did you mean 'list'?"),
        ("stat", "no target"),
        ("stat ./app", "put -- before"),
        ("stat --", "no command follows"),
        ("stat --cgroup x -- true", "more than one"),
        ("stat -f a b -- true", "unexpected 'b'"),
        ("stat -p", "-p needs a value"),
        ("stat -p -f main", "not running"),
        ("stat -p 12 --wait", "needs a name"),
        ("stat --unit a --container b", "more than one"),
        ("stat -p 99999999999999999999", "not a process id"),
        ("stat --tre", "did you mean '--tree'?"),
        ("stat -tree", "did you mean '--tree'?"),
        ("stat --hist", "did you mean '--histogram'?"),
        ("stat --tree=1", "takes no value"),
        ("stat -d soon", "not a duration"),
        ("stat -d 0", "more than 0"),
        ("stat --buffer 1XB", "not a size"),
        ("stat -p 1 --readers 3", "1, 2, 4 or 8"),
        ("stat --buffer 1024GB -- true", "MB on this machine"),
        ("stat --max-overhead 0.05", "0.05% or 5%"),
        ("stat --format xml", "table, json or csv"),
        ("stat --per-thread --per-process", "choose one"),
        ("stat --sort speed -- true", "p99"),
        ("stat --by arg0", "error: --by applies"),
        ("stat --span nonsense", "error: --span 'nonsense'"),
        ("stat -f libc:", "error: -f 'libc:' lacks"),
        ("stat --function libc:", "error: -f 'libc:' lacks"),
        ("stat --duration soon", "error: --duration: "),
        ("stat --\033[2J", r"\x1b[2J"),
        ("serve --listen 127.0.0.1:99999", "HOST:PORT"),
    ],
)
def test_usage_errors(lab, line, wanted):
    assert wanted in the_error(lab.run(*line.split()), 2)


def test_failures_name_the_cause_and_leave_nothing(lab):
    binary = lab.build("served.c")
    target, gone = lab.start(binary), lab.start(binary)
    gone.finish()
    text, damaged, kept = lab.dir / "text", lab.dir / "damaged", lab.dir / "kept"
    text.write_text("no program\n" * 20)
    damaged.write_bytes(binary.read_bytes()[:200])
    kept.write_text("earlier")
    bare = (need("setpriv"), "--bounding-set=-all", "--inh-caps=-all")
    ours = ("-p", target.pid)
    for args, options, wanted in [
        (("-p", gone.pid), {}, str(gone.pid)),
        (ours, {"prefix": bare}, "CAP_BPF"),
        (ours, {"without": "btf"}, "BTF"),
        ((*ours, "-f", f"{text}:main"), {}, "ELF"),
        ((*ours, "-f", f"{damaged}:main"), {}, "damaged"),
        ((*ours, "-f", "inner", "-f", "innre"), {}, "'inner'"),
        ((*ours, "-e", "cylces"), {}, "cylces"),
        (("--cgroup", lab.dir), {}, "cgroup"),
        (("--", "./absent"), {}, "absent"),
    ]:
        for path in (kept, lab.dir / "new"):
            assert wanted in the_error(lab.run("stat", "-o", path, *args, **options), 1)
        assert kept.read_text() == "earlier" and not (lab.dir / "new").exists()
        assert not procfs.patched(target.pid, binary)


def test_output_that_cannot_be_written(lab):
    error = the_error(lab.run("stat", "-o", "no/file", "--", "touch", "ran"), 1)
    assert "no/file" in error and not (lab.dir / "ran").exists()
    binary = lab.build("served.c")
    full = lab.run("stat", "-o", "/dev/full", "--", binary, input="work 1\n")
    assert full.returncode == 1 and "No space left" in full.stderr

    tracer = lab.scopetop("stat", "-p", lab.start(binary).pid)
    tracer.stdout.close()
    tracer.send_signal(signal.SIGINT)
    assert tracer.wait() == 1 and "Broken pipe" in tracer.messages()


def summary(lab, *args, steps="work 3\nodd 2\n"):
    (lab.dir / "out").write_text("longer than any summary\n" * 2000)
    done = lab.run("stat", "-o", "out", *args, "--", lab.build("served.c"), input=steps)
    assert done.returncode == 0, done.stderr
    return (lab.dir / "out").read_text()


def test_json_is_as_documented(lab):
    report = json.loads(summary(lab, "--format", "JSON", "--histogram", "--per-thread"))
    assert {row["name"] for row in report["scopes"] if row["category"] == "odd" and row["calls"] == 2} == ODD_NAMES
    (outer,) = [row for row in report["scopes"] if row["name"] == "outer" and row["calls"]]
    assert sum(part["calls"] for part in outer["histogram"]) == outer["calls"] == 3
    assert sorted(call["args"]["turn"] for call in outer["slowest"]) == [0, 1, 2]
    manual = (ROOT / "docs/json.md").read_text()
    fields = [*report, *outer, *outer["slowest"][0], *report["tree"][0], *report["values"][0]]
    assert [field for field in fields if f"`{field}`" not in manual] == []


def test_an_empty_report_says_why_in_json(lab):
    def codes(*args):
        done = lab.run("report", *args, "--format", "json")
        found = json.loads(done.stdout)["diagnostics"]
        assert all(done.stderr.count(entry["text"]) == 1 for entry in found)
        return {entry["code"] for entry in found}

    for name, steps in [("idle", ""), ("busy", "work 1\n")]:
        done = lab.run("record", "-o", name, "-m", "outer", "--", lab.build("served.c"), input=steps)
        assert done.returncode == 0, done.stderr
    both = {"recording-empty", "all-filtered-out"}
    assert codes("busy") & both == set()
    assert codes("idle") & both == {"recording-empty"}
    assert codes("busy", "--scope", "typo") & both == {"all-filtered-out"}


def test_counters_that_doctor_could_not_try_are_in_its_json(lab):
    def codes(**options):
        events = "page-faults,minor-faults,major-faults,cpu-migrations,alignment-faults,emulation-faults"
        done = lab.run("doctor", "--format", "json", "-e", events, **options)
        return [entry["code"] for entry in json.loads(done.stdout)["diagnostics"]]

    assert codes() == []
    assert codes(prefix=(need("prlimit"), "--nofile=7")) == ["counters-untried"]


def test_csv(lab):
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(summary(lab, "--format=csv", "-e", "page-faults")))}
    assert ODD_NAMES - {"=1+1"} | {"'=1+1"} <= rows.keys()
    assert (rows["outer"]["calls"], rows["outer"]["kind"]) == ("3", "marker")
    assert rows["outer"]["page-faults"].isdigit() and rows["request"]["p99_ns"] == ""


def test_table(lab):
    table = summary(lab, "--tree", "--histogram", steps="work 1200\nodd 1\nslow 2\n")
    assert re.search(r"^app:request +2 +80\.0 ms", table, re.M)
    assert re.search(r"^app:outer +1,200 .*\n└─ app:step +1,200 ", table, re.M)
    assert re.search(r"up to 50\.0 ms +2 +100\.0%", table)
    assert "\033" not in table and all(name in table for name in ODD_NAMES)


def test_several_pids_and_a_duration_in_two_words(lab):
    targets = [lab.start(lab.build("served.c", name=name)) for name in ("one", "two")]
    args = ("-p", targets[0].pid, targets[1].pid, "-d", "1", "h", "--per-process")
    tracer = lab.trace(*args, prefix=("env", "--default-signal=HUP"))  # even under nohup
    targets[0].cue("work 1")
    targets[1].cue("threads 2")
    tracer.send_signal(signal.SIGUSR1)
    report = tracer.stop(signal.SIGHUP)
    assert [report.scope("outer", pid=target.pid)["calls"] for target in targets] == [1, 8]


def test_a_run_without_events_says_why(lab):
    report = lab.trace("-p", lab.start(lab.build("served.c")).pid, "-d", "50ms").result()
    assert "no events were seen: it was idle" in report.stderr
    assert report["duration_ns"] >= 50_000_000


@pytest.mark.parametrize("ending, status", [("exit 7", 7), ("kill -KILL $$", 137)])
def test_the_commands_status(lab, ending, status):
    done = lab.run("stat", "--no-stacks", "--", lab.copy("/bin/sh"), "-c", ending)
    assert done.returncode == status and "has no markers" in done.stderr


def test_the_command_outlives_the_duration(lab):
    tracer = lab.trace("-d", "10ms", "--", lab.copy("/bin/sh"), "-c", "read line; exit 5")
    tracer.wait_for("waiting for it to end")
    assert json.loads(tracer.json_path.read_text())["schema"] == 1
    tracer.result(5)


def test_a_signal_leaves_the_command_running(lab):
    binary = lab.build("served.c")
    tracer = lab.trace("--", binary)
    tracer.until_ready()
    tracer.cue("work 4")
    pid = procfs.only_child(tracer.pid)
    tracer.terminate()
    assert tracer.wait() == 0 and "left running" in tracer.messages()
    assert not procfs.patched(pid, binary)
    tracer.cue("work 1")
    assert procfs.state(pid) in "RS"
    assert tracer.result().scope("outer")["calls"] == 4


def test_ctrl_c_reaches_the_command(lab):
    tracer = lab.trace("--", lab.build("served.c"), prefix=("env", "--default-signal=INT"))
    tracer.until_ready()
    tracer.cue("work 4")
    os.killpg(tracer.pid, signal.SIGINT)
    assert tracer.result(130).scope("outer")["calls"] == 4


@pytest.mark.parametrize("command", [("stat",), ("serve", "--listen", "0"), ("record", "-o", "run")])
def test_the_command_inherits_nothing_of_ours(lab, command):
    def inherited(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return re.findall(r"Sig(?:Blk|Ign):.*", status), sorted(os.listdir(f"/proc/{pid}/fd"))

    binary, nohup = lab.build("served.c"), ("env", "--ignore-signal=HUP,CHLD")
    alone = lab.start(*nohup, binary)
    wanted = inherited(alone.pid)
    alone.finish()
    tracer = lab.scopetop(*command, "--", binary, prefix=nohup)
    tracer.until_ready()
    assert inherited(procfs.only_child(tracer.pid)) == wanted
    tracer.send_signal(signal.SIGHUP)
    tracer.cue("work 1")
    assert "still runs" not in tracer.result().stderr
