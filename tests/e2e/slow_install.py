"""`make test-install`: the package, an install from a clone, and a real Prometheus."""

import json
import os
import re
import shutil
import socket
import subprocess
import urllib.error
import urllib.parse

import pytest
from harness import BUILD, ROOT, check, need, wait_until
from serving import Server, fetch

pytestmark = pytest.mark.timeout(900)

EXAMPLES = ROOT / "examples/prometheus"
PROGRAM = """
#include <scopetop.h>
int main(void)
{
    for (int i = 0; i < 123; i++) {
        SCOPETOP_SCOPE("user", "turn");
    }
    return 0;
}
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(scopetop 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user PRIVATE scopetop::scopetop)
"""


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def use_installed(lab, prefix):
    """Builds a program against the installed header in both ways, and traces each."""
    project = lab.dir / "project"
    project.mkdir()
    (project / "user.c").write_text(PROGRAM)
    (project / "CMakeLists.txt").write_text(CMAKE_LISTS)
    environment = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "share/pkgconfig")}
    flags = check("pkg-config", "--cflags", "scopetop", env=environment).split()
    check("cc", *flags, project / "user.c", "-o", project / "plain")
    check(need("cmake"), "-S", project, "-B", project / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    check("cmake", "--build", project / "out")
    for program in (project / "plain", project / "out/user"):
        output = check(prefix / "bin/scopetop", "stat", "--format", "json", "--", program)
        assert [(row["name"], row["calls"]) for row in json.loads(output)["scopes"]] == [("turn", 123)]
    assert "--histogram" in check(need("man"), "-M", prefix / "share/man", "scopetop-stat")


def test_from_the_package(lab):
    need("dpkg-shlibdeps")
    check("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", "deb")
    package = max(BUILD.glob("scopetop_*.deb"), key=os.path.getmtime)
    assert "libbpf" in check("dpkg-deb", "--field", package, "Depends")
    check("dpkg", "--dry-run", "--log=/dev/null", "--install", package)
    check("dpkg-deb", "--extract", package, lab.dir / "root")
    assert "usr/share/zsh/vendor-completions/_scopetop" in files_under(lab.dir / "root")
    use_installed(lab, lab.dir / "root/usr")


def test_from_a_clone_that_is_then_removed(lab):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    clone, stage = lab.dir / "clone", lab.dir / "a stage"
    check(need("git"), "-c", "safe.directory=*", "clone", f"file://{ROOT}", clone)
    make = ["make", "-C", clone, f"-j{os.cpu_count()}", "BUILD=build", "CFLAGS=-O0"]
    check(*make, "install", f"PREFIX={lab.dir}/prefix")
    check(*make, "install", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert files_under(stage / "opt/x") == files_under(lab.dir / "prefix")
    (stage / "opt/x/bin/other").touch()
    check(*make, "uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert files_under(stage) == {"opt/x/bin/other"}
    assert check("git", "-C", clone, "status", "--porcelain") == ""
    shutil.rmtree(clone)
    use_installed(lab, lab.dir / "prefix")


def start_prometheus(lab, servers):
    """With the example's configuration. Returns a function that gives a query's values."""
    addresses = json.dumps([f"127.0.0.1:{server.address[1]}" for server in servers])
    example = (EXAMPLES / "prometheus.yml").read_text()
    configuration, replaced = re.subn(r"targets: .*", f"targets: {addresses}", example)
    assert replaced == 1
    (lab.dir / "prometheus.yml").write_text(configuration.replace("15s", "500ms"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with open(lab.dir / "prometheus.log", "w") as log:
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        lab.spawn(need("prometheus"), *options, f"--web.listen-address={address}", stderr=log)

    def query(expression):
        try:
            answer = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        except urllib.error.URLError as error:
            assert getattr(error, "code", 503) == 503, f"{expression}: {error}"  # still starting
            return []
        return [float(result["value"][1]) for result in json.loads(answer)["data"]["result"]]

    return query


def test_prometheus_adds_up_two_instances(lab):
    check(need("promtool"), "check", "config", EXAMPLES / "prometheus.yml")
    targets = [lab.start(lab.build("served.c", name=name)) for name in ("one", "two")]
    servers = [Server(lab, "-p", target.pid) for target in targets]
    query = start_prometheus(lab, servers)
    calls = 'sum(scopetop_scope_duration_seconds_count{scope="request"})'
    wait_until(lambda: query("min(count_over_time(scopetop_events_total[1m])) > 1") and query("sum(up)") == [2], "scrapes", 60)
    assert query(calls) == [0]

    # Alone, the first has a p99 under 1 ms. Together, 2% of the calls take 40 ms.
    targets[0].cue("fast 900")
    for step in ("fast 80", "slow 20", "work 5", "odd 1"):
        targets[1].cue(step)
    wait_until(lambda: query(calls) == [1000] and query("count(scopetop_value)") == [1], "the calls")
    manual = (ROOT / "docs/prometheus.md").read_text()
    (fleet_p99,) = re.findall(r"^    (histogram_quantile\(0\.99.*\n.*)", manual, re.M)
    (p99,) = query(fleet_p99)
    assert 0.025 < p99 <= 0.05

    for panel in json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = re.sub(r"\$(instance|scope)", ".*", target["expr"])
            assert query(expression.replace("$__rate_interval", "1m")), panel["title"]


def make_into(lab, *args):
    command = [need("make"), "-C", ROOT, f"BUILD={lab.dir}", *args]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_build_names_a_libbpf_that_is_too_old(lab, monkeypatch):
    (lab.dir / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(lab.dir))
    done = make_into(lab, f"{lab.dir}/gen/tracer.bpf.o")
    assert done.returncode != 0 and "libbpf 1.1 or later" in done.stderr and "0.5.0" in done.stderr


def test_the_build_takes_the_newest_real_bpftool(lab):
    for kernel in ("6.8.0-31-generic", "6.11.0-9-generic"):
        (lab.dir / kernel).mkdir()
        (lab.dir / kernel / "bpftool").touch()
    done = make_into(lab, "-n", f"LINUX_TOOLS={lab.dir}", f"{lab.dir}/gen/tracer.skel.h")
    assert f"{lab.dir}/6.11.0-9-generic/bpftool gen skeleton" in done.stdout, done.stderr
