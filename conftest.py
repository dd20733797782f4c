import os

import pytest

pytest_plugins = ["pytester"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skips((yield), item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skips((yield), collector.nodeid)


def _without_skips(report, nodeid):
    """CI installs every extra and package, so a test that skips there has gone unchecked."""
    if report.skipped and os.environ.get("S1A_NO_SKIPS") and nodeid.startswith("tests"):
        report.outcome, report.longrepr = "failed", f"skipped although S1A_NO_SKIPS is set: {report.longrepr}"
    return report
