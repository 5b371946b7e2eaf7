"""usdt/scopetop.h by itself: what compilers and other tools make of it."""

import re

import pytest
from harness import FIXTURES, check, need

STRICT = "-pedantic -Wconversion -Wsign-conversion -Wshadow -Wcast-qual -Wundef".split()
DIALECTS = [(cc, std) for cc in ("gcc", "clang") for std in ("c99", "c11")]
DIALECTS += [(cc, f"c++{year}") for cc in ("g++", "clang++") for year in (11, 14, 17, 20)]


def build(lab, cc, *flags):
    source = lab.copy(FIXTURES / "every_marker.c", "every.cpp" if "++" in cc else "every.c")
    return lab.build(source, *STRICT, *flags, cc=cc)


def probes(binary):
    return set(re.findall(r"Provider: (\w+)\s+Name: (\w+)", check(need("readelf"), "-n", binary)))


@pytest.mark.rootless
@pytest.mark.parametrize("cc, std", DIALECTS)
def test_builds_without_a_warning_and_evaluates_nothing(lab, cc, std):
    binary = build(lab, cc, f"-std={std}")
    assert lab.start(binary).cue() == "enabled 0 evaluated 0"
    kinds = "begin end async_begin async_end instant value duration".split()
    assert probes(binary) >= {("scopetop", kind) for kind in kinds}


@pytest.mark.rootless
@pytest.mark.parametrize("cc, std", [pair for pair in DIALECTS if pair[1] in ("c99", "c++11")])
def test_compiles_away(lab, cc, std):
    binary = build(lab, cc, f"-std={std}", "-DSCOPETOP_DISABLE", "-g0")
    assert lab.start(binary).cue() == "enabled 0 evaluated 0"
    assert not probes(binary)
    assert "scopetop" not in check(need("nm"), binary)
    assert b"triggered" not in binary.read_bytes()


@pytest.mark.rootless
@pytest.mark.parametrize("arguments", ['"key"', '"a", 1, "b", 2, "c", 3, "d", 4, "e", 5'])
def test_wrong_number_of_arguments_is_explained(lab, arguments):
    source = lab.dir / "wrong.c"
    source.write_text(
        f'#include <scopetop.h>\nvoid f(void) {{ SCOPETOP_SCOPE("a", "b", {arguments}); }}'
    )
    with pytest.raises(AssertionError, match="up_to_four_pairs"):
        lab.build(source, "-c")


def test_bpftrace_counts_begins(lab):
    binary = lab.build("pairing.c")
    target = lab.start(binary)
    program = f"usdt:{binary}:scopetop:begin {{ @[str(arg1)] = count(); }}"
    # It announces its probes before it attaches them; an interval fires only afterwards.
    program += ' interval:ms:20 /!@armed/ { @armed = 1; printf("ready\\n"); }'
    command = (need("bpftrace"), "-q", "-B", "line", "-p", target.pid, "-e", program)
    bpftrace = lab.spawn(*command)
    assert bpftrace.until_ready() == ""
    target.cue("nest 50")
    target.finish()
    counts = dict(re.findall(r"@\[(\w+)\]: (\d+)", bpftrace.finish()))
    assert counts == {"outer": "50", "inner": "150"}
