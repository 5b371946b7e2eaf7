"""What root writes stays private, and goes only where the user meant it to."""

import os
import pwd
import socket
import stat

import pytest

from serving import Server

USER, STRANGER = 4242, 4343
SUDO = {**os.environ, "SUDO_UID": str(USER), "SUDO_GID": str(USER + 1)}


def owner_and_mode(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.mark.parametrize(
    "command",
    ["stat -o", "record -o", "record --last 5s -o", "top --command-output"],
)
def test_output_belongs_to_the_user_of_sudo(lab, command):
    path = lab.dir / "out"
    done = lab.run(*command.split(), path, "--", lab.build("served.c"), env=SUDO)
    assert done.returncode == 0, done.stderr
    assert owner_and_mode(path) == (USER, USER + 1, 0o600)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_an_old_file_becomes_private_but_a_redirection_does_not(lab, stream):
    path = lab.dir / "out"
    path.write_text("old")
    path.chmod(0o644)
    with open(path, "w") as out:
        args = ("list", lab.binary, "main", "-o", f"/dev/{stream}")
        assert lab.spawn(lab.binary, *args, **{stream: out}).wait() == 0
    assert "main" in path.read_text() and owner_and_mode(path) == (0, 0, 0o644)
    assert lab.run("list", lab.binary, "main", "-o", path, env=SUDO).returncode == 0
    assert owner_and_mode(path) == (USER, USER + 1, 0o600)


@pytest.mark.parametrize("owner", [STRANGER, USER, 0])
@pytest.mark.parametrize("link_to, name", [("real/old", ""), ("real/new", ""), ("real", "/old")])
def test_only_trusted_links_are_followed(lab, owner, link_to, name):
    (lab.dir / "real").mkdir()
    (lab.dir / "real/old").write_text("precious")
    (lab.dir / "link").symlink_to(link_to)
    os.lchown(lab.dir / "link", owner, owner)
    done = lab.run("list", lab.binary, "main", "-o", f"link{name}", env=SUDO)
    if owner == STRANGER:
        assert done.returncode == 1 and f"link of another user (uid {owner})" in done.stderr
        assert {p.name: p.read_text() for p in (lab.dir / "real").iterdir()} == {"old": "precious"}
    else:
        assert done.returncode == 0 and "main" in (lab.dir / f"{link_to}{name}").read_text()


def test_a_file_left_in_a_shared_folder_is_refused(lab):
    lab.dir.chmod(0o1777)
    (lab.dir / "out").touch()
    os.chown(lab.dir / "out", STRANGER, STRANGER)
    done = lab.run("list", lab.binary, "main", "-o", "out", env=SUDO)
    assert done.returncode == 1 and "file of another user" in done.stderr
    assert (lab.dir / "out").read_text() == ""


def test_a_command_runs_as_the_named_user(lab):
    nobody = pwd.getpwnam("nobody")
    script = 'echo "$(id -u) $(id -G) $USER $HOME"; grep CapEff /proc/self/status'
    done = lab.run("stat", "-o", "out", "--user", "nobody", "--", "sh", "-c", script)
    identity = [str(nobody.pw_uid), str(nobody.pw_gid), "nobody", nobody.pw_dir]
    assert done.stdout.split() == [*identity, "CapEff:", "0" * 16], done.stderr
    assert owner_and_mode(lab.dir / "out") == (0, 0, 0o600)


@pytest.mark.parametrize(
    "args, status, said",
    [
        (("--user", "no-such-user", "--", "true"), 1, "there is no user 'no-such-user'"),
        (("--user", "nobody", "-p", "no-such-program"), 2, "--user needs a command"),
    ],
)
def test_a_bad_user(lab, args, status, said):
    done = lab.run("stat", *args)
    assert done.returncode == status and said in done.stderr


def test_a_scrape_gets_through_slow_clients(lab):
    target = lab.start(lab.build("served.c"))
    server = Server(lab, "-p", target.pid)
    target.cue("work 5")
    for _ in range(3):
        for _ in range(64):
            client = lab.cleanup.enter_context(socket.create_connection(server.address))
            client.sendall(b"GET /met")
        assert server.calls("outer") == 5
