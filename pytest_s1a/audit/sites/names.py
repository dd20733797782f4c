"""What a site is called, and how its prompt is shown."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile

from pytest_s1a.audit.sites.alignment import words
from pytest_s1a.decide.prompts import HEADER, SCHEMA_NAME, SETTINGS, SLOT, TOOL_CHOICE
from pytest_s1a.decide.templates import EXAMPLE, TEXT, Template

_NAME_WORDS = 4
_TELLING_WORDS = 2
_MAX_LENGTH = 40
_DULL = frozenset("you are a an the this is it to of for from and or your please give".split())  # noqa: SIM905
# Frameworks give these names to every typed output.
_STOCK_NAMES = ("final_result", "final_output", "response")


def shown_prompt(template: Template) -> str:
    """Return the messages' fixed text, with its slots."""
    texts = (text for place, text in template.parts if place not in SETTINGS and text not in (TEXT, EXAMPLE))
    return "\n".join(dict.fromkeys(texts))


def has_fixed_text(template: Template) -> bool:
    """Tell whether anything sets the site's requests apart. That all of them open with "Hi" doesn't."""
    fixed = SLOT.sub(" ", " ".join(text for _, text in template.parts))
    return len(words(fixed)) > 1 or bool(re.search(r"\w[:：]", fixed)) or bool(words(_instructions(template)))


def names_of(templates: Mapping[str, Template], taken: Mapping[str, str]) -> dict[str, str]:
    """Name each site, by its key. Where names would be the same, each gets the words at which its prompt differs.

    Where even those are the same, the first of `templates` keeps the plain name.
    """
    namesakes = defaultdict(list)
    for key in (key for key in templates if key not in taken):
        namesakes[_name(templates[key])].append(key)
    all_words = {key: _words(" ".join(text for _, text in reversed(one.parts))) for key, one in templates.items()}
    names = dict(taken)
    for name, keys in namesakes.items():
        rivals = keys + [key for key in templates if taken.get(key) == name]
        for key in keys:
            own = all_words[key]
            shared = max((_shared_length(own, all_words[other]) for other in rivals if other != key), default=None)
            telling = [] if shared is None else [word for word in own[shared:] if word not in name.split("-")]
            told = "-".join([name, *telling[:_TELLING_WORDS]])[:60]
            names[key] = f"{told}-{key[:6]}" if told in names.values() else told
    return names


def _name(template: Template) -> str:
    parts = dict(template.parts)
    given = (parts.get(place, "") for place in (HEADER, SCHEMA_NAME, TOOL_CHOICE))
    own = next((name for name in given if name and " " not in name and name not in (*_STOCK_NAMES, "none")), None)
    tools = " ".join(re.findall(r'"name": "([^"]+)"', parts.get("tools", "")))
    system = parts.get("system", "").partition(" of the text. Answer with one of these alone: ")[0]  # a table's
    said = (
        _words(own or "")
        or _words(system)
        or _words(shown_prompt(template))
        or _words(tools)
        or _words(parts.get("schema", ""))
    )
    return "-".join(said[:_NAME_WORDS])[:_MAX_LENGTH] or "no-prompt"


def _instructions(template: Template) -> str:
    return SLOT.sub(" ", " ".join(text for _, text in template.instructions))


def _words(text: str) -> list[str]:
    found = re.findall(r"[^\W_]+", SLOT.sub(" ", text).replace("{date}", " ").lower())
    return [word for word in found if word not in _DULL]


def _shared_length(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
