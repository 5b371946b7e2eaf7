"""What must hold on every supported kernel and architecture, and the refusal on an older one."""

import json

import pytest

every_guest = pytest.mark.parametrize(
    "guest",
    [
        pytest.param(name, marks=pytest.mark.xdist_group(name))
        for name in ("6.1-amd64", "6.12-amd64", "6.1-arm64", "6.12-arm64")
    ],
    indirect=True,
)
both_modes = pytest.mark.parametrize("mode", ["--markers trap", "--markers batch"])


@pytest.mark.parametrize("guest", ["5.10-amd64"], indirect=True)
def test_an_old_kernel_is_refused(guest):
    done = guest.run("scopetop stat -f leaf -- work functions")
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "Linux 5.10" in line and "5.15 or later" in line


@every_guest
def test_doctor(guest):
    done = guest.run("scopetop doctor --format json")
    report = json.loads(done.stdout)
    assert done.returncode == 0 and report["can_trace"]
    assert report["kernel"].startswith(guest.kernel + ".")
    absent = {row["name"] for row in report["features"] if not row["available"]}
    assert absent == {"6.1": {"uprobe_multi"}, "6.12": set()}[guest.kernel] | (
        {"pmu"} if guest.arch == "amd64" else set()
    )


@pytest.mark.parametrize(
    "guest", [pytest.param("6.12-amd64", marks=pytest.mark.xdist_group("6.12-amd64"))], indirect=True
)
def test_without_sys_admin_where_perf_is_paranoid(guest):
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").stdout == "3\n"
    report = guest.stat("-m 'vm:request' -f leaf", "work markers", prefix="work no-admin")
    assert report.calls() == {"request": 300, "leaf": 300}
    assert "perf-forbidden" in report.codes()


@every_guest
@both_modes
def test_markers(guest, mode):
    report = guest.attach(mode, "work markers")
    assert report.calls() == {"request": 300, "step": 300, "odd": 5, "even": 5, "job": 1}
    assert report.node("request", "step")["calls"] == 300
    assert report.scope("request")["slowest"][0]["args"]["kind"] in ("read", "write")
    assert [(row["name"], row["count"]) for row in report["instants"]] == [("tick", 10)]
    assert [(row["count"], row["max"]) for row in report["values"]] == [(10, 9)]


@every_guest
@both_modes
def test_markers_around_functions(guest, mode):
    report = guest.stat(f"{mode} -m vm:request --by kind -f leaf", "work markers")
    assert report.calls() == {"read": 200, "write": 100, "leaf": 300}
    assert [root["name"] for root in report["tree"]] == ["request"] * len(report["tree"])


@every_guest
def test_functions(guest):
    untraced = guest.run("work functions").stdout.split()[-1]
    report = guest.attach("-f leaf -f by_tail -f recurse -f greet --by 'str(arg0)'", "work functions")
    assert report.calls() == {"leaf": 100, "by_tail": 100, "recurse": 100, "world": 20, "moon": 10}
    assert report.node("by_tail", "leaf")["calls"] == 100
    assert report.stdout.split() == [untraced]


@every_guest
def test_patched_functions(guest):
    untraced = guest.run("work functions").stdout.split()[-1]
    report = guest.attach("--patch -f leaf -f recurse", "work functions")
    assert report.calls() == {"leaf": 100, "recurse": 100}
    assert (report.scope("leaf")["probe"] == "patch") == (guest.arch == "amd64")
    assert report.stdout.split() == [untraced]


@every_guest
def test_exceptions(guest):
    report = guest.stat("-f risky -m vm:guarded", "throw")
    assert report.stdout == "300 10\n"
    assert report.all_counts() == {"risky": {"calls": 20, "unwound": 10}, "guarded": {"calls": 30}}


@every_guest
@both_modes
def test_threads_that_exit(guest, mode):
    assert guest.attach(mode, "work threads").all_counts() == {
        "request": {"calls": 900},
        "step": {"calls": 900},
        "abandoned": {"unwound": 3},
    }


@every_guest
@both_modes
def test_forks(guest, mode):
    # A program in /bin is the machine's own, and its children are picked up late.
    guest.run("mkdir -p /private && cp /bin/work /private")
    report = guest.attach(f"{mode} -m 'vm:*' -f leaf", "/private/work forks")
    assert report.calls() == {"request": 1200, "step": 1200, "leaf": 1200}


@every_guest
@both_modes
def test_cpu_time_beside_a_rival(guest, mode):
    report = guest.stat(mode, "work times rival")
    busy, asleep = report.scope("busy"), report.scope("asleep")
    # The two differ when the host pauses the guest inside a probe.
    inside_ns, around_ns = map(int, report.stdout.split())
    assert 0.97 * inside_ns < busy["cpu_ns"] < 1.03 * around_ns
    assert busy["runqueue_ns"] > busy["cpu_ns"] / 2
    assert asleep["blocked_ns"] > 290_000_000 and asleep["cpu_ns"] < asleep["blocked_ns"] / 10


@every_guest
def test_samples_name_the_hot_function(guest):
    hot = guest.stat("--sample 500", "work hot").scope("mixed")["hot"]
    assert hot[0]["function"] == "mostly_here"
    assert hot[0]["samples"] > 0.7 * sum(row["samples"] for row in hot)


@every_guest
@pytest.mark.parametrize("event", ["page-faults", "page-faults:u"])
def test_faults_beside_a_rival(guest, event):
    report = guest.stat(f"-e {event}", "work faults rival")
    assert report.scope("touch")["counters"] == {event: 4000}


@pytest.mark.parametrize(
    "guest", [pytest.param("6.1-amd64", marks=pytest.mark.xdist_group("6.1-amd64"))], indirect=True
)
def test_the_report_precedes_a_slow_detach(guest):
    done = guest.run("scopetop stat -f 'work:*' -m 'vm:*' --markers trap -- work markers 2>&1")
    assert done.returncode == 0, done.stdout
    assert 0 < done.stdout.index("request") < done.stdout.lower().rindex("remov"), done.stdout
