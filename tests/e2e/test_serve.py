"""serve: the metrics, and clients that misbehave."""

import re
import socket
import urllib.error

import pytest
from harness import ROOT, check, need, wait_until
from serving import Server, fetch
from test_processes import start_in

OUTER = '{scope="outer",category="app"}'


def test_metrics_are_exact_and_pass_promtool(lab):
    target = lab.start(lab.build("served.c"))
    server = Server(lab, "-p", target.pid, "-e", "page-faults")
    assert server.metrics()["scope_duration_seconds_count" + OUTER] == 0
    for step in ("work 500", "fast 90", "slow 10", "odd 1"):
        target.cue(step)

    metrics = server.metrics()
    request = 'scope="request",category="app"'
    edges = ("0.0005", "0.001", "0.025", "0.05", "+Inf")
    buckets = [metrics[f'scope_duration_seconds_bucket{{{request},le="{le}"}}'] for le in edges]
    assert buckets == [0, 90, 90, 100, 100]
    assert metrics[f"scope_duration_seconds_sum{{{request}}}"] == pytest.approx(0.463, rel=1e-3)
    assert f"scope_cpu_seconds_total{{{request}}}" not in metrics, "unknown is absent, never 0"
    assert metrics["scope_duration_seconds_count" + OUTER] == 500
    parts = [metrics[f"scope_{part}_seconds_total{OUTER}"] for part in ("cpu", "runqueue", "blocked")]
    assert sum(parts) == pytest.approx(metrics["scope_inclusive_seconds_total" + OUTER])
    assert f'scope_perf_events_total{OUTER[:-1]},event="page-faults"}}' in metrics
    assert metrics['value{scope="batch",category="app"}'] == 500
    assert metrics['instants_total{scope="worked",category="app"}'] == 1
    assert metrics[r'scope_duration_seconds_count{scope="q\"b\\s,;",category="odd"}'] == 1
    assert (metrics["lost_events_total"], metrics["processes"]) == (0, 1)
    wait_until(lambda: "overhead_ratio" in server.metrics(), "the overhead")

    text = fetch(server.url)
    assert check(need("promtool"), "check", "metrics", input=text) == ""
    manual = (ROOT / "docs/prometheus.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\S+)", text) if name not in manual] == []
    server.tracer.stop()


def test_bad_clients_delay_nothing(lab):
    target = lab.start(lab.build("served.c"))
    server = Server(lab, "-p", target.pid)
    requests = [b"", b"GET /metr", b"\x00\xff\r\n\r\n", b"GET /" + b"a" * 40000]
    requests += [b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 500]  # and never reads
    for request in requests:
        client = lab.cleanup.enter_context(socket.create_connection(server.address))
        client.sendall(request)
    for done in (1, 2, 3):
        target.cue("work 2000")
        wait_until(lambda: server.calls("outer") == 2000 * done, "the calls")
    assert server.metrics()["lost_events_total"] == 0
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(server.url + "/more")
    server.tracer.stop()


def test_a_port_in_use_fails_before_the_command_starts(lab):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        done = lab.run("serve", "--listen", holder.getsockname()[1], "--", "touch", "ran")
    assert done.returncode == 1 and "another port" in done.stderr
    assert not (lab.dir / "ran").exists()


def test_the_units_capabilities_follow_a_service_across_a_restart(lab, cgroup):  # noqa: F811
    unit = (ROOT / "examples/prometheus/scopetop@.service").read_text()
    names = re.search(r"^AmbientCapabilities=(.*)", unit, re.M)[1].split()
    if '"uprobe_multi",\n      "available": true' not in lab.run("doctor", "--format", "json").stdout:
        names.append("CAP_SYS_ADMIN")
    held = ",".join("+" + name.removeprefix("CAP_").lower() for name in names)
    prefix = [need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    prefix += ["--no-new-privs", "--inh-caps", held, "--ambient-caps", held]

    binary = lab.build("served.c")
    service = start_in(lab, cgroup, binary)
    server = Server(lab, "--cgroup", cgroup, prefix=prefix)
    service.cue("work 7")
    service.finish()
    assert server.calls("outer") == 7
    wait_until(lambda: server.metrics()["processes"] == 0, "the end to be seen")
    service = start_in(lab, cgroup, binary)
    wait_until(lambda: server.metrics()["processes"] == 1, "the start to be seen")
    wait_until(lambda: service.cue("enabled") == "1", "the probes")
    service.cue("work 30")
    wait_until(lambda: server.calls("outer") == 37, "the calls")
    server.tracer.stop()
