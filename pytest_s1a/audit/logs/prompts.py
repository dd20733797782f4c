"""A prompt without what changes from call to call.

`masked` puts "#" for dates, numbers, ids and addresses, which can be told in one prompt. Names and pasted text can
only be told by comparing prompts, so they are learnt, as templates. A template is plain text, fit for TOML:

    system: Route the ticket from {name} to billing or tech. Today is #.
    user: Classify this review: {text}

It starts with the role of the message that it describes. {name} stands for capitalised words, {text} for anything.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any

from pytest_s1a.wires.message import SYSTEM_ROLES, text_of

# Two prompts that differ in a capitalised word may well be two tasks.
MIN_NAMES = 3
# Any text may differ between tasks that share a preamble, but few programs have this many of them.
MIN_TEXTS = 20
# Pasted text is new nearly every time. A prompt that this many conversations have is a task of its own.
MIN_USES = 10
# Every request is matched against each template.
MAX_TEMPLATES = 200

NAME, TEXT = "{name}", "{text}"
_HOLES = re.compile(r"(\{name\}|\{text\})")
_ID = "A-Za-z_./:+=%-"
_VARYING = re.compile(
    rf"(?<![\d@{_ID}])(?=[{_ID}]*+[\d@]|https?://)[\d@{_ID}]*[A-Za-z\d]"
    r"|\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
    r"|\{name\}|\{text\}"
)
_RUN = re.compile(r"#(?:(?:,? ?| at | of )(?:#|(?:[AP]M|[ap]m|UTC|GMT|[A-Z]{1,2}[SD]T|CET)\b))+")
# Python's patterns have no class for capitals, so this is any letter but a small Latin, Greek or Cyrillic one.
_WORD = r"(?:(?:Mrs?|Ms|Dr|Prof|[A-Z])\.(?= [^\Wa-z])|(?![a-zß-ÿα-ωа-џ])[^\W\d_][\w'’-]{0,30}+|#)"
_PARTICLE = r"(?:(?:d[aeiou]|de[lnr]|dos|la|le|v[ao]n|al|el|bin|ibn) ){0,2}"
_NAME = rf"(?>{_WORD}(?: {_PARTICLE}{_WORD}){{0,7}})"
_NAMES = re.compile(rf"(?<![\w'’-])({_NAME})")
_PHRASE = 4  # words; shorter runs recur in any text
_HEAD = 4  # prompts are compared if they agree in the role and three words, or up to a colon
_CACHED_LENGTH = 50_000


def system_prompt(request: Mapping[str, Any]) -> str:
    """The system messages that the request opens with, masked."""
    opening = takewhile(lambda message: message.get("role") in SYSTEM_ROLES, request.get("messages") or ())
    return masked(" ".join(map(text_of, opening)))


def prompt_of(request: Mapping[str, Any]) -> str:
    """What templates are matched against: the system prompt, or without one, the first user message."""
    if system := system_prompt(request):
        return f"system: {system}"
    first: dict[str, Any] = next(
        (message for message in request.get("messages") or () if message.get("role") == "user"), {}
    )
    return f"user: {masked(text_of(first))}"


def masked(text: str) -> str:
    return _masked(text) if len(text) <= _CACHED_LENGTH else _masked.__wrapped__(text)


@lru_cache(maxsize=256)
def _masked(text: str) -> str:
    return _RUN.sub("#", _VARYING.sub("#", " ".join(unicodedata.normalize("NFC", text).split())))


def template_for(prompt: str, templates: Iterable[str]) -> str | None:
    """The longest that fits, so that their order doesn't count."""
    fitting = (template for template in templates if _pattern(template).match(prompt))
    return max(fitting, key=lambda template: (len(template), template), default=None)


@lru_cache(maxsize=1024)
def _pattern(template: str) -> re.Pattern[str]:
    """Each {text} takes the least that it can and never gives it back, so a match takes linear time."""
    pieces = [_NAME.join(map(re.escape, piece.split(NAME))) for piece in template.split(TEXT)]
    pieces[-1] += r"\Z"
    return re.compile(pieces[0] + "".join(f"(?>(.*?){piece})" for piece in pieces[1:]))


def pasted_text(system_prompt: str, template: str) -> str:
    """What stands in the template's {text}, masked. Nothing, if the template doesn't fit."""
    match = _pattern(template).match(f"system: {masked(system_prompt)}")
    return " ".join(match.groups()) if match else ""


def fixed_text(template: str) -> str:
    """A prompt's or a template's own words."""
    return _HOLES.sub(" ", template.partition(" ")[2])


def learn(uses: Mapping[str, int], answers: Collection[str]) -> list[str]:
    """Templates for the prompts of one role, given how many conversations have each.

    A word among the case-folded `answers` is a label, not a name.
    """
    if not all(prompt.startswith("system: ") for prompt in uses):
        # People's own questions start alike too. An instruction is long, or leads up to a colon.
        return [one for one in _with_texts(uses) if ":" in fixed_text(one) or len(fixed_text(one).split()) >= 12]
    names = _with_names(uses, answers)
    nameless = Counter[str]()
    for prompt, count in uses.items():
        nameless[template_for(prompt, names) or prompt] += count
    texts = _with_texts(one for one, count in nameless.items() if count < MIN_USES)
    covered = {one for one in nameless if template_for(one.replace(NAME, "#"), texts)}
    # A task that shares a template's preamble is kept apart by a longer template: its own text.
    tasks = [one for one in covered if nameless[one] >= MIN_USES]
    return [one for one in names if one not in covered] + tasks + texts


def most_used(uses: Mapping[str, int]) -> list[str]:
    return sorted(sorted(uses, key=lambda template: (-uses[template], template))[:MAX_TEMPLATES])


def _with_names(prompts: Iterable[str], answers: Collection[str]) -> list[str]:
    groups: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for prompt in prompts:
        pieces = _NAMES.split(prompt)
        groups[tuple(pieces[::2])].append(pieces)
    templates = Counter[str]()
    for group in groups.values():
        slots = {at: {pieces[at] for pieces in group} for at in range(1, len(group[0]), 2)}
        holes = {
            at: _hole(values)
            for at, values in slots.items()
            if len(values) >= MIN_NAMES
            and 2 * sum(value.split()[-1].casefold() in answers for value in values) < len(values)
        }
        for pieces in group if holes else ():
            template = "".join(holes.get(at, piece) for at, piece in enumerate(pieces))
            # In a script without capitals, every word looks like a name.
            if 3 * len(re.findall(r"\w", fixed_text(template))) >= len(re.findall(r"\w", fixed_text("".join(pieces)))):
                templates[template] += 1
    return most_used(templates)


def _hole(values: set[str]) -> str:
    """A sentence's first word is capitalised too: of "Greet Ann" and "Greet Bob", "Greet" stays."""
    columns = zip(*(value.split()[:-1] for value in values), strict=False)
    return " ".join([*(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)), NAME])


def _with_texts(prompts: Iterable[str]) -> list[str]:
    groups: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for prompt in prompts:
        words = prompt.split()
        colon = next((at for at, word in enumerate(words[1:_HEAD], 2) if word.endswith(":")), _HEAD)
        groups[tuple(words[:colon])].append(words)
    templates: list[str] = []
    for group in (group for group in groups.values() if len(group) >= MIN_TEXTS):
        counts = Counter(phrase for words in group for phrase in set(_phrases(words)))
        common = {phrase for phrase, count in counts.items() if count >= max(MIN_TEXTS, len(group) / 10)}
        found = Counter(_without_rare(words, common) for words in group)
        frequent = {one: count for one, count in found.items() if TEXT in one and count >= MIN_TEXTS / 2}
        templates += [one for one in frequent if not any(_is_case_of(one, other, frequent) for other in frequent)]
    return templates


def _is_case_of(template: str, other: str, counts: Mapping[str, int]) -> bool:
    """Pasted texts have common words too. With them, a template is rarer than the one without, or hardly longer."""
    more_words = len(fixed_text(template).split()) - len(fixed_text(other).split())
    is_slight = more_words > 0 and (counts[template] <= counts[other] or more_words < _PHRASE)
    return is_slight and bool(template_for(_HOLES.sub("#", template), [other]))


def _phrases(words: list[str]) -> Iterable[tuple[str, ...]]:
    """Each run of words. Blanks beyond the ends let an opening or closing word count as a run."""
    blanks = [""] * (_PHRASE - 1)
    padded = blanks + words + blanks
    return zip(*(padded[start:] for start in range(_PHRASE)), strict=False)


def _without_rare(words: list[str], common: set[tuple[str, ...]]) -> str:
    fixed = {at - step for at, phrase in enumerate(_phrases(words)) if phrase in common for step in range(_PHRASE)}
    runs = groupby(enumerate(words), lambda item: item[0] in fixed)
    return " ".join(" ".join(word for _, word in run) if is_fixed else TEXT for is_fixed, run in runs)
