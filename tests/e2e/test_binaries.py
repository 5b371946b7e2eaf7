"""Functions and probes are found under the names that people know, however the file was made."""

import platform

import binaries
import pytest
from harness import PATCH_ALL, check


def functions(*patterns):
    return [word for pattern in patterns for word in ("-f", pattern)]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-static", "-static-pie", "-fuse-ld=lld"])
def test_kinds_of_program(lab, flags):
    selectors = functions("plain", "other_name", "hidden", "specialised", "reduced", "has_cold")
    report = lab.stat(*selectors, "-f", "chosen", "--", binaries.program(lab, flags))
    assert report.calls() == {
        "plain": 11,
        "hidden": 12,
        "specialised": 13,
        "reduced": 14,
        "has_cold": 16,
        "chosen": 23,
    }


@pytest.mark.parametrize("flags", ["-Wl,-z,now", "-Wl,-Ttext-segment=0x7100000000"])
def test_a_stripped_library(lab, flags):
    binary = lab.build("binaries/names.c", binaries.library(lab, "-s", flags), "-Wl,-z,now")
    report = lab.stat(*functions("in_library", "libshop:versioned", "chosen"), "--", binary)
    assert report.calls() == {"in_library": 20, "versioned": 21, "versioned@V1": 22, "chosen": 23}


@pytest.mark.parametrize("name, calls", [("versioned@V1", 22), ("versioned@@V2", 21)])
def test_one_version(lab, name, calls):
    binary = lab.build("binaries/names.c", binaries.library(lab))
    assert lab.stat("-f", name, "--", binary).calls() == {name: calls}


def test_a_wide_glob_traces_the_rest_and_explains_its_skips(lab):
    report = lab.stat("-f", "names:*", "--", binaries.program(lab))
    assert report.counts("has_cold") == {"calls": 16} and report.counts("split") == {"calls": 15}
    codes = {"_start": "not-a-function", "has_cold.cold": "part-of-function", "sizeless": "no-size"}
    assert report.skipped().items() >= codes.items()


def test_arguments_take_their_types_from_debug_information(lab):
    selectors = ("-f", "typed", "--by", "arg0", "--arg", "arg1", "-f", "many", "--by", "arg9")
    report = lab.stat(*selectors, "--", binaries.program(lab))
    assert report.calls() == {"-2": 18, "-9": 19}
    assert report.scope("typed")["slowest"][0]["args"] == {"arg0": -2, "arg1": 200}


def test_a_cast_stands_in_for_debug_information(lab):
    report = lab.stat("-f", "typed", "--by", "int(arg0)", "--", binaries.program(lab, "-g0"))
    assert report.calls() == {"-2": 18}


def test_a_span_ends_at_a_tail_callees_exit_only_for_its_own_calls(lab):
    report = lab.stat("--span", "s=jumps..jumps%return", "--", binaries.program(lab))
    assert report.calls() == {"s": 4}


def test_86000_functions_and_a_6000_character_name(lab):
    names = [f"_ZN4shop6f{i:05}Ev" for i in range(86000)] + [f"_Z6000{'x' * 6000}v"]
    text = [f".type {n},%function\n{n}: nop\nret\n.size {n},.-{n}\n" for n in names]
    text += [f".globl {n}\n" for n in names[-2:]] + ['.section .note.GNU-stack,""\n']
    (lab.dir / "many.s").write_text("".join(text))
    first, second = names[-2:]
    calls = f"{first}(); {second}(); {second}();"
    (lab.dir / "main.c").write_text(f"void {first}(), {second}(); int main() {{ {calls} }}")
    binary = lab.build([lab.dir / "main.c", lab.dir / "many.s"], "-g0")
    report = lab.stat("-f", "shop::f8599?", "-f", "xxxx*", "--", binary)
    assert report.calls() == {"shop::f85999": 1, "x" * 6000: 2}


def test_symbols_by_debug_link(lab):
    binary = binaries.program(lab)
    binaries.split_debug(binary, lab.dir / "names.debug")
    check("objcopy", "--add-gnu-debuglink=names.debug", binary, cwd=lab.dir)
    assert lab.stat("-f", "hidden", "--", binary).calls() == {"hidden": 12}


@pytest.mark.parametrize(
    "root, place", [("empty", "jail/bin"), ("jail", "jail/bin"), ("jail", "jail/usr/lib/debug/bin")]
)
def test_a_debug_link_after_chroot(lab, root, place):
    (lab.dir / "empty").mkdir()
    binary = lab.build("binaries/jailed.c", name="jail/bin/jailed")
    debug = lab.dir / place / "jailed.debug"
    binaries.split_debug(binary, debug)
    check("objcopy", f"--add-gnu-debuglink={debug}", binary)
    target = lab.start(binary, root)
    tracer = lab.trace("-p", target.pid, "-f", "work")
    target.cue()
    assert tracer.stop().calls() == {"work": 1}


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_functions_are_one_row_that_says_so(lab, linker):
    flags = ("-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all")
    binary = lab.build("binaries/folded.c", *flags)
    report = lab.stat("-f", "save_user", "--by", "user", "--", binary)
    assert report.calls() == {"7": 3, "8": 100}
    assert "shares its code with ping" in report.scope("save_user", group="7")["note"]
    report = lab.stat("-f", "ping", "-f", "save_user", "--", binary)
    assert report.calls() == {"ping": 103}
    assert "shares its code with save_user" in report.scope("ping")["note"]
    offered = [] if PATCH_ALL else ["peer", "retval"]
    assert list(report.scope("ping")["slowest"][0]["args"]) == offered


def test_cxx_names(lab):
    selectors = functions("shop::price", "shop::label", "shop::twice", "shop::Cart::size() const")
    selectors += functions("shop::Cart::operator[]", "shop::Cart::operator()", "_ZN4shop4CartC?Ev")
    selectors += functions("shop::Cart::operator*", "*::~Cart")
    assert lab.stat(*selectors, "--", lab.build("binaries/names.cpp")).calls() == {
        "shop::price(int)": 2,
        "shop::price(double)": 3,
        "shop::label": 4,
        "shop::twice<int>": 5,
        "shop::twice<long>": 6,
        "shop::Cart::size() const": 8,
        "shop::Cart::operator[]": 9,
        "shop::Cart::operator()": 9,
        "shop::Cart::operator*": 9,
        "shop::Cart::Cart": 1,
        "shop::Cart::~Cart": 1,
        "shop::Cart::~Cart [deleting]": 1,
    }


@pytest.mark.parametrize(
    "flags, generic", [((), "same"), (("-Csymbol-mangling-version=v0",), "same::<u64>")]
)
def test_rust_names(lab, flags, generic):
    binary = lab.build("binaries/names.rs", "-O", *flags)
    report = lab.stat(*functions("names::cart::total", "*::cart::same"), "--", binary)
    assert report.calls() == {"names::cart::total": 7, f"names::cart::{generic}": 7}


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["whole", "stripped"])
def test_go_names_and_arguments(lab, flags):
    selectors = ("-f", "main.(*Cart).Add", "--by", "str(arg1)", "-f", "main.c*")
    report = lab.stat(*selectors, "--", lab.build_go("binaries/names.go", *flags))
    assert report.calls() == {"apple": 5, "pear": 4, "main.count": 9}


def test_a_go_package_with_a_dot_in_its_name(lab):
    (lab.dir / "yaml.v3").mkdir()
    (lab.dir / "go.mod").write_text("module shop\n")
    (lab.dir / "yaml.v3/yaml.go").write_text("package yaml\n//go:noinline\nfunc Load() {}\n")
    (lab.dir / "main.go").write_text('package main\nimport "shop/yaml.v3"\nfunc main() { yaml.Load() }')
    binary = lab.build_go(lab.dir / "main.go", "-trimpath")
    for name in ("shop/yaml.v3.Load", "shop/yaml%2ev3.Load"):
        assert lab.stat("-f", name, "--", binary).calls() == {"shop/yaml.v3.Load": 1}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has long nops")
def test_usdt_on_long_nops(lab):
    binary = lab.build("binaries/long_nops.c")
    report = lab.stat("-u", "nop:*", "--by", "arg0", "--", binary)
    names = ("five", "ten", "five_in_leaf", "one_and_five_in_leaf")
    counts = {(row["name"], row["group"]): row["count"] for row in report["instants"]}
    assert counts == {(f"nop:{n}", g): 100 if "leaf" in n else 50 for n in names for g in "01"}
    assert report.stdout == check(binary)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the operands are x86-64's")
def test_every_form_of_operand(lab):
    binary = lab.build("binaries/operands.c", "-no-pie")
    report = lab.stat("-u", "form:*", "--by", "arg0", "--", binary)
    rows = [row for row in report["scopes"] if row["calls"] == 1]
    assert len(rows) == 10
    assert [row["group"] for row in rows] == [row["name"].split("=")[1] for row in rows]
    assert report.skipped() == dict.fromkeys(("form:unreadable", "form:dropped"), "unreadable-argument")
    assert lab.stat("-u", "form:unreadable", "--", binary).calls() == {"form:unreadable": 1}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has the long nop")
@pytest.mark.parametrize("left", [1, 9, 10])
def test_a_long_nop_at_the_end_of_a_page(lab, left):
    binary = lab.build("semaphore.c", f'-DBYTES_LEFT="{left}"')
    report = lab.stat("-u", "app:tick", "--", binary, cues=[""] * 3)
    assert [row["count"] for row in report["instants"]] == [3]
