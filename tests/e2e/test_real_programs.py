"""Debian's own builds of Redis, PostgreSQL, nginx, CPython and OpenJDK."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import FIXTURES, cached, check, need
from procfs import patched

QUERY_STAGES = ("query", "query__parse", "query__plan", "query__execute")


def test_redis_commands(lab, redis):
    selectors = ("-f", "[gs]etCommand", "-f", "processCommand")
    tracer = lab.trace("-p", redis.pid, *selectors, "--buffer", "128M")
    redis.benchmark("-t", "set,get", "-n", 20000)
    report = tracer.stop()
    own = dict(re.findall(r"cmdstat_([gs]et):calls=(\d+)", redis.cli("info", "commandstats")))
    assert own == {"get": "20000", "set": "20000"}
    for name in ("getCommand", "setCommand"):
        assert report.counts(name) == {"calls": 20000}
        assert report.node("processCommand", name)["calls"] == 20000


def test_every_function_of_redis_at_once(lab, redis):
    script = "return redis.call('incrby', KEYS[1], 0) * 2"
    tracer = lab.trace("-p", redis.pid, "-f", "redis-server:*", "--buffer", "256M")
    redis.benchmark("-t", "set,get,incr,lpush,sadd,hset,zadd", "-n", 320, "-P", 16, "-c", 4)
    assert redis.cli("get", "counter:__rand_int__") == "320"
    assert redis.cli("llen", "mylist") == "320"
    assert redis.cli("eval", script, 1, "counter:__rand_int__") == "640"
    report = tracer.stop()
    assert report["lost_events"] == 0
    for name in ("setCommand", "incrCommand", "lpushCommand", "saddCommand", "hsetCommand"):
        assert report.counts(name) == {"calls": 320}
    assert redis.cli("ping") == "PONG" and not patched(redis.pid, redis.binary)


@pytest.mark.parametrize(
    "protocol, calls",
    [
        ("simple", dict.fromkeys(QUERY_STAGES, 1002)),
        ("prepared", {"query": 2, "query__execute": 1002}),
    ],
)
def test_postgres_backends_forked_after_the_attach(lab, postgres, protocol, calls):
    postgres.pgbench("-i", "-q")
    tracer = lab.trace("-p", postgres.pid, "-u", "postgresql:query*")
    postgres.pgbench("-n", "-S", "-t", 500, "-c", 2, "-M", protocol)
    report = tracer.stop()
    for stem, count in calls.items():
        assert report.counts(f"postgresql:{stem}") == {"calls": count}


def test_postgres_execute_nests_in_itself(lab, postgres):
    postgres.pgbench("-i", "-q")
    tracer = lab.trace(
        "-p", postgres.pid, "-u", "postgresql:query", "-u", "postgresql:query__execute"
    )
    postgres.pgbench("-n", "-t", 50)
    report = tracer.stop()
    query, execute = "postgresql:query", "postgresql:query__execute"
    # Each transaction has seven statements, of which four write.
    assert report.calls() == {query: 352, execute: 552}
    assert report.node(query, execute, execute)["calls"] == 200
    assert report.scope(execute)["total_ns"] == report.node(query, execute)["total_ns"]


def test_postgres_failed_queries_never_end(lab, postgres):
    tracer = lab.trace(
        "-p", postgres.pid, "-u", "postgresql:query*", "-u", "postgresql:transaction"
    )
    assert postgres.psql(("select 1/0;\n" * 3 + "select 1;\n") * 10).split() == ["1"] * 10
    report = tracer.stop()
    assert report.counts("postgresql:query") == {"calls": 10, "unwound": 30}
    assert report.node("postgresql:query")["calls"] == 10
    # One more is the backend's start. Thirty end with transaction__abort.
    assert report.counts("postgresql:transaction") == {"calls": 41}


def test_postgres_failure_inside_a_savepoint(lab, postgres):
    tracer = lab.trace("-p", postgres.pid, "-u", "postgresql:query", "-u", "postgresql:transaction")
    postgres.psql("begin;\n" + "savepoint s;\nselect 1/0;\nrollback to s;\n" * 5 + "commit;\n")
    assert tracer.stop().all_counts() == {
        "postgresql:query": {"calls": 12, "unwound": 5},
        "postgresql:transaction": {"calls": 2},
    }


def test_postgres_queries_by_shape(lab, postgres):
    tracer = lab.trace("-p", postgres.pid, "-u", "postgresql:query", "--by", "sql(arg0)")
    postgres.psql("".join(f"select {i};\nselect 'a''{i}', {i}.5;\n" for i in range(20)))
    assert tracer.stop().calls() == {"select ?;": 20, "select ?, ?;": 20}


def test_postgres_operand_relative_to_a_symbol(lab, postgres):
    """The second argument of checkpoint__done is NBuffers(%rip)."""
    span = "gap=postgresql:checkpoint__done..postgresql:checkpoint__start"
    buffers = postgres.psql("select setting from pg_settings where name = 'shared_buffers';")
    tracer = lab.trace(
        "-p", postgres.pid, "-u", "postgresql:checkpoint", "--span", span, "--by", "arg1"
    )
    postgres.psql("checkpoint;\n" * 3)
    report = tracer.stop()
    assert report.counts("postgresql:checkpoint") == {"calls": 3}
    assert report.counts("gap", group=buffers) == {"calls": 2, "open": 1}


def test_nginx_across_a_reload(lab, nginx):
    span = "request=ngx_http_create_request%return[retval]..ngx_http_free_request[arg0]"
    tracer = lab.trace("-p", nginx.pid, "-f", "ngx_http_process_request", "--span", span)
    answers = [nginx.get() for _ in range(200)]
    nginx.reload()
    answers += [nginx.get() for _ in range(200)]
    # A client has its answer before the worker has finished with the request.
    nginx.reload()
    assert answers == ["ok"] * 400
    assert tracer.stop().calls() == {"ngx_http_process_request": 400, "request": 400}


def test_cpython_counts_equal_cprofiles(lab):
    python = lab.copy(sys.executable)
    if "function__entry" not in check(need("readelf"), "-n", python):
        pytest.skip("this Python has no function probes")
    expected = json.loads(check(python, "-I", FIXTURES / "calls.py", "profile"))
    assert expected["fibonacci"] == 465
    target = lab.start(python, "-I", FIXTURES / "calls.py")
    target.cue()
    tracer = lab.trace("-p", target.pid, "-u", "python:function", "--by", "str(arg1)")
    assert target.cue() == "8699"
    report = tracer.stop()
    for name, calls in expected.items():
        assert report.counts("python:function", group=name) == {"calls": calls}


def private_java(lab):
    """A JDK of links, but for the files that find the others and the one that is probed."""
    homes = [
        path.parents[1] for path in sorted(Path("/usr/lib/jvm").glob("java-*-openjdk-*/bin/javac"))
    ]
    if not homes:
        pytest.skip("OpenJDK is not installed")
    home = homes[0].resolve()
    check("cp", "-rs", home, lab.dir / "jdk")
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (lab.dir / "jdk" / name).unlink()
        lab.copy(home / name, f"jdk/{name}")
    source = FIXTURES / "Contend.java"
    classes = cached(
        (home, source.read_bytes()), lambda path: check(home / "bin/javac", "-d", path, source)
    )
    return (
        lab.dir / "jdk/bin/java",
        "-XX:-UsePerfData",
        "-XX:+DTraceMonitorProbes",
        "-cp",
        classes,
    )


def test_openjdk(lab):
    target = lab.start(*private_java(lab), "Contend")
    assert f"{lab.dir}/jdk/lib/server/libjvm.so" in Path(f"/proc/{target.pid}/maps").read_text()

    tracer = lab.trace("-p", target.pid, "-u", "hotspot:*")
    target.cue()
    report = tracer.stop()
    assert report.counts("hotspot:thread__sleep") == {"calls": 5}
    assert set(report.counts("hotspot:monitor__contended")) == {"calls"}

    # The JVM's own monitors are contended too. A class's name is a pointer and a length.
    tracer = lab.trace("-p", target.pid, "-u", "hotspot:monitor__contended", "--by", "str(arg2)")
    target.cue()
    assert tracer.stop().counts("hotspot:monitor__contended", group="Contend$Gate") == {"calls": 20}
    target.finish()
