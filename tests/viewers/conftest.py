"""Tests in which other programs read our exports. They share the end-to-end tests' harness."""

import os

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


@pytest.fixture
def lab(request):
    if os.geteuid() != 0 and not request.node.get_closest_marker("rootless"):
        pytest.skip("tracing needs root: run `sudo make test-viewers`")
    with harness.new_lab() as lab:
        yield lab
