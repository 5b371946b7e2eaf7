"""Plans every function of real files, and has objdump and the unwind tables judge each site."""

import glob
import os
import platform
import re
import subprocess
from collections import Counter

import pytest
from harness import BUILD, check, need

pytestmark = pytest.mark.rootless

MACHINE = platform.machine()
LIBRARIES = f"/usr/lib/{MACHINE}-linux-gnu"
FILES = {
    "postgres": ("/usr/lib/postgresql/*/bin/postgres", MACHINE),
    "libc": (f"{LIBRARIES}/libc.so.6", MACHINE),
    "libstdc++": (f"{LIBRARIES}/libstdc++.so.6", MACHINE),
    "rust": (f"{LIBRARIES}/libstd-*.so", MACHINE),
    "lld": ("/usr/lib/llvm-*/bin/lld", MACHINE),
    "go": ("/usr/lib/go/bin/gofmt", MACHINE),
    "arm64-libc": ("/usr/aarch64-linux-gnu/lib/libc.so.6", "aarch64"),
}
# Any other file, such as libLLVM, which takes objdump a minute.
if "SCOPETOP_SITES_FILE" in os.environ:
    FILES["chosen"] = (os.environ["SCOPETOP_SITES_FILE"], MACHINE)

EMULATED = {
    "x86_64": r"(bnd |addr32 )?(j(?!rcxz)\w+|call) +[0-9a-fx]+( |$)|push +%r\w+$|nop$|pause$",
    "aarch64": r"(b|bl|b\.\w+|br|blr|ret|[ct]bn?z|adrp?)(\s|$)",
}
UNSAFE = {
    "x86_64": r"(lock|notrack|rep[nz]* (?!ret)|cs|ds|data16|v|k|syscall|int|hlt|ud|cpuid|\(bad\))"
    r"|.*%[fg]s:",
    "aarch64": r"(ld\w*x[rp]|st\w*x[rp]|ldar|stlr|svc|msr|brk|udf|aut|pac|bti|reta|\.inst)",
}


def disassemble(path, machine, wanted):
    """The text of each instruction that starts at one of these addresses."""
    command = [need(f"{machine}-linux-gnu-objdump"), "-d", "--no-show-raw-insn", path]
    found = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as objdump:
        for line in objdump.stdout:
            address, _, text = line.partition(":\t")
            if address.lstrip() in wanted:
                found[address.lstrip()] = text.strip()
    assert objdump.returncode == 0
    return found


@pytest.mark.parametrize("name", FILES)
def test_every_site_is_on_a_safe_instruction(name):
    pattern, machine = FILES[name]
    paths = sorted(glob.glob(pattern)) or pytest.skip(f"there is no {pattern}")
    lines = [line.split() for line in check(BUILD / "dump_sites", paths[-1], 100).splitlines()]
    kinds = Counter(words[0] for words in lines)
    sites = {tuple(words[1:]) for words in lines if words[0] == "site"}
    instructions = disassemble(paths[-1], machine, {site[0] for site in sites})

    assert kinds["function"] > 1000 and kinds["refused"] < kinds["function"] / 100
    for vaddr, role, cost, _, frame in sites:
        assert vaddr in instructions, f"the {role} site at {vaddr} is inside an instruction"
        text = instructions[vaddr]
        assert not re.match(UNSAFE[machine], text), (vaddr, text)
        if cost == "emulated":
            assert re.match(EMULATED[machine], text), (vaddr, text)
        assert frame != "different", f"the unwind tables have another frame at {vaddr}: {text}"

    entries = Counter(cost for _, role, cost, *_ in sites if role == "enter")
    assert entries["emulated"] > entries["stepped"]
    frames = Counter(site[-1] for site in sites)
    assert frames["same"] > len(sites) / 2 and frames["wrong-tables"] < len(sites) / 100, frames
