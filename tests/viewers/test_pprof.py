"""`go tool pprof` reads the pprof export, and finds the report's own figures in it."""

import json

from harness import check, need


def top(path, sample_type, *options):
    """Each name's flat and cumulative value."""
    pprof = (need("go"), "tool", "pprof", "-top", "-nodefraction=0")
    lines = check(*pprof, f"-sample_index={sample_type}", *options, path).splitlines()
    start = next(i for i, line in enumerate(lines) if line.split()[:2] == ["flat", "flat%"])
    rows = [line.split(None, 5) for line in lines[start + 1 :]]
    return {row[5]: (int(row[0].rstrip("ns")), int(row[3].rstrip("ns"))) for row in rows}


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
