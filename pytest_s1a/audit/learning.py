"""Learning a site from its logged calls, so that each is judged by a model that saw neither its group nor its text."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.core.text import digest
from pytest_s1a.core.values import is_json
from pytest_s1a.decide.events import read_conversation
from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.varying import varying_text
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.file import SiteModel
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.folds import FITS, UNJUDGED, held_out_groups, name_groups, rows_apart_from
from pytest_s1a.models.learnt.lookups import mining
from pytest_s1a.models.learnt.lookups.calls import Lookup
from pytest_s1a.models.learnt.lookups.model import LookupModel
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.models.learnt.text_model import TextModel, question_key
from pytest_s1a.models.local.embed import Embed
from pytest_s1a.wires.message import read_message

MIN_CONVERSATIONS = 30  # of a site
_ROLES = ["tool", "user"]
# Of an agent's calls, for the encoder's time to be spent on all turns of their kind.
_LEAST_TO_ENCODE = 10
_LEAST_SHARE_TO_ENCODE = 0.01
_MOST_LOOKUP_EXAMPLES = 5_000  # more take more time, and hardly change a model of that size


class Lesson(NamedTuple):
    """A call that the text model is asked about, with the logged option by each question's key."""

    text: Text
    answers: dict[str, str]
    group: str
    is_earlier: bool = False


class SiteModels(NamedTuple):
    by_fold: Sequence[SiteModel]
    served: SiteModel


def text_of(call: SampledCall) -> Text:
    return varying_text(call.turn, call.slots or Slots())


def groups_of(calls: Sequence[SampledCall], site: Site) -> list[str]:
    """Name the task or conversation of each call of one site.

    Conversations that differ only in their ids are one example to a text model. To a model of look-ups, they are many.
    """
    wordings = [_exactly(call) if site.form.read_only else text_of(call).wording() for call in calls]
    names = name_groups([call.task or call.conversation for call in calls], wordings)
    judged = {name for name, call in zip(names, calls, strict=True) if call.is_judged}
    return [name if name in judged else UNJUDGED + name for name in names]


def _conversations_of(calls: Sequence[SampledCall]) -> list[str]:
    """Name each call's conversation after what was said in it."""
    return name_groups([call.conversation for call in calls], list(map(_exactly, calls)))


def were_learnt(calls: Sequence[SampledCall], model: SiteModel) -> list[bool]:
    """Tell of each of a site's calls whether a saved model has learnt from its conversation, or from its text."""
    conversations = set(model.lookups.seen if model.lookups else ())
    names = _conversations_of(calls) if conversations else [""] * len(calls)
    return [
        name in conversations or (model.text is not None and text_of(call).wording() in model.text.seen)
        for call, name in zip(calls, names, strict=True)
    ]


def _exactly(call: SampledCall) -> str:
    """Return a digest of a call's conversation, without the ids of its tool calls."""
    return digest(msgspec.json.encode(list(map(read_message, call.request["messages"]))))[:12]


def text_roles(site: Site, calls: Sequence[SampledCall]) -> list[str]:
    """Return the roles after which a text model is worth asking.

    It copies no value, and most of an agent's turns need one or are prose. Their tools' results are long, too.
    """
    if site.kind != "tools" and not site.form.read_only:
        return _ROLES
    menus = ((Menu(call.turn, site.settings, copy=False), read_message(call.message)) for call in calls)
    counts = Counter(menu.turn.last_role for menu, reply in menus if menu.can_give(reply))
    return [role for role in _ROLES if counts[role] >= max(_LEAST_TO_ENCODE, _LEAST_SHARE_TO_ENCODE * len(calls))]


def lesson_of(call: SampledCall, menu: Menu, group: str) -> Lesson:
    examples = menu.examples(read_message(call.message))
    answers = {question_key(one.name, one.question): one.key for one in examples}
    return Lesson(text_of(call), answers, group, call.is_earlier)


def fit_texts(
    embed: Embed, lessons: Sequence[Lesson], groups: Collection[str], advance: Callable[[], None]
) -> list[TextModel]:
    """Return each fold's model and then the one to serve, or none if there is too little to learn from.

    `groups` are all of the site's. `embed` remembers the texts, but for those too long to read.
    """
    from pytest_s1a.models.learnt.fitting.cross_validation import cross_validate

    examples = [
        Example(known.features, lesson.answers, lesson.group, lesson.is_earlier)
        for lesson in lessons
        if (known := embed.remembered.get(lesson.text))
    ]
    found = cross_validate(examples, embed.option_vector, advance, groups)
    return [*found.by_fold, found.served] if found else []


def fit_lookups(
    site: Site, calls: Sequence[SampledCall], groups: Sequence[str], advance: Callable[[], None]
) -> list[LookupModel]:
    """Return each fold's model and then the one to serve, or none if a fold has no look-up that recurs."""
    from pytest_s1a.models.learnt.lookups.fitting import fit_lookup_model

    schemas = {tool.name: json.dumps(tool.parameters) for tool in site.first.tools if tool.name in site.form.read_only}
    wordings = list(map(_exactly, calls))
    # The groups' names are digests, so these are a random part of a large log, in an order that no log sets.
    rows = sorted(range(len(calls)), key=lambda row: (groups[row], wordings[row], calls[row].message_json))
    examples = {row: one for row in rows[:_MOST_LOOKUP_EXAMPLES] if (one := _example(calls[row], groups[row], schemas))}
    models = []
    for held_out in held_out_groups(groups):
        apart = set(rows_apart_from(held_out, groups, wordings))
        if (model := fit_lookup_model([one for row, one in examples.items() if row in apart], schemas)) is None:
            return []
        models.append(model)
        advance()
    seen = {name for row, name in enumerate(_conversations_of(calls)) if row in apart and row in examples}
    return [*models[:-1], msgspec.structs.replace(models[-1], seen=sorted(seen))]


def _example(call: SampledCall, group: str, schemas: Mapping[str, str]) -> mining.Example | None:
    turn = call.turn
    logged = read_message(call.message).calls
    is_lookup = all(one.name in schemas and one.arguments is not None and is_json(one.arguments) for one in logged)
    lookups = list(map(Lookup.of, logged)) if is_lookup else []
    try:
        return None if turn.obstacle else mining.Example(read_conversation(turn, call.slots), lookups, group)
    except Abstention:
        return None


def combine(texts: Sequence[TextModel], roles: list[str], lookups: Sequence[LookupModel]) -> SiteModels:
    """Put the two kinds of model together, of which one may be missing."""
    *by_fold, served = (
        SiteModel(texts[at] if texts else None, roles if texts else [], lookups[at] if lookups else None)
        for at in range(FITS)
    )
    return SiteModels(by_fold, served)
