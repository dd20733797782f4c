import pytest

from benchmarks.miniwob.rule import play_page
from benchmarks.miniwob.site import PAGES, MiniwobSite, package_pages, page_task
from benchmarks.web import RULES, has_acted, serve
from pytest_s1a import Scenario

MINIWOB = Scenario(
    "miniwob",
    description="Six small web tasks from MiniWoB in a real browser.",
    rules=RULES,
    episodes=10,
    max_steps=25,
    timeout=120,
    stall_after=3,
    score_range=(0, 1),
    rule=play_page,
)


@pytest.fixture
def site_url():
    folder = package_pages()
    if folder is None:
        pytest.skip('MiniWoB is not installed. Run: pip install "pytest-s1a[browser]"')
    with serve(MiniwobSite(folder)) as url:
        yield url


@pytest.mark.s1a(MINIWOB)
@pytest.mark.parametrize("name", PAGES)
def test_miniwob(browse, slot_model, site_url, name, seed):
    episode = browse(slot_model, page_task(site_url, name, seed))
    assert has_acted(episode) or not episode.score, "the task pays for doing nothing"
