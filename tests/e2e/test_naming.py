"""Targets as people name them: by name, by unit, by container, and from a list."""

import os
import secrets

import pytest

from harness import need
from terminal import Window


@pytest.fixture
def program(lab):
    """Its name is longer than the kernel keeps, and no other test's."""
    return lab.build("served.c", name=f"served-{secrets.token_hex(6)}")


def failure(lab, *args, **options):
    done = lab.run("stat", *args, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr


def counts_its_work(lab, target, *args, **options):
    tracer = lab.trace(*args, **options)
    target.cue("work 7")
    return tracer.stop().counts("outer") == {"calls": 7}


def test_a_process_by_name(lab, program):
    target = lab.start(program)
    for name in (program.name, program.name[:15], program):
        assert counts_its_work(lab, target, "-p", name)
    assert "outer" in lab.run("list", "-p", program.name, "outer").stdout
    assert f"did you mean '{program.name}'" in failure(lab, "-p", program.name + "x")

    other = lab.start(program)
    error = failure(lab, "-p", program.name)
    assert "2 unrelated" in error and f"{target.pid} (" in error and f"{other.pid} (" in error


def test_waiting_for_a_name(lab, program):
    tracer = lab.trace("-p", program.name, "--wait", wait=False)
    tracer.wait_for("waiting for")
    target = lab.start(program)
    tracer.wait_for("scopetop: tracing")
    target.cue("work 7")
    assert tracer.stop().counts("outer") == {"calls": 7}


def test_giving_up_the_wait_leaves_no_file(lab):
    tracer = lab.scopetop("stat", "-p", secrets.token_hex(7) + "x", "--wait", "-o", "f", wait=False)
    tracer.wait_for("waiting for")
    assert "interrupted" in tracer.stop(status=1).stderr and not (lab.dir / "f").exists()


def start_in(lab, folder, program):
    folder.mkdir(parents=True)
    return lab.start("sh", "-c", 'echo $$ > "$1/cgroup.procs" && exec "$2"', "sh", folder, program)


def test_a_unit(lab, cgroup, program):
    target = start_in(lab, cgroup / f"{program.name}.service", program)
    for name in (program.name, f"{program.name}.service"):
        assert counts_its_work(lab, target, "--unit", name)
    assert f"did you mean '{program.name}.service'" in failure(lab, "--unit", program.name[:-1])


def test_a_container(lab, cgroup, program):
    number = secrets.token_hex(32)
    (cgroup / f"libpod-conmon-{number}.scope").mkdir(parents=True)
    target = start_in(lab, cgroup / f"libpod-{number}.scope", program)
    # The only engine that scopetop can find is this stand-in.
    (lab.dir / "bin").mkdir()
    engine = lab.dir / "bin/podman"
    engine.write_text(f'#!{need("sh")}\nfor last; do :; done\n[ "$last" = api ] && echo {number}\n')
    engine.chmod(0o755)
    env = {**os.environ, "PATH": str(engine.parent)}
    for name in (number[:12], "api"):
        assert counts_its_work(lab, target, "--container", name, env=env)
    assert "no container 'web' is running" in failure(lab, "--container", "web", env=env)


def test_the_picker(lab, program):
    target = lab.start(program)
    window = Window(lab, size=(80, 24))
    window.see("Choose a process")
    window.type(program.name[:15])
    window.see(rf"COMMAND *\n +{target.pid} root [^\n]*\n *\n")
    window.press("Enter")
    window.see(rf"scopetop .*{target.pid}.*Idle.*run_steps")
    window.press("q")
    window.see_end()


def test_leaving_the_picker(lab):
    window = Window(lab)
    window.see("Choose a process")
    window.press("C-c")
    window.see_end()
