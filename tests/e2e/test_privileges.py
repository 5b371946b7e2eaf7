"""Capabilities instead of root."""

import pytest
from harness import SCOPETOP, need
from procfs import patched

OWN_PROCESS = ["bpf", "perfmon"]
ANY_PROCESS = [*OWN_PROCESS, "sys_ptrace", "dac_read_search"]


def as_nobody(capabilities=()):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    ids = ("--reuid=65534", "--regid=65534", "--clear-groups")
    return (need("setpriv"), *ids, f"--inh-caps={granted}", f"--ambient-caps={granted}")


@pytest.fixture
def binary(lab):
    # The checkout may be in a directory that only its owner can enter.
    lab.binary = lab.copy(SCOPETOP)
    lab.dir.chmod(0o1777)
    return lab.build("lifecycle.c")


@pytest.mark.parametrize("owner, capabilities", [("same", OWN_PROCESS), ("other", ANY_PROCESS)])
def test_enough_capabilities(lab, binary, markers, owner, capabilities):
    target = lab.start(*(as_nobody() if owner == "same" else ()), binary)
    selectors = ("-m", "*:*", "-f", "work")
    tracer = lab.trace("-p", target.pid, *markers, *selectors, prefix=as_nobody(capabilities))
    target.cue("work 10")
    target.cue("child 5")
    assert tracer.stop().calls() == {"work": 15, "mark": 15}


def test_a_command_without_root(lab, binary):
    report = lab.stat("--", binary, cues=["work 10"], prefix=as_nobody(OWN_PROCESS))
    assert report.calls() == {"mark": 10}


@pytest.mark.parametrize("missing", ANY_PROCESS)
def test_the_error_names_the_missing_capability(lab, binary, missing):
    binary.chmod(0o700)
    target = lab.start(binary)
    prefix = as_nobody([name for name in ANY_PROCESS if name != missing])
    done = lab.run("stat", "-p", target.pid, "-f", "work", "-d", "1s", prefix=prefix)
    assert done.returncode == 1 and f"CAP_{missing.upper()}" in done.stderr, done.stderr
    assert not patched(target.pid, binary)


def test_a_deleted_library_needs_one_more(lab, binary):
    plugin = lab.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    target = lab.start(binary, plugin)
    target.cue("load")
    plugin.unlink()
    args = ("-p", target.pid, "-f", "libplugin:plugin_work")
    done = lab.run("stat", *args, "-d", "1s", prefix=as_nobody(ANY_PROCESS))
    assert done.returncode == 1 and "CAP_CHECKPOINT_RESTORE" in done.stderr, done.stderr

    tracer = lab.trace(*args, prefix=as_nobody([*ANY_PROCESS, "checkpoint_restore"]))
    target.cue("plugin 10")
    assert tracer.stop().calls() == {"plugin_work": 10}
