"""Fixtures for every end-to-end test. A test needs root unless it is marked `rootless`."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "servers")

import harness  # noqa: E402
import servers  # noqa: E402
from skips import unsupported  # noqa: E402


def pytest_runtest_setup(item):
    if os.geteuid() != 0 and not item.get_closest_marker("rootless"):
        pytest.skip("tracing needs root: run `sudo make test`")


def pytest_collection_modifyitems(items):
    """Those that ask for more time go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture
def lab():
    with harness.new_lab() as lab:
        yield lab


@pytest.fixture(params=["trap", "batch"])
def markers(request):
    """Runs the test once in each marker mode; pass it on as `*markers`."""
    return ("--markers", request.param)


@pytest.fixture
def redis(lab):
    return servers.Redis(lab)


@pytest.fixture
def postgres(lab):
    return servers.Postgres(lab)


@pytest.fixture
def nginx(lab):
    return servers.Nginx(lab)


@pytest.fixture
def cgroup(lab):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2" and "rw" in mount[3].split(",")]
    if not roots:
        unsupported("no writable cgroup2 file system is mounted")
    path = Path(roots[0]) / lab.dir.name
    path.mkdir()
    lab.cleanup.callback(remove_cgroup, path)
    return path


def remove_cgroup(path):
    # A killed process's children may still be on their way out.
    events = path / "cgroup.events"
    harness.wait_until(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
    for directory, _, _ in os.walk(path, topdown=False):
        os.rmdir(directory)
