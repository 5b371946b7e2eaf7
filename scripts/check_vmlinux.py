"""Checks that each member of a hand-written kernel type is in a kernel's BTF, in the same shape.

check_vmlinux.py BPFTOOL KERNEL_BTF HEADER CLANG FLAG...
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

Type = dict[str, Any]
ALIASES = ("TYPEDEF", "CONST", "VOLATILE", "RESTRICT", "TYPE_TAG")
RECORDS = ("STRUCT", "UNION")


class Btf:
    def __init__(self, bpftool: str, path: str) -> None:
        dump = subprocess.check_output([bpftool, "--json", "btf", "dump", "file", path])
        self.types: dict[int, Type] = {each["id"]: each for each in json.loads(dump)["types"]}

    def struct(self, name: str) -> Type | None:
        found = (t for t in self.types.values() if t["kind"] == "STRUCT" and t["name"] == name)
        return next(found, None)

    def resolve(self, type_id: int) -> Type:
        while self.types[type_id]["kind"] in ALIASES:
            type_id = self.types[type_id]["type_id"]
        return self.types[type_id]

    def members(self, record: Type) -> Iterator[tuple[str, Type]]:
        """Looks through anonymous members, as libbpf's relocation does."""
        for member in record["members"]:
            inner = self.resolve(member["type_id"])
            if member["name"] != "(anon)":
                yield member["name"], inner
            elif inner["kind"] in RECORDS:
                yield from self.members(inner)

    def shape(self, of: Type) -> str:
        if of["kind"] == "ARRAY":
            return f"array of {self.shape(self.resolve(of['type_id']))}"
        if of["kind"] in ("INT", "ENUM"):
            return f"{of['size']}-byte integer"
        return str(of["kind"]).lower()


def differences(path: str, ours: Btf, our: Type, kernel: Btf, their: Type) -> Iterator[str]:
    theirs = dict(kernel.members(their))
    for name, member in ours.members(our):
        if name not in theirs:
            yield f"{path}.{name} is not in the kernel"
        elif (shape := ours.shape(member)) != (real := kernel.shape(theirs[name])):
            yield f"{path}.{name}: {shape} here, {real} in the kernel"
        elif member["kind"] in RECORDS and member["name"] == "(anon)":
            yield from differences(f"{path}.{name}", ours, member, kernel, theirs[name])


def main(bpftool: str, kernel_btf: str, header: str, *compiler: str) -> int:
    names = re.findall(r"^struct (\w+) \{", Path(header).read_text(), re.MULTILINE)
    # A type reaches the object's BTF only if something has it.
    source = f'#include "{header}"\n' + "".join(f"struct {name} a_{name};\n" for name in names)
    with tempfile.NamedTemporaryFile() as built:
        command = [*compiler, "-c", "-o", built.name, "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        ours = Btf(bpftool, built.name)
    kernel = Btf(bpftool, kernel_btf)

    problems: list[str] = []
    for name in names:
        our, their = ours.struct(name), kernel.struct(name)
        if our and their:
            problems += differences(name, ours, our, kernel, their)
        else:
            problems.append(f"struct {name} is not in the kernel")
    print("\n".join(problems) or f"{header}: {len(names)} structs agree with {kernel_btf}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
