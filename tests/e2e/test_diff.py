"""diff and folded stacks, on real recordings. The fixture reports durations that it is told to."""

import json

from harness import ROOT


def record(lab, name, *arguments):
    path = lab.dir / name
    program = lab.build("shop.c", name=f"{name}-shop")
    done = lab.run("record", "-o", path, "--", program, *arguments)
    assert done.returncode == 0, done.stderr
    return path


def test_changes_and_rules(lab):
    before = record(lab, "before", "query", 1000, "commit", 2000)
    after = record(lab, "after", "query", 1500, "retry", 10)

    done = lab.run("diff", before, after, "--format", "json")
    scopes = {scope["name"]: scope for scope in json.loads(done.stdout)["scopes"]}
    assert done.returncode == 0
    statuses = {name: scope["status"] for name, scope in scopes.items()}
    assert statuses == {"query": "changed", "commit": "vanished", "retry": "new"}
    assert scopes["query"]["mean_ns"] == {
        "before": 999_500,
        "after": 1_499_250,
        "change": 0.5,
        "verdict": "real",
    }
    assert scopes["query"]["cpu_ns"]["verdict"] == "unknown"

    done = lab.run("diff", before, after, "--fail", "p99>10%", "--fail", "vanished")
    assert done.returncode == 1
    assert "+50.0%  real" in done.stdout
    assert "failed 'p99>10%': query p99" in done.stderr and "commit has vanished" in done.stderr
    assert lab.run("diff", before, after, "--fail", "p99>60%").returncode == 0
    assert lab.run("diff", after, before, "--fail", "p99>10%").returncode == 0
    assert lab.run("diff", before, before, "--fail", "p99>0%", "--fail", "new").returncode == 0


def test_every_warning_has_its_code(lab):
    plain, stacked = (ROOT / f"tests/samples/version-{n}.scopetop" for n in (1, 2))
    padded = lab.dir / "padded"
    padded.write_bytes(plain.read_bytes() + b"more")

    def codes(*paths):
        done = lab.run("diff", *paths, "--format", "json")
        found = json.loads(done.stdout)
        texts = [entry["text"] for entry in found["diagnostics"]]
        assert texts == found["warnings"]
        assert done.stderr.splitlines() == [f"scopetop: warning: {text}" for text in texts]
        return {entry["code"] for entry in found["diagnostics"]}

    assert codes(plain, padded) - codes(plain, plain) == {"recording-trailing-bytes"}
    assert "stacks-not-compared" in codes(plain, stacked) - codes(stacked, stacked)


def test_bad_input(lab):
    good = record(lab, "good", "query", 1000)
    kept = good.read_bytes()
    result = lab.dir / "result"
    result.write_text("earlier")
    for arguments, status, words in [
        ([good], 2, "two recordings"),
        ([good, good, "--fail", "p99"], 2, "in quotes"),
        ([good, good, "--fail", "p98>5%", "-o", result], 2, "p99, p999"),
        ([good, good, "--fail", "cpu>5%"], 1, "cannot be checked"),
        ([good, good, "--fail", "p99>5% in qeury"], 1, "matches 'qeury'"),
        ([good, lab.dir / "absent", "-o", result], 1, "absent"),
        ([good, good, "-o", good], 2, "overwrite"),
    ]:
        done = lab.run("diff", *arguments)
        assert done.returncode == status and words in done.stderr, (arguments, done.stderr)
    assert good.read_bytes() == kept and result.read_text() == "earlier"


def test_folded_adds_up_to_the_root(lab):
    path = record(lab, "tree")
    lines = lab.run("report", path, "--format", "folded").stdout.splitlines()
    stacks = {stack: int(ns) for stack, ns in (line.rsplit(" ", 1) for line in lines)}
    (root,) = json.loads(lab.run("report", path, "--format", "json").stdout)["tree"]
    assert len(stacks) == 5 and "request;query;fetch" in stacks
    assert sum(stacks.values()) == root["total_ns"]
