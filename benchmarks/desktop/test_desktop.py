"""A sum on a real calculator, or a goal in the user's own application."""

import shutil

import pytest

from benchmarks.desktop.calculator import Calculation, launch_calculator
from benchmarks.desktop.environment import RULES, WindowTask
from pytest_s1a import DataError, Scenario, Window


def planned_key(task):
    if not isinstance(task, Calculation):
        pytest.skip("the rule knows only the calculator's keys")
    return task.right_key() or "abstain"


DESKTOP = Scenario(
    "desktop",
    description="Key a sum into a real calculator window, through the accessibility tree.",
    rules=RULES,
    episodes=10,
    max_steps=12,
    timeout=90,
    stall_after=3,
    score_range=(0, 1),
    rule=planned_key,
    settings={"app": "", "command": "", "goal": "", "expect": "", "execute": False},
)


def open_own_window(request, settings):
    if bool(settings["app"]) == bool(settings["command"]) or not (settings["goal"] and settings["expect"].strip()):
        raise DataError(
            "desktop: your own application needs the settings goal and expect, and either app (the name of a running "
            "one) or command (to launch one). Give each with --s1a-set."
        )
    if settings["command"]:
        private = False if request.config.getoption("--s1a-headed") else None
        return Window.launch(settings["command"], execute=settings["execute"], private=private)
    episodes = sum(item.get_closest_marker(DESKTOP.name) is not None for item in request.session.items)
    if settings["execute"] and episodes > 1:
        raise DataError(
            f"desktop: {episodes} episodes would share one running window, each starting where the last stopped. "
            "Pass one --model and --s1a-episodes 1, or set command in place of app for a new window every episode."
        )
    return Window.attach(settings["app"], execute=settings["execute"])


@pytest.fixture
def environment(request, seed, s1a_settings, tmp_path):
    if any(s1a_settings[name] for name in ("app", "command", "goal", "expect")):
        with open_own_window(request, s1a_settings) as window:
            yield WindowTask(window, s1a_settings["goal"], s1a_settings["expect"], execute=s1a_settings["execute"])
    elif shutil.which("galculator") is None:
        pytest.skip("galculator isn't installed. On Debian, run: apt install galculator xvfb dbus at-spi2-core")
    else:
        with launch_calculator(tmp_path, headed=request.config.getoption("--s1a-headed")) as window:
            yield Calculation(window, seed)


@pytest.mark.s1a(DESKTOP)
def test_desktop(play, slot_model, environment):
    episode = play(slot_model, environment)
    if episode.finished and not environment.live:  # the user's own window may have moved on
        assert episode.score == environment.is_reached(environment.window.read())
