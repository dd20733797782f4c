"""The browser scenarios' sites and judges, and their rules in the real browser."""

import json
from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.allrecipes import live as live_recipes
from benchmarks.allrecipes.site import RecipeSite, Wish
from benchmarks.flights import live as live_flights
from benchmarks.flights.rule import search_flight
from benchmarks.flights.site import FlightSite, Trip
from benchmarks.miniwob.rule import play_page
from benchmarks.miniwob.site import PAGES, MiniwobSite, package_pages, page_task
from benchmarks.web import SITES, Response, serve, static
from pytest_s1a.browser.chromium import Launch, shared_chromium
from pytest_s1a.recording import runtime
from tests.browser.browsing import play, script

seeds = st.integers(0, 10_000)


def test_seed_0_asks_for_the_classic_tasks():
    assert Trip.for_seed(0).values == ["London", "Zurich"]
    assert Wish.for_seed(0) == Wish("lasagna", "vegetarian", 100, 4.5, 6)
    assert len({Trip.for_seed(seed) for seed in range(10)}) == len({Wish.for_seed(seed) for seed in range(10)}) == 10


@given(seeds)
def test_one_recipe_is_right_and_each_condition_has_a_near_miss(seed):
    site = RecipeSite(seed)
    found = site.search(site.task("http://127.0.0.1/").values[0])
    assert len(site.recipes) >= 40
    assert [recipe in found for recipe in site.recipes if not site.wish.unmet(recipe)] == [True]
    for condition in ("dish", "diet", "reviews", "stars", "serves"):
        assert any(site.wish.unmet(recipe) == [condition] for recipe in found)


def test_only_the_right_recipe_scores_and_only_while_it_is_open():
    site = RecipeSite(0)

    def score_at(path):
        site(path, {})
        return runtime.run(site.verify(None, "I found it."))

    scoring = [recipe for recipe in site.recipes if score_at(f"/recipe/{recipe.slug}")]
    assert [(r.dish, r.diet, r.serves, r.reviews > 100, r.stars >= 4.5) for r in scoring] == [
        ("lasagna", "vegetarian", 6, True, True)
    ]
    assert [score_at(f"/recipe/{scoring[0].slug}"), score_at("/search")] == [1, 0]


def test_a_site_serves_nothing_outside_its_folder():
    assert static(SITES / "flights", "/../recipes/recipes.json").status == 404


@pytest.mark.parametrize(
    "make", [lambda: FlightSite(Trip.for_seed(0)), lambda: RecipeSite(0)], ids=["flight", "recipe"]
)
def test_done_on_the_start_page_scores_0(make):
    site = make()
    with serve(site) as url:
        episode = play(site.task(url), script())
    assert (episode.status, episode.score) == ("done", 0)


def test_a_search_for_the_wrong_day_scores_0():
    trip = Trip.for_seed(1)
    site, day_after = FlightSite(trip), replace(trip, day=trip.day + timedelta(1))
    with serve(site) as url:
        episode = play(replace(site.task(url), goal=day_after.goal), search_flight, batch=False)
    assert (episode.status, episode.score) == ("done", 0)
    assert "$" in episode.trajectory[-1].state["text"], "the late prices were waited for"
    site.trip = day_after
    assert runtime.run(site.verify(None, "")) == 1


@pytest.fixture
def miniwob_url():
    with serve(MiniwobSite(package_pages() or pytest.skip("MiniWoB is not installed"))) as url:
        yield url


@pytest.mark.parametrize("name", PAGES)
def test_the_rule_solves_miniwob(miniwob_url, name):
    episode = play(page_task(miniwob_url, name, seed=4), play_page)
    assert (episode.status, episode.score) == ("done", 1)


def test_a_failed_miniwob_page_scores_0_and_offers_no_second_try(miniwob_url):
    episode = play(page_task(miniwob_url, "login-user", seed=0), script(("click", "Login")))
    assert (episode.score, episode.trajectory[-1].state["controls"]) == (0, [])


@given(st.dates(date(2020, 1, 1), date(2100, 1, 1)))
def test_the_live_flight_is_on_the_first_sunday_four_weeks_ahead(today):
    day = live_flights.first_sunday(today)
    assert day.isoweekday() == 7
    assert 28 <= (day - today).days < 35


def live_scores(task, path, pages):
    """What a live task's verifier makes of each page, served on loopback in the real site's place."""

    async def judge(url):
        async with await shared_chromium().new_context(Launch()) as context:
            page, scores = await context.new_page(), []
            for number in range(len(pages)):
                await page.goto(f"{url}{path}?n={number}")
                scores.append(await task.verify(page, ""))
            return scores

    with serve(lambda path, query: Response(pages[int(query.get("n", 0))])) as url:
        return runtime.run(judge(url))


def test_the_live_flight_verifier_reads_the_form_and_the_results():
    task = live_flights.live_task(0, date(2031, 3, 5))
    right = """<p>One way, Economy</p><button aria-label="1 passenger, change number of passengers.">1</button>
        <input aria-label="Where from? Zürich" value=Zürich><input aria-label="Where to?" value=London>
        <input aria-label=Departure value="Sun, Apr 6"><p>Nonstop CHF 84</p>"""
    slips = [("Apr 6", "Apr 16"), ("London", "Lisbon"), ("One way", "Round trip"), ("1 pass", "2 pass"), ("CHF 84", "")]
    assert (task.is_live, "April 6, 2031" in task.goal) == (True, True)
    assert live_scores(task, "/search", [right, *(right.replace(*slip) for slip in slips)]) == [1, 0, 0, 0, 0, 0]


def test_the_live_recipe_verifier_reads_the_structured_data():
    task = live_recipes.live_task(0)
    rating = {"ratingValue": "4.6", "ratingCount": "1,204"}
    recipe = {
        "@type": ["Recipe"],
        "name": "Vegetarian Lasagna",
        "recipeYield": ["6", "1 pan"],
        "aggregateRating": rating,
    }
    right = f'<script type="application/ld+json">{json.dumps([recipe])}</script>'
    slips = [("Vegetarian", "Beef"), ("Lasagna", "Chili"), ("4.6", "4.4"), ("1,204", "100"), ('"6"', '"8"'), ("[{", "")]
    assert (task.is_live, task.headed) == (True, True)
    assert live_scores(task, "/recipe", [right, *(right.replace(*slip) for slip in slips)]) == [1, 0, 0, 0, 0, 0, 0]
