"""Points a slow run to ticket_table, while there is still time to start over."""

from __future__ import annotations

import pytest

SLOW_RUN_SECONDS, SLOW_TICKET_SECONDS = 30.0, 0.1  # a replayed ticket takes a tenth of that
ADVICE = (
    "ticket_router sends one ticket at a time. To keep many in flight to a hosted model, run "
    "-m ticket_table --s1a-concurrency=32 with the same file and settings."
)
_seconds = pytest.StashKey[list[float]]()
_is_told = pytest.StashKey[bool]()


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    config = item.config
    if call.when != "call" or _is_told in config.stash:
        return
    seconds = config.stash.setdefault(_seconds, [])
    if call.duration >= SLOW_TICKET_SECONDS:
        seconds.append(call.duration)
    is_slow = sum(seconds) >= SLOW_RUN_SECONDS
    if (is_slow or config.option.s1a_concurrency) and (terminal := config.pluginmanager.get_plugin("terminalreporter")):
        config.stash[_is_told] = True
        terminal.write(f"\n{ADVICE}\n")
