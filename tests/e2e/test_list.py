"""`list`, and through it how symbols are found. Nothing here is traced."""

import json
import lzma
import os
import platform
import re
import struct

import binaries
import pytest
from binaries import listing
from harness import check, need

pytestmark = pytest.mark.rootless


def line_of(source, text):
    lines = (binaries.SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def failure(lab, *args, status=1, **options):
    done = lab.run("list", *args, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def test_functions_with_their_caveats(lab):
    scopes, skipped = listing(lab, binaries.program(lab))
    assert scopes["specialised"]["symbol"].startswith("specialised.constprop")
    assert scopes["reduced"]["symbol"].startswith("reduced.") and not scopes["reduced"]["note"]
    assert scopes["other_name"]["aliases"] == ["plain"] and "plain" not in scopes
    assert "only as .part" in scopes["split"]["note"]
    assert "inlined in places" in scopes["sometimes_inlined"]["note"]
    assert "IFUNC" in scopes["chosen"]["note"] and scopes["resolve"]["sites"]
    assert "inlined into" in skipped["only_inlined"]["reason"]
    assert {"_start", "has_cold.cold", "sizeless"} <= set(skipped)
    assert [site["role"] for site in scopes["hidden"]["sites"]] == ["enter", "leave"]


@pytest.mark.parametrize("cc, flag", [("gcc", "-gz"), ("gcc", "-flto"), ("clang", "-gdwarf-5")])
def test_file_and_line(lab, cc, flag):
    flags = ("-shared", "-fPIC", "-DALONE", "-Wno-unknown-attributes", flag)
    row = listing(lab, lab.build("binaries/library.c", *flags, cc=cc))[0]["in_library"]
    assert row["source_file"].endswith("/library.c")
    assert row["source_line"] == line_of("library.c", "long in_library")


def test_the_table(lab):
    done = lab.run("list", binaries.program(lab))
    row = rf"^hidden +\d+ +2 .* names.c:{line_of('names.c', 'hidden')} +\(long int x\) -> long int$"
    assert re.search(row, done.stdout, re.M)
    assert re.search(r"^CANNOT BE TRACED.*\n(.+\n)*_start .*not called$", done.stdout, re.M)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_arm64_library_on_any_host(lab):
    source = lab.dir / "arm.c"
    source.write_text(
        '#include "scopetop.h"\nint f(int x) { SCOPETOP_SCOPE("arm", "block", "x", x); return x; }'
    )
    flags = ("--target=aarch64-linux-gnu", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld")
    scopes, _ = listing(lab, lab.build(source, *flags, cc="clang"))
    assert scopes["block"]["keys"] == ["x"] and scopes["f"]["sites"][0]["role"] == "enter"


def cross_listing(lab, text, *flags, target="x86_64"):
    source = lab.dir / "cross.c"
    source.write_text(text)
    flags = (f"--target={target}-linux-gnu", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld", *flags)
    return listing(lab, lab.build(source, *flags, cc="clang"))[0]


@pytest.mark.parametrize(
    "code, text, flags",
    [
        ("managed-runtime", "void JVM_FindSignal(void) {}", ()),
        ("managed-runtime", 'int x __attribute__((section(".go.buildinfo")));', ()),
        (
            "cancels-threads",
            'void pthread_setcanceltype(void) {} int x __attribute__((section(".gcc_except_table")));',
            (),
        ),
        ("text-relocations", 'asm(".text; .quad elsewhere");', ("-Wl,-z,notext",)),
        ("writable-code", "", ("-Wl,--omagic",)),
        ("restartable-sequences", 'int x __attribute__((section("__rseq_cs")));', ()),
        ("other-processor", "", ()),
    ],
)
def test_why_a_file_cannot_be_patched(lab, code, text, flags):
    target = "aarch64" if code == "other-processor" else "x86_64"
    row = cross_listing(lab, text + "int f(int x) { return x + 1; }", *flags, target=target)["f"]
    assert (row["patchable"], row["patch_code"]) == (False, code) and row["patch_reason"]


def test_why_a_function_cannot_be_patched(lab):
    wide, wall = "movl $1, %eax", ".fill 200, 1, 0x50; ret"
    bodies = {
        "before": wall,
        "roomy": f"{wide}; {wide}; {wide}; ret",
        "tight_entry": f"incl (%rdi); jz 1f; {wide}; ret; 1: {wide}; ret",
        "tight_exit": f"{wide}; incl (%rdi); jz 1f; ret; 1: ret",
        "jumper": f"{wide}; {wide}; jmp tight_exit",
        "after": wall,
    }
    text = "".join(
        f'asm(".text; .type {name}, @function; {name}: {body}; .size {name}, . - {name}");\n'
        for name, body in bodies.items()
    )
    scopes = cross_listing(lab, text)
    assert {name: scopes[name]["patch_code"] for name in list(bodies)[1:-1]} == {
        "roomy": None,
        "tight_entry": "no-room-at-entry",
        "tight_exit": "no-room-at-exit",
        "jumper": "no-room-in-callee",
    }


def test_markers_and_usdt_probes(lab):
    scopes, _ = listing(lab, lab.build("selectors.c"))
    assert (scopes["marked"]["category"], scopes["marked"]["option"]) == ("db", "-m")
    assert "table" in scopes["marked"]["keys"]
    assert scopes["shop:query"]["probes"] == ["query__start", "query__done"]
    assert scopes["shop:verbose"]["kind"] == "instant"
    assert not [name for name in scopes if name.startswith("scopetop:")]


@pytest.mark.parametrize(
    "flags", ["-no-pie", "-static-pie", "-fuse-ld=lld", "-Wl,-z,pack-relative-relocs"]
)
def test_marker_text_under_each_kind_of_relocation(lab, flags):
    assert listing(lab, lab.build("selectors.c", flags), "db:mark*")[0].keys() == {"marked"}


def test_markers_of_a_later_layout_are_refused(lab):
    binary = lab.build("selectors.c")
    header = (binaries.FIXTURES / "../../usdt/scopetop.h").read_text()
    magic = int(re.search(r"SCOPETOP_MAGIC_ (0x\w{16})", header)[1], 16)
    now, later = (struct.pack("<QI", magic, layout) for layout in (1, 200))
    binary.write_bytes(binary.read_bytes().replace(now, later))
    scopes, skipped = listing(lab, binary)
    assert "marked" not in scopes
    assert skipped["markers of selectors"]["code"] == "newer-markers"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the operands are x86-64's")
def test_a_note_whose_code_was_dropped_is_ignored(lab):
    flags = ("-no-pie", "-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=lld")
    binary = lab.build("binaries/operands.c", *flags)
    notes = check("readelf", "-n", binary)
    at = binary.read_bytes().index(b"form\0dropped\0") - 24
    assert "Name: dropped" in notes
    with open(binary, "r+b") as file:
        file.seek(at)
        file.write(struct.pack("<Q", 8))
    scopes, skipped = listing(lab, binary, "form:*")
    assert len(scopes) == 11 and "form:dropped" not in {**scopes, **skipped}


def test_a_process_and_its_libraries(lab):
    binary = lab.build("selectors.c", binaries.library(lab), name="a b/selectors")
    library = binaries.library(lab)
    target = lab.start(binary, env={**os.environ, "LD_PRELOAD": str(library)})
    scopes, _ = listing(lab, "-p", target.pid, "*l[io][bo]*")
    assert scopes["lookup"]["file"] == str(binary) and scopes["in_library"]["file"] == str(library)
    names = listing(lab, "-p", target.pid, "libshop:versioned")[0].keys()
    assert names == {"versioned", "versioned@V1"}


def test_a_file_that_cannot_be_read_is_in_the_diagnostics(lab):
    source = lab.dir / "mapper.c"
    source.write_text("""
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/mman.h>
        int main(int argc, char **argv) {
            if (argc > 1)
                mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
            puts("ready");
            fflush(stdout);
            return getchar();
        }""")
    program, damaged = lab.build(source), lab.dir / "damaged.so"
    damaged.write_bytes(program.read_bytes()[:20])

    def run(*mapped):
        done = lab.run("list", "-p", lab.start(program, *mapped).pid, "main", "--format", "json")
        return json.loads(done.stdout)["diagnostics"], done.stderr

    assert run() == ([], "")
    (entry,), stderr = run(damaged)
    assert entry["code"] == "file-unreadable" and str(damaged) in entry["text"]
    assert stderr == f"scopetop: warning: {entry['text']}\n"


@pytest.mark.parametrize("place", ["names.debug", ".debug/names.debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_must_match(lab, place, build_id):
    other = binaries.program(lab, f"-Wl,--build-id={build_id}", "-O1").rename(lab.dir / "other")
    binary = binaries.program(lab, f"-Wl,--build-id={build_id}")
    binaries.split_debug(binary, lab.dir / place)
    check("objcopy", f"--add-gnu-debuglink={lab.dir / place}", binary)
    assert listing(lab, binary, "hidden")[0]["hidden"]["source_line"]
    binaries.split_debug(other, lab.dir / place)
    assert "names.debug was refused" in failure(lab, binary, "hidden")


def test_a_debug_file_by_build_id(lab):
    binary = binaries.program(lab)
    name = binaries.build_id(binary)
    binaries.split_debug(binary, lab.dir / f"store/.build-id/{name[:2]}/{name[2:]}.debug")
    assert "is stripped" in failure(lab, binary, "hidden")
    environment = {**os.environ, "SCOPETOP_DEBUG_DIR": str(lab.dir / "store")}
    assert "hidden" in listing(lab, binary, env=environment)[0]


def test_debuginfod_only_when_configured(lab):
    if "libdebuginfod.so.1" not in check("/sbin/ldconfig", "-p"):
        pytest.skip("libdebuginfod1 is not installed")
    binary = binaries.program(lab)
    binaries.split_debug(binary, lab.dir / f"server/buildid/{binaries.build_id(binary)}/debuginfo")
    environment = {"DEBUGINFOD_CACHE_PATH": str(lab.dir / "cache")}
    assert "DEBUGINFOD_URLS" in failure(lab, binary, "hidden", env=environment)
    environment["DEBUGINFOD_URLS"] = f"file://{lab.dir}/server"
    assert "hidden" in listing(lab, binary, env=environment)[0]


def test_mini_debug_info(lab):
    binary, mini = binaries.program(lab), lab.dir / "mini"
    binaries.split_debug(binary, mini)
    check("strip", "--strip-debug", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    check("objcopy", f"--add-section=.gnu_debugdata={mini}", binary)
    assert listing(lab, binary, "hidden")[0]["hidden"]["sites"]


@pytest.mark.parametrize("text_pointer", ["kept", "zero"])
def test_stripped_go(lab, text_pointer):
    symbols = check("nm", "-S", lab.build_go("binaries/names.go"))
    binary = lab.build_go("binaries/names.go")
    check("strip", binary)
    if text_pointer == "zero":
        at = int(re.search(r"\.gopclntab +\S+ +\S+ +(\S+)", check("readelf", "-SW", binary))[1], 16)
        with open(binary, "r+b") as file:
            file.seek(at + 24)
            file.write(bytes(8))
    scopes, skipped = listing(lab, binary)
    row = scopes["main.(*Cart).Add"]
    assert re.search(rf"^0*{row['address']:x} \S+ T main.\(\*Cart\).Add$", symbols, re.M)
    assert row["source_line"] in {line_of("names.go", ") Add(") + i for i in (0, 1)}
    assert skipped["runtime.morestack"]["code"] == "go-assembly"
    wrappers = {int(at, 16) for at in re.findall(r"^(\S+) .*\.abi0$", symbols, re.M)}
    if platform.machine() == "x86_64":
        assert wrappers and not wrappers & {row["address"] for row in scopes.values()}


def test_a_file_answers_to_a_link_beside_it(lab):
    binary = binaries.program(lab)
    (lab.dir / "server").symlink_to(binary.name)
    assert listing(lab, binary, "server:hidden")[0].keys() == {"hidden"}
    assert "nothing matches" in failure(lab, binary, "client:hidden")


def test_names_stay_inert(lab):
    binary = binaries.program(lab)
    binary.write_bytes(binary.read_bytes().replace(b"has_cold\0", b'h\x1b[2J\xff"x\0'))
    assert 'h\\x1b[2J\\xff"x' in listing(lab, binary)[0]
    assert "\x1b" not in lab.run("list", binary).stdout


@pytest.mark.parametrize("place", ["beside", "where it was built", "shared"])
def test_a_pipe_that_debug_information_names_is_not_opened(lab, place):
    (lab.dir / "one.c").write_text("int main(int count, char **words) { return !words[count]; }\n")
    (lab.dir / "elsewhere").mkdir()
    check(need("gcc"), "-g", "-gsplit-dwarf", "-c", "one.c", cwd=lab.dir)
    check(need("gcc"), "one.o", "-o", "elsewhere/one", cwd=lab.dir)
    program = lab.dir / "elsewhere/one"
    assert "int count" in lab.run("list", program, "main").stdout

    (lab.dir / "one.dwo").unlink()
    pipe = lab.dir / ("one.dwo" if place == "where it was built" else "elsewhere/one.dwo")
    if place == "shared":
        pipe = lab.dir / "common"
        (lab.dir / "link").write_bytes(bytes(pipe) + b"\0" + b"i" * 20)
        check("objcopy", f"--add-section=.gnu_debugaltlink={lab.dir / 'link'}", program)
    os.mkfifo(pipe)
    done = lab.run("list", program, "main")
    assert done.returncode == 0 and "main" in done.stdout and "one.c" not in done.stdout


def test_bad_input(lab):
    binary = binaries.program(lab)
    image = binary.read_bytes()
    files = {
        "is not an ELF file": b"",
        "the interpreter": b"#!/bin/sh\n",
        "damaged": image[: len(image) // 2],
        "another kind of machine": image[:18] + b"\x08\0" + image[20:],
        "object or core file": image[:16] + b"\x01\0" + image[18:],
    }
    for words, content in files.items():
        (lab.dir / "bad").write_bytes(content)
        assert words in failure(lab, "bad")
    os.mkfifo(lab.dir / "pipe")
    assert "is not an ELF file" in failure(lab, "pipe")
    assert "No such file" in failure(lab, "absent")
    assert "write -p 123" in failure(lab, "123")
    ended = lab.spawn("true")
    ended.wait()
    assert str(ended.pid) in failure(lab, "-p", ended.pid)
    assert "did you mean 'hidden'" in failure(lab, binary, "hiden")
    assert "give a FILE" in failure(lab, status=2)
    assert "quote a pattern" in failure(lab, binary, "a", "b", status=2)
    assert "overwrite" in failure(lab, binary, "-o", binary, status=2)
    assert binary.read_bytes() == image


def test_a_long_list_agrees_with_short_ones(lab):
    """From 1,024 functions on, several threads decode them, and remember instructions."""
    program = lab.copy(need("redis-server"))

    def sites(*pattern):
        rows = [row for part in binaries.listing(lab, program, *pattern) for row in part.values()]
        return {r["address"]: (r["sites"], r["code"], r["patch_reason"]) for r in rows}

    whole, parts = sites(), [sites(f"[{letters}]*") for letters in ("a-c", "d-k", "l-q", "r", "s")]
    assert len(whole) > 2048 and max(map(len, parts)) < 1024
    assert all(part.items() <= whole.items() for part in parts)
