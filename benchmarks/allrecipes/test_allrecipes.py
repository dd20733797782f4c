import pytest

from benchmarks.allrecipes.live import live_task
from benchmarks.allrecipes.rule import find_recipe
from benchmarks.allrecipes.site import RecipeSite
from benchmarks.web import RULES, SETTINGS, has_acted, is_live, own_task, serve
from pytest_s1a import Scenario

ALLRECIPES = Scenario(
    "allrecipes",
    description="Find the recipe that meets five conditions in a real browser.",
    rules=RULES,
    episodes=10,
    max_steps=40,
    timeout=300,
    stall_after=3,
    score_range=(0, 1),
    rule=find_recipe,
    settings=SETTINGS,
)


@pytest.fixture
def task(seed, s1a_settings):
    listed = s1a_settings["listed-values"]
    if own := own_task(s1a_settings):
        yield own
    elif is_live(s1a_settings):
        yield live_task(seed, listed_values=listed)
    else:
        site = RecipeSite(seed)
        with serve(site) as url:
            yield site.task(url, listed_values=listed)


@pytest.mark.s1a(ALLRECIPES)
def test_allrecipes(browse, slot_model, task):
    episode = browse(slot_model, task)
    assert has_acted(episode) or not episode.score, "the task pays for doing nothing"
