"""One logged call through the router, and what came of it beside the logged answer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_s1a.audit.figures import JudgedCall
from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.core.episode import Call, total
from pytest_s1a.core.errors import ModelError, WrongAnswer
from pytest_s1a.core.questions import ABSTENTIONS, Question
from pytest_s1a.decide.asking import ask_chat
from pytest_s1a.decide.menu import Menu, option_of
from pytest_s1a.decide.policy import AgentPolicy
from pytest_s1a.decide.turn import ANSWER, Move, SiteSettings, Turn
from pytest_s1a.models.client import ModelClient
from pytest_s1a.wires.message import read_message

_SHOWN_CHARACTERS = 400


class Judgement(NamedTuple):
    call: JudgedCall
    ledger: tuple[Call, ...] = ()
    error: ModelError | None = None


def unasked(call: SampledCall) -> Judgement:
    judged = JudgedCall(call.conversation, "unasked", chat_dollars=call.dollars, chat_seconds=call.seconds)
    was_served = bool(call.served and call.served.site)
    return Judgement(replace(judged, cache=call.cache, number=call.number, was_served=was_served))


def menu_of(call: SampledCall, site: Site, *, copy: bool) -> Menu:
    return Menu(call.turn, site.settings, copy=copy)


async def judge(client: ModelClient, call: SampledCall, site: Site, settings: SiteSettings, *, copy: bool) -> Judgement:
    """Plan a logged call. No threshold applies here: every one is tried afterwards, on the plan's certainty.

    Nor does a fallback, since an audit has to count a failure as one.
    """
    menu = menu_of(call, site, copy=copy)
    logged = read_message(call.message)
    said = menu.compared(logged)
    is_stray = said == ANSWER and site.kind != "tools"  # none of the labels, and so no constant answer either
    labels = [(one.name, one.key) for one in menu.examples(logged)]
    judged = replace(
        unasked(call).call,
        logged=None if is_stray else said,
        labels=labels,
        place=call.place,
        text=_end_of(menu.turn, site),
    )
    unlimited = replace(settings, escalate_below=0.0, escalate_from={})
    try:
        plan = await AgentPolicy(client, sites=lambda _: unlimited, copy=copy)(menu.turn)
    except ModelError as error:
        return Judgement(_paid(replace(judged, handling="failed"), error.calls), error.calls, error)
    if not isinstance(plan, Move) and plan.purpose in ABSTENTIONS:
        return Judgement(_paid(replace(judged, handling=plan.purpose), plan.calls), plan.calls)
    if plan.certainty is None or plan.choice is None:
        return Judgement(replace(unasked(call).call, labels=labels))
    judged = _paid(replace(judged, certainty=plan.certainty, handling="passed"), plan.calls)
    if isinstance(plan, Move):
        given = menu.compared(plan.message)
        judged = replace(judged, handling="answered", given=given, agrees=given == judged.logged, rivals=plan.rivals)
        if not judged.agrees:
            taken = {(one.name, one.key) for one in menu.examples(plan.message)}
            # Where only a copied value differs, that counts against all of the answer.
            judged = replace(judged, lost=[label for label in labels if label not in taken] or labels)
    elif plan.choice.key == option_of(logged) and not menu.can_give(logged):
        # It has rightly left this tool or the answer to the chat model, whose text is no part of the decision.
        judged = replace(judged, logged=plan.choice.key, given=plan.choice.key, agrees=True)
    return Judgement(judged, plan.calls)


async def add_chat(client: ModelClient, call: SampledCall, site: Site, judgement: Judgement) -> Judgement:
    """Put a table's row to the chat model, with the labels to choose from."""
    instructions, text = (message.text for message in call.turn.messages)
    question = Question("choice", instructions, dict.fromkeys(site.labels))
    decision = await ask_chat(client, text, question, "reference", retries=True)
    judged = replace(
        judgement.call,
        chat_agrees=decision.key == judgement.call.logged,
        chat_dollars=total(one.cost_usd for one in decision.calls if not one.error),
        chat_seconds=math.fsum(one.seconds for one in decision.calls if not one.error),
    )
    ledger = judgement.ledger + decision.calls
    # An outage isn't the chat model's mistake, and counted as one it would leave less accuracy to match.
    if not isinstance(decision.error, WrongAnswer | None):
        return Judgement(replace(judged, handling="failed", agrees=False, chat_agrees=None), ledger, decision.error)
    return Judgement(judged, ledger)


def _paid(judged: JudgedCall, calls: Sequence[Call]) -> JudgedCall:
    """Add the decision model's dollars and seconds. One in this process is free, unless the settings price it."""
    dollars = total(call.cost_usd or 0.0 if call.source == "local" else call.cost_usd for call in calls)
    return replace(judged, dollars=dollars, seconds=math.fsum(call.seconds for call in calls))


def _end_of(turn: Turn, site: Site) -> str:
    messages = turn.messages
    texts = [one.text for one in (*(messages[:1] if "{text}" in site.prompt and messages[1:] else ()), *messages[-1:])]
    room = _SHOWN_CHARACTERS // len(texts)
    return " ".join(" ".join((text if len(text) <= room else f"…{text[-room:]}").split()) for text in texts)
