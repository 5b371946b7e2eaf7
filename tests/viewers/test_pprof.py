"""`go tool pprof` reads the pprof export, and finds the report's own figures in it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, check, need
from serving import Server


def top(path, sample_type, *options):
    """Each name's flat and cumulative value."""
    pprof = (need("go"), "tool", "pprof", "-top", "-nodefraction=0")
    lines = check(*pprof, f"-sample_index={sample_type}", *options, path).splitlines()
    start = next(i for i, line in enumerate(lines) if line.split()[:2] == ["flat", "flat%"])
    rows = [line.split(None, 5) for line in lines[start + 1 :]]
    return {row[5]: (int(row[0].rstrip("mns")), int(row[3].rstrip("mns"))) for row in rows}


def test_figures_agree(lab):
    recording, path = lab.dir / "recording", lab.dir / "profile.pb.gz"
    done = lab.run("record", "-e", "context-switches", "-o", recording, "--", lab.build("shop.c"))
    assert done.returncode == 0, done.stderr
    assert lab.run("report", recording, "--format", "pprof", "-o", path).returncode == 0
    scopes = json.loads(lab.run("report", recording, "--format", "json").stdout)["scopes"]
    scopes = [scope for scope in scopes if scope["calls"]]
    assert len(scopes) == 5

    wall, cpu = top(path, "wall", "-unit=ns"), top(path, "cpu", "-unit=ns")
    calls, switches = top(path, "calls"), top(path, "context-switches")
    for scope in scopes:
        name = scope["name"]
        assert wall[name] == (scope["self_ns"], scope["total_ns"])
        assert cpu[name][1] == scope["cpu_ns"]
        assert calls[name][0] == scope["calls"]
        assert switches[name][1] == scope["counters"]["context-switches"] > 0


@pytest.mark.rootless
def test_stacks(lab):
    sample, path = ROOT / "tests/samples/version-2.scopetop", lab.dir / "profile.pb.gz"
    assert lab.run("report", sample, "--format", "pprof", "-o", path).returncode == 0
    assert top(path, "wall", "-unit=ms")["save"] == (0, 88)
    assert top(path, "cpu", "-unit=ms", "-lines")["encode codec.h:30"] == (12, 12)
    assert top(path, "blocked", "-unit=ms", "-tagfocus=waker=write_batch")["lock"] == (0, 76)
    assert "take_job" not in top(path, "wall", "-unit=ms")


def test_it_collects_from_serve(lab, monkeypatch):
    """The request is longer than the server lets a connection be idle."""
    monkeypatch.setenv("PPROF_TMPDIR", str(lab.dir))
    target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    server = Server(lab, "-p", target.pid, "--stacks")
    url = server.url.replace("/metrics", "/debug/pprof/profile?seconds=11")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(top, url, "cpu", "-unit=ns")
        while not answer.done():
            target.cue("shares 50")
            target.cue("sleep 150")
    found = answer.result()
    assert found["heavy"][1] / found["shares"][1] == pytest.approx(0.7, abs=0.1)
