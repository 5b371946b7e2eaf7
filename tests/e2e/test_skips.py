"""Which skips CI accepts."""

import os
import re
import sys

import pytest

TESTS = """
import pytest
from harness import need
from skips import unsupported

@pytest.fixture
def server(): need("no-such-server")

def test_tool(): need("no-such-tool")
def test_tool_of_a_fixture(server): pass
def test_pmu(): unsupported("no PMU")

@pytest.mark.skipif(True, reason="another architecture")
def test_elsewhere(): pass

@pytest.mark.skipif(False, reason="another architecture")
def test_here(): need("no-such-tool")
"""


@pytest.mark.rootless
@pytest.mark.parametrize(
    "strict, failed", [("", []), ("1", ["test_here", "test_tool", "test_tool_of_a_fixture"])]
)
def test_only_the_machine_excuses_a_skip(lab, strict, failed):
    (lab.dir / "test_some.py").write_text(TESTS)
    environment = {**os.environ, "STRICT": strict, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = lab.spawn(sys.executable, "-m", "pytest", "-p", "skips", "-rfE", env=environment)
    output = run.finish(1 if failed else 0)
    assert sorted(re.findall(r"(?m)^(?:FAILED|ERROR) test_some.py::(\w+)", output)) == failed
    assert f" {5 - len(failed)} skipped" in output
