"""Hardware counters, on the arm64 guest's PMU: seven counters that count instructions exactly."""

import pytest

pytestmark = pytest.mark.parametrize(
    "guest",
    [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("6.1-arm64", "6.12-arm64")],
    indirect=True,
)

# The most that a scope's own boundaries add, in instructions. docs/counters.md states both.
MARKER_EXCESS = 200
FUNCTION_EXCESS = 8


@pytest.mark.parametrize("rival", ["", "rival"])
def test_a_known_loop(guest, rival):
    report = guest.stat("-e instructions -m 'vm:*' -f known_function", f"work instructions {rival}")
    outer, inner, function = map(report.scope, ("outer", "inner", "known_function"))
    print([row["counters"] for row in (outer, inner, function)])

    assert 0 <= inner["counters"]["instructions"] - 40_000_000 <= MARKER_EXCESS
    assert 0 <= outer["counters"]["instructions"] - 60_000_000 <= 3 * MARKER_EXCESS
    assert 0 <= function["counters"]["instructions"] - 10_000_000 <= FUNCTION_EXCESS
    assert (
        outer["self_counters"]["instructions"] + inner["counters"]["instructions"]
        == outer["counters"]["instructions"]
    )
    assert not outer["estimated"]
    if rival:
        assert outer["runqueue_ns"] > outer["cpu_ns"] / 4


def test_what_is_missing_leaves_the_rest(guest):
    report = guest.stat("-e default", "work instructions")
    inner = report.scope("inner")
    known = {name for name, count in inner["counters"].items() if count is not None}
    assert known == {"cycles", "instructions"} and len(inner["counters"]) == 8
    assert inner["metrics"].pop("ipc") == pytest.approx(1, rel=0.01)
    assert inner["metrics"].pop("cpi") == pytest.approx(1, rel=0.01)
    assert set(inner["metrics"].values()) == {None}
    assert len([line for line in report["warnings"] if "branch-misses" in line]) == 1


def test_every_spelling_agrees(guest):
    names = "instructions:u,r08,inst_retired,INST_RETIRED:u,instructions:k"
    counts = guest.stat(f"-e {names}", "work instructions").scope("inner")["counters"]
    assert 0 < counts.pop("instructions:k") < 4_000_000
    assert len(counts) == 4 and len(set(counts.values())) == 1


@pytest.mark.parametrize("rival", ["", "rival"])
def test_more_events_than_counters(guest, rival):
    names = [f"r{8:0{digits}}" for digits in range(1, 10)]
    row = guest.stat(f"-e {','.join(names)}", f"work long {rival}").scope("long")
    print(row["counters"])
    assert row["estimated"] == names
    assert row["counters"] == {name: pytest.approx(400_000_000, rel=0.03) for name in names}
