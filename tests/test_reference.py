"""The reference names every flag and setting that the code has, each in its own section."""

import argparse
import re
from dataclasses import fields
from importlib import import_module

import pytest

from pytest_s1a import Scenario, View
from pytest_s1a.cli import main, mcp_server
from pytest_s1a.core import model_settings, settings
from pytest_s1a.core.scenario import OVERRIDABLE
from pytest_s1a.plugin import options, verbs
from tests.manual import page


def section(name, heading):
    found = re.search(rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", page(f"docs/{name}"), re.MULTILINE | re.DOTALL)
    assert found, f"docs/{name} has no section {heading}"
    return found[1]


def missing(names, text):
    """A name counts where it opens a piece of code, as in `--port PORT`."""
    assert names
    return [name for name in names if not re.search(rf"`{re.escape(name)}[`( =]", text)]


def flags_of(parser):
    shown = (one for one in parser._actions if one.help != argparse.SUPPRESS and one.dest != "help")
    return [next(flag for flag in one.option_strings if flag.startswith("--")) for one in shown if one.option_strings]


def test_pytests_flags():
    class Parser(argparse.ArgumentParser):
        addoption = argparse.ArgumentParser.add_argument

        def getgroup(self, *_):
            return self

    options.add_options(parser := Parser())
    assert missing(flags_of(parser), section("commands.md", "pytest")) == []


@pytest.mark.parametrize("command", main._COMMANDS)
def test_a_commands_flags(command):
    import_module(f"pytest_s1a.cli.{command}").add_arguments(parser := argparse.ArgumentParser())
    assert missing(flags_of(parser), section("commands.md", f"s1a {command}")) == []


def test_the_mcp_servers_flags(capsys):
    with pytest.raises(SystemExit):
        mcp_server.main(["--help"])
    flags = re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert missing(flags, section("commands.md", "s1a-mcp")) == []


def test_model_settings():
    names = [*model_settings._CHECKS, *model_settings._SITE_CHECKS]
    assert missing(names, section("settings.md", "Model settings")) == []


def test_scenario_settings():
    names = [*OVERRIDABLE, *verbs.settings_of(verbs._HOMES)]
    assert missing(names, section("settings.md", "Scenario settings")) == []


def test_the_settings_of_the_shipped_scenarios(project):
    project.use_benchmarks(cassettes=False)
    items, _ = project.pytester.inline_genitems("benchmarks", "-p", "s1a", "-p", "benchmark", "--s1a-episodes=1")
    names = {name for item in items for mark in item.iter_markers("s1a") for name in mark.args[0].settings}
    assert missing(sorted(names), section("settings.md", "Scenario settings")) == []


def test_results_settings():
    assert missing(settings.RESULTS_SETTINGS, section("settings.md", "Results settings")) == []


def test_fixtures():
    assert missing(list(verbs._HOMES), section("api.md", "Fixtures")) == []


@pytest.mark.parametrize("kind", [Scenario, View])
def test_the_fields_that_a_user_sets(kind):
    assert missing([one.name for one in fields(kind)], section("api.md", kind.__name__)) == []


def test_a_name_inside_another_or_in_prose_does_not_count():
    assert missing(["--max", "--seed", "model"], "`--max-cost USD`, `--seed S` and a model") == ["--max", "model"]
