"""The local recipe site, the wish that a seed makes, and the judge of what was opened."""

from __future__ import annotations

import json
import random
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2

from benchmarks.web import NOT_FOUND, SITES, Response, static
from pytest_s1a import WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

FOLDER = SITES / "recipes"
PAGE_SIZE = 6
FEATURED = 3
SERVINGS = (4, 6, 8)


@dataclass(frozen=True)
class Recipe:
    title: str
    dish: str
    diet: str
    ingredients: str
    goes_with: str = ""
    stars: float = 0.0
    reviews: int = 0
    serves: int = 0

    @property
    def slug(self) -> str:
        return self.title.lower().replace(" ", "-")


@cache
def catalogue() -> list[Recipe]:
    return [Recipe(**row) for row in json.loads((FOLDER / "recipes.json").read_text(encoding="utf-8"))]


@dataclass(frozen=True)
class Wish:
    dish: str
    diet: str
    reviews_over: int
    least_stars: float
    serves: int

    @classmethod
    def for_seed(cls, seed: int) -> Wish:
        if seed == 0:
            return cls("lasagna", "vegetarian", 100, 4.5, 6)
        sides = [recipe for recipe in catalogue() if recipe.goes_with]
        side, dice = sides[seed % len(sides)], random.Random(seed)
        figures = dice.choice((50, 100, 200, 500)), dice.choice((4.0, 4.3, 4.5, 4.7)), dice.choice(SERVINGS)
        return cls(side.goes_with, side.diet, *figures)

    @property
    def goal(self) -> str:
        return (
            f"Open the page of a {self.diet} {self.dish} recipe that has over {self.reviews_over} reviews, has at "
            f"least {self.least_stars} stars and serves {self.serves}."
        )

    def unmet(self, recipe: Recipe) -> list[str]:
        conditions = {
            "dish": recipe.dish == self.dish,
            "diet": recipe.diet == self.diet,
            "reviews": recipe.reviews > self.reviews_over,
            "stars": recipe.stars >= self.least_stars,
            "serves": recipe.serves == self.serves,
        }
        return [name for name, holds in conditions.items() if not holds]


def deal(wish: Wish, seed: int) -> list[Recipe]:
    """The catalogue in a seeded order with seeded figures: one recipe meets the wish, and for each condition another
    misses that alone. No title or position gives the right one away."""
    dice = random.Random(f"recipes {seed}")
    recipes = dice.sample(catalogue(), len(catalogue()))

    def fitting(recipe: Recipe) -> Recipe:
        stars = min(round(wish.least_stars + dice.randrange(4) / 10, 1), 4.9)
        return replace(recipe, stars=stars, reviews=wish.reviews_over + dice.randint(1, 400), serves=wish.serves)

    def poor(recipe: Recipe) -> Recipe:
        stars = round(wish.least_stars - dice.randint(1, 8) / 10, 1)
        return replace(recipe, stars=stars, reviews=dice.randint(5, 900), serves=dice.choice(SERVINGS))

    same_dish = [recipe for recipe in recipes if recipe.dish == wish.dish]
    right, few_reviews, few_stars, wrong_size = dice.sample([r for r in same_dish if r.diet == wish.diet], 4)
    wrong_diet = dice.choice([recipe for recipe in same_dish if recipe.diet != wish.diet])
    side = next(recipe for recipe in recipes if recipe.goes_with == wish.dish)
    special = {recipe: fitting(recipe) for recipe in (right, wrong_diet, side)} | {
        few_reviews: replace(fitting(few_reviews), reviews=wish.reviews_over - dice.randrange(3)),
        few_stars: replace(fitting(few_stars), stars=round(wish.least_stars - 0.1, 1)),
        wrong_size: replace(fitting(wrong_size), serves=dice.choice([n for n in SERVINGS if n != wish.serves])),
    }
    return [special.get(recipe) or poor(recipe) for recipe in recipes]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER), autoescape=True)


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


class RecipeSite:
    def __init__(self, seed: int) -> None:
        self.wish = Wish.for_seed(seed)
        self.recipes = deal(self.wish, seed)
        self.open_recipe: Recipe | None = None  # on the last page served: opening them all earns nothing

    def __call__(self, path: str, query: Mapping[str, str]) -> Response:
        if path.startswith("/image/"):
            return Response(_render("image.svg", hue=zlib.crc32(path.encode()) % 360), "image/svg+xml")
        if path == "/style.css":
            return static(FOLDER, path)
        asked = next((recipe for recipe in self.recipes if path == f"/recipe/{recipe.slug}"), None)
        if asked is None and path not in ("/", "/search"):  # such as a favicon, which closes no recipe
            return NOT_FOUND
        self.open_recipe = asked
        words, number = query.get("q", ""), query.get("page", "")
        page = max(int(number), 1) if number.isdecimal() else 1
        if self.open_recipe:
            return Response(_render("recipe.html", recipe=self.open_recipe, query=words, page=page))
        if path == "/search":
            found = self.search(words)
            heading = f"{len(found)} recipes for “{words}”, page {page}"
            shown, has_more = found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], len(found) > page * PAGE_SIZE
            return Response(
                _render("cards.html", heading=heading, recipes=shown, query=words, page=page, has_more=has_more)
            )
        featured = [recipe for recipe in self.recipes if recipe.dish != self.wish.dish][:FEATURED]
        return Response(_render("cards.html", heading="Popular this week", recipes=featured, query="", page=1))

    def search(self, text: str) -> list[Recipe]:
        """As loose as a real site's: a dish's name finds all of its kind and their side, whatever else is asked."""
        text = text.casefold()
        by_dish = [recipe for recipe in self.recipes if (recipe.goes_with or recipe.dish) in text]
        return by_dish or [
            recipe
            for recipe in self.recipes
            if any(word in f"{recipe.title} {recipe.diet} {recipe.ingredients}".casefold() for word in text.split())
        ]

    def task(self, url: str, *, listed_values: bool = True) -> WebTask:
        values = [f"{self.wish.diet} {self.wish.dish}"] if listed_values else []
        return WebTask(url, self.wish.goal, self.verify, values, wants_answer=False)

    async def verify(self, page: Page, answer: str) -> float:
        return float(self.open_recipe is not None and not self.wish.unmet(self.open_recipe))
