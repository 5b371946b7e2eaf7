"""Every marker, and markers in every kind of binary. Each test runs in trap and in batch mode."""

import pytest
from harness import FIXTURES, ROOT

EVERY_SCOPE = {
    **dict.fromkeys(("round", "named_after_function", "across", "request"), 10),
    **dict.fromkeys(("wide", "narrow", "other", "pointer"), 1),
    **{"even": 5, "odd": 5, "early": 3, "late": 7, "model": 2},
}


def arguments(report, name):
    return report.scope(name)["slowest"][0]["args"]


@pytest.mark.parametrize(
    "cc, level", [("gcc", "-O2"), ("clang", "-O0"), ("g++", "-O0"), ("clang++", "-O2")]
)
def test_every_marker(lab, markers, cc, level):
    source = lab.copy(FIXTURES / "every_marker.c", "every.cpp" if "++" in cc else "every.c")
    target = lab.start(lab.build(source, level, cc=cc))
    tracer = lab.trace("-p", target.pid, *markers)
    assert target.cue() == "enabled 1 evaluated 30"
    report = tracer.stop()
    assert target.cue() == "enabled 0 evaluated 30"

    assert report.calls() == EVERY_SCOPE
    assert not report.codes()
    assert report.scope("across", category="io", kind="marker")
    assert report.scope("request", category="net", kind="async")
    assert report.node("round", "across", "odd")["calls"] == 5
    assert report.node("round", "late")["calls"] == 7
    assert report.scope("model", total_ns=2000, min_ns=766, max_ns=1234)
    assert {row["name"]: row["count"] for row in report["instants"]} == {
        "bare": 10,
        "triggered": 10,
    }
    assert {
        row["name"]: (row["count"], row["min"], row["max"], row["last"]) for row in report["values"]
    } == {
        "depth": (10, -5, 4, -5),
        "load": (10, 0, 4.5, 4.5),
        "even": (5, 0, 8, 8),
        "odd": (5, 1, 9, 9),
    }
    wide = {"min": -(2**63), "max": 2**63 - 1, "real": 2.5, "text": "literal"}
    assert arguments(report, "wide") == wide
    assert arguments(report, "narrow") == {"small": -3, "medium": 65535, "yes": 1, "real": 0.25}
    assert arguments(report, "other") == {
        "enum": 7,
        "size": 4096,
        "text": "array",
        "null": "(null)",
    }
    assert int(arguments(report, "pointer")["at"], 16) % 4 == 0
    assert arguments(report, "model") == {"layers": 12}


def test_selecting_markers(lab, markers):
    binary = lab.build("pairing.c")
    selectors = ("-m", "kept:*", "-m", "app:inn?r")
    report = lab.stat(*markers, *selectors, "--", binary, cues=["mixed 10", "nest 2"])
    assert report.calls() == {"around": 10, "within": 10, "inner": 6}
    assert report.node("around", "within")["calls"] == 10


def test_a_function_selector_leaves_markers_off(lab):
    report = lab.stat("-f", "work", "--", lab.build("lifecycle.c"), cues=["work 4", "enabled"])
    assert report.calls() == {"work": 4}
    assert report.stdout.split() == ["ready", "ready", "0", "ready"]


def test_300_sites_in_two_files_and_a_library(lab, markers):
    def source(part, rest=""):
        scopes = [f'{{ SCOPETOP_SCOPE("{part}", "{part}{i}"); }}' for i in range(100)]
        path = lab.dir / f"{part}.c"
        path.write_text(
            "\n".join(["#include <scopetop.h>", f"void {part}(void) {{", *scopes, "}", rest])
        )
        return path

    library = lab.build(source("c"), "-shared", "-fPIC", "-Wl,-soname,libc_.so", name="libc_.so")
    main = "void b(void), c(void); int main(void) { a(); b(); b(); c(); c(); c(); }"
    report = lab.stat(*markers, "--", lab.build([source("a", main), source("b")], library))
    times = {"a": 1, "b": 2, "c": 3}
    assert report.calls() == {f"{part}{i}": times[part] for part in times for i in range(100)}


def test_inline_templates_under_each_linker(lab, markers):
    builds = [
        (cc, ld, lto)
        for cc in ("g++", "clang++")
        for ld in ("bfd", "gold", "lld")
        for lto in ("lto", "no-lto")
    ]
    builds.remove(("g++", "lld", "lto"))  # lld cannot read gcc's intermediate code
    targets = {}
    for cc, linker, lto in builds:
        label = f"{cc}-{linker}-{lto}"
        flags = [f'-DLABEL="{label}"', f"-fuse-ld={linker}", f"-f{lto}", "-Wl,--gc-sections"]
        flags += ["-ffunction-sections", "-fdata-sections"]
        sources = ["template_main.cpp", "template_other.cpp"]
        targets[label] = lab.start(lab.build(sources, *flags, cc=cc, name=label))
    tracer = lab.trace("-p", ",".join(str(target.pid) for target in targets.values()), *markers)
    assert {target.cue() for target in targets.values()} == {"11"}
    report = tracer.stop()
    for label in targets:
        assert report.counts(label, category="shared") == {"calls": 3}
        assert report.counts(label, category="inlined") == {"calls": 2}
        assert report.counts(label, category="thrown") == {"calls": 1}


def test_kinds_of_executable(lab, markers):
    kinds = ["-pie", "-no-pie", "-static", "-static-pie", "-s", "-fuse-ld=lld"]
    targets = [lab.start(lab.build("pairing.c", kind, name=f"as{kind}")) for kind in kinds]
    tracer = lab.trace(*(f"-p{target.pid}" for target in targets), *markers)
    # The total's digits tell which of them went uncounted.
    for digit, target in enumerate(targets):
        target.cue(f"flood {2**digit}")
    assert f"{tracer.stop().calls()['flood']:b}" == "1" * len(kinds)


def test_locals_in_the_red_zone_survive(lab, markers):
    for cc in ("gcc", "clang"):
        target = lab.start(lab.build("marker_places.c", cc=cc, name=cc))
        untraced = target.cue("red-zone 2000")
        tracer = lab.trace("-p", target.pid, *markers)
        assert target.cue("red-zone 2000") == untraced
        assert tracer.stop().calls() == {"leaf": 2000}


def test_names_on_untouched_pages(lab, markers):
    report = lab.stat(*markers, "--", lab.build("marker_places.c"), cues=["untouched 5"])
    assert report.calls() == {"static name": 5, "far name": 5}


def test_the_c_example(lab, markers):
    report = lab.stat(*markers, "--", lab.build(ROOT / "examples/service.c"), 100)
    calls = report.calls()
    assert calls.items() >= {"request": 100, "GET /product": 80, "POST /checkout": 20}.items()
    assert report.node("POST /checkout", "query")["calls"] == 40
    assert report.node("GET /product", "render")["calls"] == 80


def test_the_cxx_example(lab, markers):
    report = lab.stat(*markers, "--", lab.build(ROOT / "examples/search.cpp"), 50)
    assert report.calls().items() >= {"query": 50, "parse": 50, "scan": 196, "queued": 196}.items()
    assert [(row["name"], row["count"]) for row in report["instants"]] == [("rejected", 1)]
