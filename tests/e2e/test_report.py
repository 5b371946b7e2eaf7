"""`report` on recordings with known times."""

import csv
import io
import json
import os
import re

import pytest
import recordings
from harness import ROOT, Report

pytestmark = pytest.mark.rootless
TEXT_FORMATS = ["table", "json", "csv", "html", "chrome", "folded", "events", "calls"]


def output(lab, *args, **options):
    done = lab.run("report", *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(lab, *args):
    return Report(json.loads(output(lab, *args, "--format", "json")))


@pytest.fixture
def path(lab):
    return recordings.everything(lab.dir / "r")


def test_the_sample_of_version_1(lab):
    found = report(lab, ROOT / "tests/samples/version-1.scopetop")
    assert found.counts("request") == {"calls": 72}
    assert found.scope("step")["total_ns"] == 72_000


def test_the_sample_of_version_2(lab):
    found = report(lab, ROOT / "tests/samples/version-2.scopetop")
    assert found.counts("save") == {"calls": 6}
    assert found.scope("hot")["coverage"] == pytest.approx(1 / 3, abs=0.001)
    wait = found.scope("save")["slowest"][0]["stacks"][0]
    assert (wait["wait"], wait["time_ns"], wait["waker"]["thread"]) == ("futex", 38e6, "flusher")
    assert found["deadlocks"] == [[100, 101]]


@pytest.mark.parametrize(
    "filters, counts",
    [
        (["--scope", "in*"], {"inner": {"calls": 2}}),
        (["--scope", "web:*", "--scope", "job"], {"outer": {"calls": 1}, "job": {"calls": 2}}),
        (["--category", "io"], {"load": {"calls": 1}}),
        (["--thread", "12"], {}),
        (["--thread", "work*", "--scope", "outer"], {"outer": {"calls": 1}}),
        (["--from", "2us"], {"inner": {"calls": 1}, "job": {"calls": 2}}),
        (["--from", "2.5 us", "--to", "3.3us"], {"job": {"calls": 1, "open": 1}}),
    ],
)
def test_filters(lab, path, filters, counts):
    assert report(lab, path, *filters).all_counts() == counts


def test_a_filter_changes_no_figure(lab, path):
    assert report(lab, path, "--scope", "outer").scope("outer") == report(lab, path).scope("outer")
    assert report(lab, path, "--scope", "inner").node("inner")["calls"] == 2
    assert report(lab, path, "--from", "1us", "--to", "3us")["duration_ns"] == 2000
    assert "passes the filters" in lab.run("report", path, "--scope", "typo").stderr


def test_hosts_merge(lab, path):
    other = recordings.everything(lab.dir / "other", host="beta", start=5)
    merged = report(lab, path, other)
    assert (merged.scope("outer")["total_ns"], merged["duration_ns"]) == (2004, 20_000)
    rows = report(lab, path, other, "--per-thread").scopes("outer")
    assert sorted((row["tid"], row["calls"]) for row in rows) == [(11, 1), (10_000_011, 1)]


def test_calls(lab, path):
    lines = output(lab, path, "--format", "calls").splitlines()
    column = lines[0].index("SCOPE")
    assert [line[column:] for line in lines[1:5]] == [
        'outer n=-5 sql="select"',
        "  inner",
        "    tick (instant)",
        "    depth value=7 (value)",
    ]
    assert lines[1][:column].split() == ["0.000001001", "11", "1.00", "µs", "602", "ns", "10"]


def test_events(lab, path):
    first, *lines, last = output(lab, path, "--format", "events").splitlines()
    assert first == f"Profiler version: 1.0, dump start, records num: {len(lines)}"
    assert last == "Profiling dump end"
    assert lines[:3] == [
        f"{recordings.EPOCH + 1001} 11 [web] [outer] Start",
        f"{recordings.EPOCH + 1001} 11 [function] [inner] Start",
        f"{recordings.EPOCH + 1100} 11 [web] [tick]",
    ]
    first, *lines, _ = output(lab, recordings.tangled(path), "--format", "events").splitlines()
    assert first.endswith(": 11") and len(lines) == 11


def test_an_end_far_from_its_begin(lab):
    r = recordings.Recording()
    outer, inner = r.scope("outer"), r.scope("inner")
    r.hit(0, recordings.ENTER, outer, 200)
    for i in range(12_000):
        r.call(2 * i, 2 * i + 1, inner)
    r.hit(30_000, recordings.LEAVE, outer, 200)
    lines = output(lab, r.save(lab.dir / "r", 40_000), "--format", "calls").splitlines()
    assert lines[1].split()[2:] == ["30.0", "µs", "30.0", "µs", "outer"]
    assert len(lines) == 12_002 and lines[-1].endswith("    inner")


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_odd_names_stay_text(lab, name):
    out = lab.dir / "out"
    output(lab, recordings.nasty(lab.dir / "r"), "--format", name, "-o", out)
    text = out.read_bytes().decode("utf-8")
    assert "\x1b" not in text and "two\nlines" not in text and "wiped" in text
    if name in ("json", "chrome"):
        assert json.loads(text)
    elif name == "csv":
        assert not [c for row in csv.reader(io.StringIO(text)) for c in row if c.startswith("=")]
    elif name == "html":
        assert "</script><b>" not in text
    elif name == "folded":
        assert ";" not in text and len(text.splitlines()) == len(recordings.NASTY)
    elif name == "events":
        for line in text.splitlines()[1:-1]:
            assert re.fullmatch(r"\d+ \d+ \[\S+\] \[\S+\] (Start|End)", line)


def test_standard_input(lab, path):
    with open(path) as file:
        process = lab.spawn(lab.binary, "report", "-", stdin=file)
    assert process.stdout.read() == output(lab, path)


def test_bad_input_loses_nothing(lab, path):
    before, out = path.read_bytes(), lab.dir / "out"
    out.write_text("kept")
    (lab.dir / "newer").write_bytes(before[:12] + b"\xff" + before[13:])
    (lab.dir / "empty").touch()
    for args, status, words in [
        ([path, "/bin/sh", "-o", out], 1, "not a scopetop recording"),
        (["newer", "-o", out], 1, "use a newer scopetop"),
        (["empty"], 1, "empty"),
        (["absent"], 1, "No such file"),
        ([path, "-o", path], 2, "would overwrite"),
        ([path, "--from", "2s", "--to", "1s"], 2, "later than"),
        ([path, "--format", "calls", "-o", "/dev/full"], 1, "No space"),
        ([], 2, "name a recording"),
    ]:
        done = lab.run("report", *args)
        assert (done.returncode, done.stdout) == (status, "") and words in done.stderr, done
    env = {**os.environ, "TMPDIR": str(lab.dir / "absent")}
    assert "set TMPDIR" in lab.run("report", path, "--format", "calls", "-o", out, env=env).stderr
    assert (path.read_bytes(), out.read_text()) == (before, "kept")
