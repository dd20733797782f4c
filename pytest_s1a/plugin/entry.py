"""The `pytest11` entry point. Every project loads it, so it imports nothing heavy and does nothing unasked."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from pytest_s1a.plugin import alias, hooks, options, storage
from pytest_s1a.plugin.fixtures import (
    audit,
    browse,
    evaluate,
    play,
    run_agent,
    run_app,
    s1a_data,
    s1a_settings,
    sample,
    slot_model,
)
from pytest_s1a.plugin.names import SESSION_PLUGIN, SHARED_CHANNEL, STOPPED

__all__ = [
    "audit",
    "browse",
    "evaluate",
    "play",
    "run_agent",
    "run_app",
    "s1a_data",
    "s1a_settings",
    "sample",
    "slot_model",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    return (yield from alias.rewrite(early_config, parser, args))


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    if config.option.s1a_dry_run and hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0  # nothing is played, and only this process can print the plan
    return (yield)


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_early(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "s1a(scenario): play the scenario once for each model, seed and trial")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Watcher(config), "s1a-watcher")
    baseline = getattr(config.option, "benchmark_compare", None)
    lacks_baseline = not baseline and getattr(config.option, "benchmark_compare_fail", None)
    if options.given_options(config) or lacks_baseline or (baseline and not storage.is_foreign(config, baseline)):
        from pytest_s1a.plugin import reporting

        reporting.install(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if mark := metafunc.definition.get_closest_marker("s1a"):
        from pytest_s1a.plugin.session import session_of

        session_of(metafunc.config).selection.parametrize(metafunc, mark)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, None, None]:
    yield
    if session := config.pluginmanager.get_plugin(SESSION_PLUGIN):
        session.select(items)
    elif config.option.s1a_dry_run:
        raise pytest.UsageError("--s1a-dry-run found no test with @pytest.mark.s1a. Give the folder of the benchmarks.")
    elif config.option.s1a_model_alias and items and not alias.is_handed_over(config):
        raise pytest.UsageError(f"unrecognized arguments: {alias.FLAG} (no collected test has @pytest.mark.s1a)")


class _Watcher:
    """The hooks that need the config and aren't given it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._serves_workers = False
        self._remarks: list[str] = []

    def pytest_plugin_registered(self) -> None:
        alias.hand_over(self._config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        def answer(request: Any) -> None:
            from pytest_s1a.plugin import shared

            self._serves_workers = True
            shared.answer(self._config, channel, request)

        channel = node.workerinput[SHARED_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(answer)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> None:
        """A controller collects nothing, so the first report tells it that there are benchmarks."""
        if "s1a" in data:
            from pytest_s1a.plugin import reporting

            reporting.install(self._config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        try:
            return (yield)
        except KeyboardInterrupt:
            # xdist reports a worker's wish to stop as an interruption; a serial run would have failed.
            if self._serves_workers:
                from pytest_s1a.plugin.shared import shared_of

                if shared_of(self._config).run.stop_reason():
                    raise session.Failed(STOPPED) from None
            raise

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._serves_workers or self._config.pluginmanager.has_plugin(SESSION_PLUGIN):
            from pytest_s1a.plugin import shared

            self._remarks = shared.finish(session)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        failed = terminalreporter.stats.get("failed", ())
        if self._config.get_verbosity() > 0 or not any(hasattr(report, "s1a_cause") for report in failed):
            yield
        else:
            from pytest_s1a.plugin.repeats import shown_once

            with shown_once(terminalreporter):
                yield
        for remark in self._remarks:
            terminalreporter.write_line(remark)
