"""Builds the programs of tests/fixtures/binaries/ in the shapes that they are shipped in."""

import json

from harness import FIXTURES, check

SOURCES = FIXTURES / "binaries"


def library(lab, *flags):
    script = f"-Wl,--version-script={SOURCES}/library.map,-soname,libshop.so"
    return lab.build("binaries/library.c", "-shared", "-fPIC", script, *flags, name="libshop.so")


def program(lab, *flags):
    """names.c with its library's code inside it."""
    return lab.build(["binaries/names.c", "binaries/library.c"], "-DALONE", *flags)


def split_debug(binary, debug, *flags):
    """Moves the symbols of `binary` to the file `debug`."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    check("objcopy", "--only-keep-debug", *flags, binary, debug)
    check("strip", binary)


def build_id(binary):
    return check("readelf", "-n", binary).split("Build ID: ")[1].split()[0]


def listing(lab, *args, **options):
    """What `list` finds, by name: those that can be traced and those that cannot."""
    done = lab.run("list", *args, "--format", "json", **options)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return [{row["name"]: row for row in found[part]} for part in ("scopes", "skipped")]
