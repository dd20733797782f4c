"""The same search on Allrecipes. It has never been run on the real site."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from benchmarks.allrecipes.site import Recipe, Wish
from pytest_s1a import WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

URL = "https://www.allrecipes.com/"


def live_task(seed: int, *, listed_values: bool = True) -> WebTask:
    wish = Wish.for_seed(seed)

    async def verify(page: Page, answer: str) -> float:
        scripts = await page.locator('script[type="application/ld+json"]').all_text_contents()
        recipe = next((_recipe(data, wish) for script in scripts for data in _recipe_data(script)), None)
        return float(recipe is not None and not wish.unmet(recipe))

    values = [f"{wish.diet} {wish.dish}"] if listed_values else []
    # Headed, since sites like this one tend to turn headless browsers away.
    return WebTask(URL, wish.goal, verify, values, wants_answer=False, headed=True)


def _recipe_data(script: str) -> Iterator[Mapping[str, Any]]:
    """The schema.org recipes that a page declares for search engines."""
    try:
        data = json.loads(script, strict=False)
    except ValueError:
        return
    for item in _listed(data):
        if isinstance(item, dict):
            entries = (entry for entry in (item, *_listed(item.get("@graph"))) if isinstance(entry, dict))
            yield from (entry for entry in entries if "Recipe" in _listed(entry.get("@type")))


def _recipe(data: Mapping[str, Any], wish: Wish) -> Recipe:
    """A diet counts only where the recipe itself claims it."""
    rating = data["aggregateRating"] if isinstance(data.get("aggregateRating"), dict) else {}
    title = str(data.get("name", ""))
    claims = " ".join(str(data.get(key, "")) for key in ("name", "description", "keywords", "suitableForDiet"))
    claims_diet = re.search(rf"(?<!non-)(?<!not ){wish.diet.replace('-', '[- ]?')}", claims, re.IGNORECASE)
    return Recipe(
        title,
        dish=wish.dish if wish.dish in title.lower() else "",
        diet=wish.diet if claims_diet else "",
        ingredients="",
        stars=_number(rating.get("ratingValue")),
        reviews=int(_number(rating.get("reviewCount", rating.get("ratingCount")))),
        serves=int(_number(data.get("recipeYield"))),
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> float:
    """The first number in a value such as "1,204" or ["6", "1 pan"]."""
    found = re.search(r"\d[\d,]*(\.\d+)?", " ".join(map(str, _listed(value))))
    return float(found[0].replace(",", "")) if found else 0.0
