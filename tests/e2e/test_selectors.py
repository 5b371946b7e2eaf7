"""-u, --by, --arg, --span and --enable."""

import pytest


@pytest.fixture
def binary(lab):
    return lab.build("selectors.c")


@pytest.mark.parametrize(
    "selector, cue, calls",
    [
        (("-f", "lookup", "--by", "arg0"), "lookups 100", {"0": 50, "1": 25, "-2": 25}),
        (("-f", "lookup", "--by", "str(arg1)"), "lookups 100", {"users": 80, "orders": 20}),
        (("-u", "shop:query"), "queries 100", {"shop:query": 100}),
        (("-u", "shop:qu*", "--by", "arg0"), "queries 100", {"0": 50, "-1": 50}),
        (
            ("-u", "shop:query", "--by", "sql(arg1)"),
            "queries 100",
            {"SELECT a1 FROM t WHERE id = ?": 75, "DELETE FROM t WHERE name = ?": 25},
        ),
        (
            ("--span", "order=shop:order__open..shop:order__paid|shop:order__cancelled"),
            "orders 30",
            {"order": 30},
        ),
        (("--span", "inside=lookup..lookup%return"), "lookups 30", {"inside": 30}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, tuple) else "",
)
def test_counts(lab, binary, selector, cue, calls):
    assert lab.stat(*selector, "--", binary, cues=[cue]).calls() == calls


def test_by_splits_only_the_selector_before_it(lab, binary, markers):
    selectors = ("-m", "db:marked", "--by", "table", "-f", "lookup")
    report = lab.stat(*markers, *selectors, "--", binary, cues=["lookups 100"])
    assert report.calls() == {"users": 80, "orders": 20, "lookup": 100}
    assert report.scope("marked", group="orders", category="db")


def test_unbounded_keys_share_one_row(lab, binary):
    args = ("-f", "lookup", "--by", "arg0", "--buffer", "64M")
    calls = lab.stat(*args, "--", binary, cues=["distinct 20000"]).calls()
    assert sum(calls.values()) == 20000
    assert calls["(other)"] > 1 and calls["0"] == 1


def test_slowest_calls_keep_their_arguments(lab, binary, markers):
    selectors = ("-m", "db:napping", "-f", "nap", "--arg", "arg0", "--arg", "str(arg1)")
    report = lab.stat(*markers, *selectors, "--", binary, cues=["naps 30"])
    for name, keys in {"napping": ("ms", "why"), "nap": ("arg0", "str(arg1)")}.items():
        slowest = report.scope(name)["slowest"]
        (long,) = [call for call in slowest if call["args"] == dict(zip(keys, (30, "long")))]
        assert long["duration_ns"] >= 29.9e6
        durations = [call["duration_ns"] for call in slowest]
        assert len(durations) == 3 and durations == sorted(durations, reverse=True)


def test_a_keyed_span_pairs_across_threads(lab, binary):
    target = lab.start(binary)
    span = "ticket=ticket_open%return[retval]..ticket_close[arg0]"
    tracer = lab.trace("-p", target.pid, "--span", span)
    target.cue("tickets 50")
    assert tracer.stop().counts("ticket") == {"calls": 49, "open": 1, "unmatched_ends": 1}


def test_enable_raises_a_semaphore_and_records_nothing(lab, binary):
    target = lab.start(binary)
    tracer = lab.trace("-p", target.pid, "-u", "shop:query", "--enable", "shop:verbose")
    assert target.cue("verbose") == "1"
    target.cue("queries 3")
    report = tracer.stop()
    assert target.cue("verbose") == "0"
    assert report.calls() == {"shop:query": 3} and report["instants"] == []


def test_a_probe_without_a_partner_is_counted(lab, binary):
    report = lab.stat("-u", "shop:verbose", "--", binary, cues=["verbose"] * 3)
    assert [(row["name"], row["count"]) for row in report["instants"]] == [("shop:verbose", 3)]


def test_a_string_on_an_untouched_page(lab):
    binary = lab.build("marker_places.c")
    report = lab.stat("-f", "take_text", "--by", "str(arg0)", "--", binary, cues=["untouched 5"])
    assert report.calls() == {"far text": 5}
