"""Runs the commands that the README and the recipes show, on private stand-ins for their targets."""

import re
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from harness import BUILD, ROOT, SCOPETOP, check, need
from manual import commands, has_calls, run


@pytest.mark.rootless
def test_every_recipe_has_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/e2e/*.py"))
    tested = set(re.findall(r'commands\("docs/recipes.md", "(.*?)"\)', tests))
    assert set(re.findall(r"(?m)^## (.*)", (ROOT / "docs/recipes.md").read_text())) == tested


@pytest.mark.rootless
def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_readme_demo():
    demo, test = (line.split("#")[0].split() for line in commands("README.md")[0].splitlines())
    assert test == ["sudo", "make", "deps", "test"]  # what runs this
    assert demo[:2] == ["sudo", "make"]
    output = check("make", "-C", ROOT, f"BUILD={BUILD}", "-o", SCOPETOP, *demo[2:])
    assert "CALL TREE" in output and has_calls(output, "db:query")


def test_readme_redis(lab, redis):
    lab.spawn(*redis.benchmark_command("-t", "get", "-c", 1, "-n", 10_000_000, "-q"), stdout=-3)
    output = run(lab, commands("README.md")[1:], redis.pid)
    assert has_calls(output, "getCommand") and has_calls(output, "processCommand")
    assert "getCommand" in (lab.dir / "redis.html").read_text()


def test_postgresql(lab, postgres):
    (lab.dir / "work.sql").write_text("SELECT 1 + 41;\n")
    lab.spawn(*postgres.client_command("pgbench", "-nf", "work.sql", "-T", 60, "-R", 200))
    blocks = commands("docs/recipes.md", "A slow PostgreSQL query")
    output = run(lab, blocks, PGDATA=postgres.data)
    assert "SELECT ? + ?" in output and has_calls(output, "postgresql:query__plan")
    assert has_calls(output.rpartition("scopetop: tracing")[2], "postgresql:query [SELECT ? + ?;]")


def test_errors_in_redis_and_nginx(lab, redis, nginx):
    for_redis, for_nginx = commands("docs/recipes.md", "Errors in Redis and nginx")
    lab.spawn(need("redis-cli"), "-s", redis.socket, "-r", -1, "-i", 0.01, "incrby", "n", "x", stdout=-3)
    output = run(lab, [for_redis], redis.pid)
    assert has_calls(output, "afterErrorReply [value is not an integer or out of range]")

    with ThreadPoolExecutor() as pool:
        traced = pool.submit(run, lab, [for_nginx], NGINX_PID_FILE=lab.dir / "nginx.pid")
        while not wait([traced], 0.01).done:
            nginx.get("/../above")
    assert has_calls(traced.result(), "ngx_http_special_response_handler [400]")


def test_cpp_service(lab):
    binary = lab.build(ROOT / "examples/search.cpp", name="build/examples/search")
    output = run(lab, commands("docs/recipes.md", "A C++ service"), lab.spawn(binary).pid)
    assert "Pool::" in output and has_calls(output, "search:query")
    assert "only calls where shard == 2" in output
    assert b"wait for shard" in (lab.dir / "slow.pftrace").read_bytes()


@pytest.mark.parametrize("stripped", [True, False])
def test_go_in_a_container(lab, cgroup, stripped):
    binary = lab.build_go("api.go", *["-ldflags=-s -w"] * stripped)
    enter = 'echo $$ > "$1/cgroup.procs" && exec "$2" --pid --mount-proc --kill-child "$3"'
    container = lab.start("sh", "-c", enter, "sh", cgroup, need("unshare"), binary)
    (inside,) = set(map(int, (cgroup / "cgroup.procs").read_text().split())) - {container.pid}
    blocks = commands("docs/recipes.md", "A Go service in a container")
    output = run(lab, [block for block in blocks if not stripped or "--by table" not in block], inside)
    if not stripped:
        failed = output.split("scopetop: tracing")[2]
        assert has_calls(failed, "main.(*Store).Load [orders]") and "stock" not in failed
    assert "orders" in output and "stock" in output
    assert has_calls(output.rpartition("scopetop: tracing")[2], "main.(*Server).Checkout")


def test_regression_gate(lab):
    # The later build is the faster, so that no noise makes it look twice as slow.
    for side, level in (("before", "-O0"), ("after", "-O2")):
        lab.build(ROOT / "examples/service.c", level, name=f"{side}/service")
    (gate,) = commands("docs/recipes.md", "A regression gate in CI")
    assert re.search(r"(?m)^ +500 .*  render$|^render\n  calls +500 +500$", run(lab, [gate]))

    more_work = gate.replace("after/service 500", "after/service 600")
    assert "failed 'calls>5%': " in run(lab, [more_work], status=1)
