"""Perfetto's trace processor reads both timeline formats, with the right counts and nesting."""

import json
import os
from pathlib import Path

import pytest
import recordings
from harness import ROOT, check, need

COMPLAINTS = "select name from stats where value > 0 and severity != 'info'"
SLICES = """select s.name || ' ' || s.dur || ' ' || ifnull(p.name, '-') from slice s
            left join slice p on p.id = s.parent_id order by s.ts, s.depth"""


@pytest.fixture(params=["perfetto", "chrome"])
def ask(request, lab):
    """The rows of each query, after checking that the reader had no complaint."""

    def ask(files, *queries):
        trace = lab.dir / "trace"
        done = lab.run("report", *files, "--format", request.param, "-o", trace)
        assert done.returncode == 0, done.stderr
        parted = [q for query in (COMPLAINTS, *queries) for q in (query, "select '=='")]
        script = Path(__file__).with_name("perfetto_query.js")
        output = check(need("node"), script, os.environ["PERFETTO_DIR"], trace, *parted)
        complaints, *answers = [part.splitlines() for part in output.split("==\n")[:-1]]
        assert complaints == []
        return answers

    ask.format = request.param
    return ask


@pytest.mark.rootless
def test_shows_everything(lab, ask):
    slices, args, counters, threads = ask(
        [recordings.everything(lab.dir / "r")],
        SLICES,
        """select substr(key, instr(key, '.') + 1) || '=' || display_value
           from slice join args using (arg_set_id) where name = 'outer' order by 1""",
        """select t.name || ' ' || cast(max(value) as int) from counter c
           join counter_track t on t.id = track_id where t.name not like 'thread_time%'
           group by t.name order by 1""",
        """select thread.name || ' ' || tid || ' ' || thread_dur from slice s
           join thread_track t on t.id = track_id join thread using (utid) where s.name = 'outer'""",
    )
    assert slices == [
        "outer 1002 -",
        "inner 1002 outer",
        "tick 0 inner",
        "blocked 300 -",
        "load 2000 -",
        "waiting for a CPU 100 -",
        "inner 0 -",
        "job 200 -",
        "job 300 -",
    ]
    assert args == ["faults=10", "n=-5", "sql=select"]
    assert counters == (["depth 7", "faults 10"] if ask.format == "perfetto" else ["depth value 7"])
    assert threads == ["worker 11 602"]


@pytest.mark.rootless
def test_calls_that_do_not_nest(lab, ask):
    slices, outcomes = ask(
        [recordings.tangled(lab.dir / "r")],
        SLICES,
        """select name || ' ' || string_value from slice join args using (arg_set_id)
           where key like '%.outcome' order by ts""",
    )
    assert slices == [
        "a 200 -",
        "b 200 -",
        "fiber 200 -",
        "other 200 -",
        "catcher 500 -",
        "thrower 0 catcher",
        "gap 0 -",
        "events lost 0 -",
        "hang 6000 -",
    ]
    assert outcomes == ["thrower unwound", "gap untimed", "hang open"]


@pytest.mark.rootless
def test_odd_names(lab, ask):
    (names,) = ask([recordings.nasty(lab.dir / "r")], "select name from slice order by ts")
    assert names[:4] == ['say "hi"\\', r"\x1b[2Jwiped", r"bad\xff", r"cut\xe2\x82"]
    assert len(names) == len(recordings.NASTY)


@pytest.mark.rootless
def test_hosts_line_up_by_their_wall_clocks(lab, ask):
    later = {"host": "beta", "start": 5, "epoch": recordings.EPOCH + 500}
    files = [recordings.everything(lab.dir / "b", **later), recordings.everything(lab.dir / "a")]
    assert ask(
        files,
        """select thread.name || ' ' || (ts - (select min(ts) from slice)) from slice s
           join thread_track t on t.id = track_id join thread using (utid)
           where s.name = 'outer' order by ts""",
    ) == [["alpha/worker 0", "beta/worker 500"]]


def test_a_real_program(lab, ask):
    path = lab.dir / "r"
    assert lab.run("record", "-o", path, "--", lab.build("shop.c")).returncode == 0
    report = json.loads(lab.run("report", path, "--format", "json").stdout)

    def paths(nodes, depth=0):
        for node in nodes:
            yield f"{node['name']} {depth} {node['calls']} {node['total_ns']}"
            yield from paths(node["children"], depth + 1)

    (rows,) = ask(
        [path],
        """select name || ' ' || depth || ' ' || count(*) || ' ' || sum(dur) from slice
           where category != 'thread state' and dur > 0 group by name, depth""",
    )
    assert rows and sorted(rows) == sorted(paths(report["tree"]))


@pytest.mark.rootless
def test_stacks(ask):
    waits, samples = ask(
        [ROOT / "tests/samples/version-2.scopetop"],
        """select name || ' ' || dur || ' ' || display_value from slice join args using (arg_set_id)
           where key like '%.stack' order by ts""",
        """select t.name || ' ' || caller.name || ' ' || f.name || ' ' || count(*)
           from perf_sample s
           join thread t using (utid) join stack_profile_callsite c on c.id = s.callsite_id
           join stack_profile_frame f on f.id = c.frame_id
           join stack_profile_callsite above on above.id = c.parent_id
           join stack_profile_frame caller on caller.id = above.frame_id
           group by c.id order by 1""",
    )
    assert waits == ["epoll_wait 600000000 take_job"] + ["futex 38000000 main > save > lock"] * 2
    if ask.format == "perfetto":
        assert samples == ["saver main [probes] 6", "saver save encode 6"]
