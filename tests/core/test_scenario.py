import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytest_s1a
from pytest_s1a import Episode, Scenario, View
from pytest_s1a.core.episode import Call, Conditions, Step
from pytest_s1a.core.errors import HarnessError, SetupError
from pytest_s1a.core.scenario import OVERRIDABLE
from pytest_s1a.core.settings import MAX_EPISODES, read_project, set_up
from pytest_s1a.core.text import printable, slug
from pytest_s1a.core.values import as_json
from tests.strategies import json_values


def test_every_public_name_loads():
    assert all(getattr(pytest_s1a, name).__name__ == name for name in pytest_s1a.__all__)


@pytest.mark.parametrize("name", ["skip", "xfail", "not", "two words", "2048", "", None])
def test_a_name_must_serve_as_a_marker(name):
    with pytest.raises(ValueError, match="Scenario name"):
        Scenario(name)


@pytest.mark.parametrize(
    "field",
    [{"episodes": 0}, {"max_steps": 1.5}, {"timeout": float("nan")}, {"score_range": (1, 0)}, {"rule": "up"},
     {"settings": {"rules": ""}}, {"directions": {"regret": "down"}}],
)  # fmt: skip
def test_a_scenario_checks_its_fields(field):
    with pytest.raises(ValueError, match=f"{next(iter(field))} must be"):
        Scenario("game", **field)


def test_a_scenario_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Scenario("game").episodes = 3


@pytest.mark.parametrize("field", [{"options": ["a"]}, {"score": None}, {"expected": "b"}, {"metrics": {"m": "high"}}])
def test_a_view_checks_its_fields(field):
    with pytest.raises(ValueError, match=f"View.{next(iter(field))}"):
        View(**{"state": "", "options": {"a": None}, "score": 0, **field})


def test_an_episode_survives_json_and_one_unknown_cost_makes_its_total_unknown():
    calls = (Call("decision", "decision", "live", 1, 1, cost_usd=0.5), Call("chat", "plan", "live", 1, 1))
    episode = Episode(
        "game", "", "jev", "jev-1.13.0", "live", 0, "done", 1, {"0": 1}, 1, 2.0,
        trajectory=(Step({"n": 1}, {"a": None}, "a", 1),), calls=calls, conditions=Conditions(score_range=(0, 1)),
    )  # fmt: skip
    assert Episode.from_json({**json.loads(json.dumps(episode.to_json())), "added_later": 1}) == episode
    assert (episode.cost_usd, episode.known_cost_usd) == (None, 0.5)


@given(
    st.dictionaries(st.sampled_from([*OVERRIDABLE, "on", "n", "table", "table.x", "other"]), json_values, max_size=2)
)
def test_any_overrides_give_a_setup_or_one_line(overrides):
    scenario = Scenario("game", settings={"on": False, "n": 1, "table": {}})
    if overrides.get("data"):
        overrides["data"] = f"absent/{overrides['data']!r}".replace(".", "")
    try:
        setup = set_up(scenario, {}, overrides, Path(__file__).parent)
    except SetupError as error:
        assert "\n" not in str(error)
    else:
        assert setup.episodes >= 1 and type(setup.settings["on"]) is bool and type(setup.settings["n"]) is int


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.s1a.model.x]", 'Did you mean "models"'),
        ("[tool.s1a.models]\nx = 1", "as a table"),
        ("[tool.s1a]\nresults = 5", "must be a table"),
        ("[tool.s1a.results]\nkep = 5", 'Did you mean "keep"'),
        ("[tool.s1a.results]\nkeep = 0", "from 1, not 0"),
        ("[tool.s1a.results]\nkeep = true", "whole number"),
        ("[tool.s1a.results]\ncompact = 'no'", "true or false"),
        ("[tool", "can't be read"),
    ],
)
def test_a_bad_pyproject_is_named(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(SetupError, match=message):
        read_project(tmp_path)


def test_a_number_too_large_for_a_float_still_names_its_variant(tmp_path):
    assert len(set_up(Scenario("game"), {}, {"max_steps": 10**400}, tmp_path).changes["max_steps"]) == 8


@given(st.text(), st.text())
def test_foreign_text_is_harmless_in_paths_and_terminals(one, other):
    name = slug(one)
    assert Path(name).name == name and name.strip(".") == name and 0 < len(name) <= 80 and "\\" not in name
    assert (name.lower() == slug(other).lower()) == (one == other)
    assert len(printable(one).splitlines()) <= 1 and "\x1b" not in printable(one)


@pytest.mark.parametrize("table", ['{"a": NaN}', {"a": float("inf")}, '{"a": ' + "[" * 100 + "]" * 100 + "}"])
def test_a_table_among_the_settings_must_be_fit_for_the_results(tmp_path, table):
    with pytest.raises(SetupError, match="table must be a table"):
        set_up(Scenario("game", settings={"table": {}}), {}, {"table": table}, tmp_path)


def test_a_setting_that_takes_the_name_of_a_share_is_named(tmp_path):
    with pytest.raises(SetupError, match="margin must be a share from 0 to 1, not 'wide'"):
        set_up(Scenario("game", settings={"margin": "wide"}), {"margin": 0.02}, {}, tmp_path)


def test_too_many_episodes_are_refused_with_the_way_on(tmp_path):
    huge = Scenario("game", episodes=lambda data: MAX_EPISODES + 1)
    with pytest.raises(SetupError, match=r"200,001 episodes .* --s1a-episodes"):
        set_up(huge, {}, {}, tmp_path)
    assert set_up(huge, {}, {"episodes": MAX_EPISODES}, tmp_path).episodes == MAX_EPISODES


def test_a_score_that_would_overflow_the_statistics_is_refused():
    with pytest.raises(ValueError, match="within ±1e50"):
        View("", {}, 1e300)


def test_a_state_may_nest_64_levels():
    deepest = json.loads("[" * 64 + "]" * 64)
    assert as_json(deepest, "View.state") == deepest
    with pytest.raises(HarnessError, match="nests deeper than 64"):
        as_json([deepest], "View.state")


def test_no_message_holds_what_a_terminal_obeys():
    assert str(SetupError("[tool.s1a.models.\x1b[2J]:\n  a command")) == "[tool.s1a.models.\\x1b[2J]:\n  a command"
