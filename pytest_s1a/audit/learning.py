"""Learning a site from its logged calls, so that each is judged by a model that saw neither its group nor its text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.varying import varying_text
from pytest_s1a.models.learnt.file import SiteModel
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.folds import kept_back, name_groups
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.models.learnt.text_model import question_key
from pytest_s1a.models.local.embed import Embed
from pytest_s1a.wires.message import read_message

MIN_CONVERSATIONS = 30  # of a site


class Lesson(NamedTuple):
    """A call that the model is asked about, with the logged option by each question's key."""

    text: Text
    answers: dict[str, str]
    group: str


class SiteModels(NamedTuple):
    by_fold: Sequence[SiteModel]
    served: SiteModel
    kept_back: Collection[str]  # the groups that it hasn't learnt


def text_of(call: SampledCall) -> Text:
    return varying_text(call.turn, call.slots or Slots())


def groups_of(calls: Sequence[SampledCall]) -> list[str]:
    """Name the task or conversation of each call of one site."""
    return name_groups([call.task or call.conversation for call in calls], [text_of(call).wording() for call in calls])


def lesson_of(call: SampledCall, menu: Menu, group: str) -> Lesson:
    examples = menu.examples(read_message(call.message))
    return Lesson(text_of(call), {question_key(one.name, one.question): one.key for one in examples}, group)


def fit(embed: Embed, lessons: Sequence[Lesson], advance: Callable[[], None]) -> SiteModels | None:
    """Return None if there is too little to learn from. `embed` remembers the texts, but for those too long to read."""
    from pytest_s1a.models.learnt.fitting.cross_validation import cross_validate

    examples = [
        Example(known.features, lesson.answers, lesson.group)
        for lesson in lessons
        if (known := embed.remembered.get(lesson.text))
    ]
    if (found := cross_validate(examples, embed.option_vector, advance)) is None:
        return None
    by_fold = [SiteModel(model) for model in found.by_fold]
    return SiteModels(by_fold, SiteModel(found.served), kept_back(example.group for example in examples))
