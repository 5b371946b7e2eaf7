"""Runs the commands that the README and the recipes show, on private stand-ins for their targets."""

import re

import pytest
from harness import BUILD, ROOT, SCOPETOP, check, need

# `sudo` is not needed as root, and `pidof` and `docker` must name the test's own process.
PRELUDE = """
set -e
exec 2>&1
sudo() { "$@"; }
pidof() { echo "$TARGET"; }
docker() { echo "$TARGET"; }
scopetop() { "$SCOPETOP" "$@"; }
"""


def commands(page, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    assert blocks, f"{page} shows no command"
    return blocks


def run(lab, blocks, target=0, status=0, **variables):
    """Runs them in one shell, but not for as long as they say. What is slow depends on the machine."""
    script = re.sub(r"-d \w+", "-d 0.5s", "".join(blocks))
    script = re.sub(r"(?m)^sudo scopetop -p .*", r"\g<0> -d 2.5s", script)
    script = re.sub(r"--slower-than \w+", "--slower-than 10us", script)
    variables.update(SCOPETOP=SCOPETOP, TARGET=target)
    settings = [f"{name}={value}" for name, value in variables.items()]
    shell = lab.spawn("env", *settings, "bash", "-c", PRELUDE + script)
    output = shell.communicate("")[0]
    assert shell.returncode == status, output
    return output


def has_calls(output, name):
    return re.search(rf"(?m)^\W*{re.escape(name)}\S*(?: \*)?\s+[1-9][\d,]*\s", output)


@pytest.mark.rootless
def test_every_recipe_has_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/e2e/test_*.py"))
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


def test_cpp_service(lab):
    binary = lab.build(ROOT / "examples/search.cpp", name="build/examples/search")
    output = run(lab, commands("docs/recipes.md", "A C++ service"), lab.spawn(binary).pid)
    assert "Pool::" in output and has_calls(output, "search:query")
    assert b"wait for shard" in (lab.dir / "slow.pftrace").read_bytes()


def test_go_in_a_container(lab, cgroup):
    binary = lab.build_go("api.go", "-ldflags=-s -w")
    enter = 'echo $$ > "$1/cgroup.procs" && exec "$2" --pid --mount-proc --kill-child "$3"'
    container = lab.start("sh", "-c", enter, "sh", cgroup, need("unshare"), binary)
    (inside,) = set(map(int, (cgroup / "cgroup.procs").read_text().split())) - {container.pid}
    output = run(lab, commands("docs/recipes.md", "A Go service in a container"), inside)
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
