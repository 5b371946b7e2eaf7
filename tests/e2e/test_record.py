"""`record` on a real process."""

import json
import signal
import time

import pytest
from harness import Report, need, wait_until


def report(lab, path):
    done = lab.run("report", path, "--format", "json")
    assert done.returncode == 0, done.stderr
    return Report(json.loads(done.stdout))


@pytest.fixture
def target(lab):
    return lab.start(lab.build("requests.c"))


def record(lab, target, *options, **more):
    return lab.scopetop("record", "-p", target.pid, "-o", "r", *options, **more)


def test_report_agrees_with_stat(lab, target, markers):
    recorder, tracer = record(lab, target, *markers), lab.trace("-p", target.pid, *markers)
    target.cue("1000 0")
    recorder.stop()
    live, replayed = tracer.stop(), report(lab, "r")
    assert replayed.calls() == live.calls() == {"request": 1000, "step": 3000}
    assert replayed.keys() == live.keys()
    assert replayed.scope("request")["slowest"][0]["args"].keys() == {"number"}


def test_a_killed_recorder_leaves_its_events(lab, target):
    recorder = record(lab, target)
    target.cue("500 0")
    wait_until(lambda: report(lab, "r").all_counts().get("request") == {"calls": 500}, "a flush")
    recorder.stop(signal.SIGKILL, -signal.SIGKILL)
    found = report(lab, "r")
    assert found.calls() == {"request": 500, "step": 1500}
    assert found.codes() == {"recording-cut-short"}


def test_slower_than(lab, target, markers):
    recorder = record(lab, target, "--slower-than", "400ms", *markers)
    for cue in "300 0", "1 450", "300 0":
        target.cue(cue)
    assert "kept 1 of 601" in recorder.stop().stderr
    assert report(lab, "r").calls() == {"request": 1, "step": 3}


def test_last(lab, target):
    recorder = record(lab, target, "--last", "1s")
    target.cue("1000 0")
    target.send("1 100000")
    time.sleep(1.5)  # the window is of time

    def only_the_hang():
        written = recorder.messages().count("also kept")
        recorder.send_signal(signal.SIGUSR1)
        recorder.wait_for(f"r.{written + 1}\n")
        return report(lab, f"r.{written + 1}").all_counts() == {"request": {"open": 1}}

    wait_until(only_the_hang, "the window to move on")
    recorder.stop()
    assert report(lab, "r").all_counts() == {"request": {"open": 1}}
    assert not list(lab.dir.glob("r.partial*"))


@pytest.mark.parametrize("options", [[], ["--last", "1s"]])
def test_a_failed_start_keeps_the_old_file(lab, target, options):
    (lab.dir / "old").write_text("precious")
    for name in "old", "new":
        done = lab.run("record", "-p", target.pid, "-f", "absent", "-o", name, *options)
        assert done.returncode == 1
    assert (lab.dir / "old").read_text() == "precious" and not list(lab.dir.glob("new*"))


def test_no_room_leaves_a_readable_file(lab, target):
    recorder = record(lab, target, prefix=[need("prlimit"), "--fsize=20000"])
    target.cue("10 0")
    wait_until(lambda: report(lab, "r").all_counts().get("request") == {"calls": 10}, "a flush")
    target.cue("10000 0")
    assert "free some space" in recorder.result(1).stderr
    assert report(lab, "r").scope("request")["calls"] >= 10
    target.finish()
