"""The HTML report, in a real browser, with real key presses and clicks.

Screenshots of each size and colour scheme are left in build/screenshots."""

import json
import re

import pytest

import harness
from browser import Page
from procfs import wait_until_asleep

HOSTILE = '=a;b"\\\\x1b\\xff\\x0a</script><img src=x onerror=alert(1)>'
NAMES = "#scopes .name"
FOCUSED = ":focus"
DATABASE = ["fetch", "query"]
SIZES = {"wide": (1280, 800), "narrow": (375, 667)}


def record(lab, *args, cues=()):
    recording = lab.dir / "recording"
    done = lab.run("record", "-o", recording, *args, input="".join(f"{cue}\n" for cue in cues))
    assert done.returncode == 0, done.stderr
    return recording


def convert(lab, recording, *args, kind="html"):
    path = lab.dir / f"report.{kind}"
    done = lab.run("report", recording, "--format", kind, "-o", path, *args)
    assert done.returncode == 0, done.stderr
    return path


@pytest.fixture
def browse(lab):
    """Opens a recording's page. It must raise no error, and fetch nothing."""
    pages = []

    def browse(recording, *args, **window):
        pages.append(Page(lab, convert(lab, recording, *args), **window))
        return pages[-1]

    yield browse
    for page in pages:
        assert page.seen("Runtime.exceptionThrown", "Log.entryAdded") == []
        fetched = {sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")}
        assert fetched - {"data:,"} == {(lab.dir / "report.html").as_uri()}


@pytest.fixture
def shop(lab):
    return record(lab, "--", lab.build("shop.c"))


def filter_by(page, text):
    page.click("#filter")
    page.press("Escape", *text)
    assert page.evaluate("document.getElementById('filter').value") == text


def choose_graph(page, label):
    page.evaluate("document.getElementById('graph').focus()")
    labels = page.evaluate("[...document.getElementById('graph').options].map(o => o.text)")
    page.press(*["ArrowUp"] * len(labels), *["ArrowDown"] * labels.index(label))


def test_sorts_and_hides_what_was_never_called(browse, shop):
    page = browse(shop)
    assert page.texts(NAMES)[0] == "request"
    page.click("th button", "calls")
    assert page.texts("#scopes td.bar") == ["60", "60", "20", "20", "20"]
    page.click("#uncalled-count", "2 never called")
    page.click("th button", "calls")
    assert page.texts("#scopes td.bar") == ["0", "0", "20", "20", "20", "60", "60"]
    page.click("th button", "scope")
    assert page.texts(NAMES) == [HOSTILE, "commit", "fetch", "parse", "query", "request", "retry"]
    assert page.evaluate("document.images.length") == 0


def test_the_filter_takes_keys_and_globs(browse, shop):
    page = browse(shop)
    for text, names in [
        ("DB:", DATABASE),
        ("db:*", DATABASE),
        ("q*y", ["query"]),
        ("[fp]????", ["fetch", "parse"]),
        ("web:[!r=]*", ["parse"]),
        ("fetch, query", DATABASE),
        ("</script>", [HOSTILE]),
        ("[z-a](", []),
    ]:
        filter_by(page, text)
        assert sorted(page.texts(NAMES)) == names, text
    assert page.texts("#table-note") == ["No scope matches “[z-a](”."]
    assert "all are grey" in page.texts("#flame-note")[0]

    filter_by(page, "commit")
    assert page.texts("#table-note") == ["No scope that matches was called during the run."]
    filter_by(page, "request")
    assert "hold 100.0% of this graph" in page.texts("#flame-note")[0]
    page.click(".frame", "query")
    page.press("/", "Escape")
    assert len(page.texts(NAMES)) == 5 and page.texts("#unzoom") == ["Reset zoom"]


def test_clicks_zoom_and_show_detail(browse, shop):
    page = browse(shop)
    whole = page.box(".frame", "all")["width"]
    assert page.box(".frame", "query")["width"] < whole
    assert len(page.texts(".frame")) == 6

    page.click(".frame", "query")
    assert page.box(".frame", "query")["width"] == whole
    assert page.texts(".frame") == ["all", "request", "query", "fetch"]
    assert page.texts("#detail h2") == ["query"]
    assert page.texts("#detail .args") == ["sql=SELECT '<b>bold</b>'"] * 5
    assert sum(map(int, page.texts(".histogram .count"))) == 60
    assert not page.texts(".sampled")

    page.click("#unzoom")
    assert len(page.texts(".frame")) == 6


def test_keys_reach_everything(browse, shop):
    page = browse(shop)
    page.press("Tab", "Tab", "Tab")
    assert page.texts(FOCUSED) == ["all"]
    page.press("ArrowDown", "ArrowDown")
    second_level = page.texts(".frame[aria-level='3']")
    for name in second_level:
        assert page.texts(FOCUSED) == [name] == page.texts("#pointed b")
        page.press("ArrowRight")
    page.press(*["ArrowLeft"] * (2 - second_level.index("query")), "Enter")
    assert page.texts(FOCUSED) == ["query"] and len(page.texts(".frame")) == 4
    page.press("Escape")
    assert page.texts(FOCUSED) == ["query"] and len(page.texts(".frame")) == 6

    page.click(NAMES, "request")
    page.press("ArrowDown", "Enter")
    second = page.texts(NAMES)[1]
    assert page.texts(f"{FOCUSED} .name") == [second] == page.texts("#detail h2")
    page.press("Tab")
    assert not page.texts(f"#scopes {FOCUSED}")
    page.press("Escape")
    assert page.texts(f"{FOCUSED} .name") == [second] and not page.texts("#unpin")
    page.press("Shift+Tab")
    assert page.texts(f"thead {FOCUSED}")


def test_async_spans_are_not_added_to_threads_time(lab, browse):
    recording = record(lab, "--", lab.build(str(harness.ROOT / "examples/service.c")), 200)
    report = json.loads(convert(lab, recording, kind="json").read_text())
    spans = {row["name"] for row in report["scopes"] if row["kind"] == "async"}
    roots = {root["name"]: root["total_ns"] for root in report["tree"] if root["name"] not in spans}
    widest = max(roots, key=roots.get)

    page = browse(recording)
    page.click(".frame", widest)
    share = float(re.search(r"\(([\d.]+)%\)", page.texts("#pointed")[0])[1])
    assert share == pytest.approx(100 * roots[widest] / sum(roots.values()), abs=0.1)
    choose_graph(page, "measured: async spans")
    assert page.texts(".frame") == ["all", "request"]


def test_a_blank_graph_is_explained(lab, browse):
    page = browse(record(lab, "-f", "main", "-m", "db:*", "--", lab.build("shop.c"), "query", 5))
    page.open(convert(lab, lab.dir / "recording", "--scope", "query"))
    choose_graph(page, "measured: CPU time")
    assert not page.texts(".frame") and "no CPU time" in page.texts("#flame-note")[0]
    page.open(convert(lab, record(lab, "-f", "tiny", "--", lab.build("causes.c"))))
    warning, *blanks = page.texts(".note")
    assert warning.startswith("no call, instant or value is in the recording")
    assert blanks == ["No traced scope was called during the run."] * 2


def test_sampled_figures_are_told_from_measured_ones(lab, browse):
    program = lab.build("causes.c")
    page = browse(record(lab, "--stacks", "--", program, cues=["shares 100", "mutex 300"]))
    assert any("save" in text and "futex" in text for text in page.texts(".finding"))
    assert page.texts("#meaning .badge") == ["sampled"]

    page.click(".frame.scope")
    _, sampled, measured = page.texts("#pointed p")
    assert sampled.startswith("sampled") and "call" not in sampled
    assert not re.search(r"(?<![~\d.])\d", sampled), "a sampled figure lacks its ~"
    assert measured.startswith("measured101 calls") and "~" not in measured
    page.call("Input.dispatchMouseEvent", type="mouseMoved", x=99, y=page.box(".frame")["y"] + 9)
    assert page.texts("#pointed b") == ["all"]
    page.call("Input.dispatchMouseEvent", type="mouseMoved", x=1, y=1)
    page.click("#pointed button")
    assert re.search("^sampled.* in futex under .*save.*woken by flusher", page.texts(".why")[0])
    page.press("Escape")

    choose_graph(page, "sampled: running")
    assert "heavy" in page.texts(".frame")
    choose_graph(page, "sampled: waiting")
    assert "[futex]" in page.texts(".frame")
    choose_graph(page, "measured: wall time")
    assert page.texts(".frame") == ["all", "request"] and "~" not in page.texts("#pointed")[0]


def test_a_deadlock_with_no_scope_at_all(lab, browse):
    target = lab.start(lab.build("causes.c", "-DSCOPETOP_DISABLE"))
    target.cue("deadlock")
    wait_until_asleep(target.pid)
    page = browse(record(lab, "-p", target.pid, "-d", "500ms"))
    assert not page.texts("#table")
    assert page.texts(".finding")[0].startswith("Deadlock")
    assert len([text for text in page.texts("#findings th") if "waits for" in text]) == 2


@pytest.mark.parametrize("size", SIZES)
def test_it_fits_the_window(lab, browse, size):
    cues = ["shares 100", "mutex 100"]
    recording = record(
        lab, "--stacks", "-m", "*:*", "-f", "on_*", "--", lab.build("causes.c"), cues=cues
    )
    page = browse(recording)
    (harness.BUILD / "screenshots").mkdir(exist_ok=True)
    for scheme, background in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(18, 21, 26)")):
        page.open(lab.dir / "report.html", *SIZES[size], scheme)
        page.screenshot(harness.BUILD / f"screenshots/{size}-{scheme}.png")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
        assert page.evaluate("document.documentElement.scrollWidth") <= SIZES[size][0]

        page.click(NAMES, "request")
        page.screenshot(harness.BUILD / f"screenshots/{size}-{scheme}-detail.png")
        assert page.is_in_sight("#detail h2", "request")
        assert page.is_in_sight(".selected .name") and page.is_in_sight(".selected .bar")
        page.evaluate("document.querySelector('.scroll').scrollLeft = 9999")
        assert page.is_in_sight(".selected .name") and page.is_in_sight(".selected td:last-child")
