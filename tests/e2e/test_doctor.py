"""doctor, and the refusals that it foretells."""

import json

import pytest
from harness import need


def doctor(lab, *args, status=0, **options):
    done = lab.run("doctor", "--format", "json", *args, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def by_name(rows):
    return {row["name"]: row for row in rows}


def holding(*capabilities):
    """A prefix that leaves root with only these."""
    kept = "".join(f",+{name}" for name in capabilities)
    return (need("setpriv"), f"--bounding-set=-all{kept}", "--inh-caps=-all")


def test_a_fit_machine(lab):
    report = doctor(lab)
    assert report["can_trace"] and report["problem"] is None
    for row in report["features"]:
        assert row["available"] or not row["required"]
        assert (row["remedy"] is None) == row["available"]
    counters = by_name(report["counters"])
    assert counters["page-faults"]["available"] and counters["task-clock"]["available"]
    assert counters["cycles"]["available"] == by_name(report["features"])["pmu"]["available"]

    table = lab.run("doctor").stdout
    assert table.endswith("scopetop can trace here.\n")
    assert all(name in table for name in counters)


@pytest.mark.parametrize("feature", ["uprobe_multi", "sleepable", "tsc", "tiers", "pmu"])
def test_a_fallback_can_be_forced(lab, feature):
    report = doctor(lab, without=f"cgroup2, {feature.upper()}")
    row = by_name(report["features"])[feature]
    assert report["can_trace"] and row["available"] is False and "SCOPETOP_WITHOUT" in row["remedy"]


@pytest.mark.parametrize(
    "without, remedy",
    [("btf", "CONFIG_DEBUG_INFO_BTF"), ("cookies", "5.15 or later"), ("bft", "no feature 'bft'")],
)
def test_a_refusal_has_its_remedy(lab, without, remedy):
    assert remedy in doctor(lab, status=1, without=without)["problem"]


@pytest.mark.parametrize(
    "held, missing",
    [((), "CAP_BPF and CAP_PERFMON;"), (("bpf",), "CAP_PERFMON;"), (("perfmon",), "CAP_BPF;")],
)
def test_the_missing_capability_is_named(lab, held, missing):
    report = doctor(lab, status=1, prefix=holding(*held))
    assert f"missing {missing}" in report["problem"]
    assert by_name(report["features"])["cookies"]["available"] is None
    assert [row["name"] for row in report["capabilities"] if row["available"]] == [
        f"CAP_{name.upper()}" for name in held
    ]


def test_a_user_namespace_is_no_privilege(lab):
    report = doctor(lab, status=1, prefix=(need("unshare"), "--user", "--map-root-user"))
    assert "user namespace" in report["problem"]


def test_chosen_events(lab):
    report = doctor(lab, "-e", "cs,task-clock", "-e", "r1c2", without="pmu")
    assert [(row["name"], row["available"]) for row in report["counters"]] == [
        ("cs", True),
        ("task-clock", True),
        ("r1c2", False),
    ]
    done = lab.run("doctor", "-e", "cylces")
    assert done.returncode == 2 and "did you mean 'cycles'?" in done.stderr
