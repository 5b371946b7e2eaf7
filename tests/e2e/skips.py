"""A pytest plugin. With STRICT=1, as in CI, a test that skips has failed: a tool or a privilege is
missing, and nobody would notice that it never ran.

Two kinds of skip stay: a `skipif` mark, which is for another architecture, and unsupported()."""

import os

import pytest


class Unsupported(pytest.skip.Exception):
    __module__ = "builtins"  # as its base has, so that only the reason is shown


def unsupported(reason):
    """Skips for what the processor or the kernel lacks, which no package would bring."""
    __tracebackhide__ = True
    raise Unsupported(reason)


def _is_excused(item, call):
    marks = item.iter_markers("skipif")
    return call.excinfo.errisinstance(Unsupported) or any(mark.args[0] for mark in marks)


def _fail(report):
    report.outcome = "failed"
    report.longrepr = f"{report.longrepr[2]} (STRICT=1 allows no such skip)"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("STRICT") == "1" and not _is_excused(item, call):
        _fail(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    report = (yield).get_result()
    if report.skipped and os.environ.get("STRICT") == "1":
        _fail(report)
