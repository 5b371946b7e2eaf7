"""The HTML report, in a real browser and with real clicks."""

import pytest
from browser import Page

HOSTILE = '=a;b"\\\\x1b\\xff\\x0a</script><img src=x onerror=alert(1)>'
NAMES = "#scopes td.text"


@pytest.fixture
def page(lab):
    recording, path = lab.dir / "recording", lab.dir / "report.html"
    assert lab.run("record", "-o", recording, "--", lab.build("shop.c")).returncode == 0
    done = lab.run("report", recording, "--format", "html", "-o", path)
    assert done.returncode == 0, done.stderr
    page = Page(lab, path)
    yield page
    assert page.seen("Runtime.exceptionThrown", "Log.entryAdded") == []
    fetched = {sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")}
    assert fetched - {"data:,"} == {path.as_uri()}


def test_sorts_and_filters(page):
    assert page.texts(NAMES)[0] == "request"
    page.click("th button", "calls")
    assert page.texts("#scopes td.bar") == ["60", "60", "20", "20", "20", "0", "0"]
    page.click("th button", "calls")
    assert page.texts("#scopes td.bar") == ["0", "0", "20", "20", "20", "60", "60"]
    page.click("th button", "scope")
    assert page.texts(NAMES) == [HOSTILE, "commit", "fetch", "parse", "query", "request", "retry"]
    assert page.evaluate("document.images.length") == 0

    page.click("#filter")
    page.call("Input.insertText", text="DB:")
    assert page.texts(NAMES) == ["commit", "fetch", "query", "retry"]
    page.call("Input.insertText", text="nothing")
    assert page.texts(NAMES) == []


def test_zooms_and_shows_detail(page):
    whole = page.box(".frame", "all")["width"]
    assert page.box(".frame", "query")["width"] < whole
    assert len(page.texts(".frame")) == 6

    page.click(".frame", "query")
    assert page.box(".frame", "query")["width"] == whole
    assert page.texts(".frame") == ["all", "request", "query", "fetch"]
    assert page.texts("#detail h2") == ["query"]
    assert page.texts("#detail td.text") == ["sql=SELECT '<b>bold</b>'"] * 5
    bars = page.evaluate("[...document.querySelectorAll('.histogram > div')].map(e => e.title)")
    assert sum(int(bar.split()[-2]) for bar in bars) == 60

    page.click("#unzoom", "Reset zoom")
    assert len(page.texts(".frame")) == 6
