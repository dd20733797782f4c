"""One logged call through the router, and what came of it beside the logged answer."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_s1a.audit.figures import JudgedCall
from pytest_s1a.audit.logs.messages import content_text
from pytest_s1a.audit.logs.sites import Site
from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.core.episode import Call, total
from pytest_s1a.core.errors import ModelError, WrongAnswer
from pytest_s1a.core.questions import Question
from pytest_s1a.decide.agreement import same_answer
from pytest_s1a.decide.asking import ask_chat
from pytest_s1a.decide.mapping import Mapper, given
from pytest_s1a.decide.messages import parse_arguments, read_message
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import ANSWER, Delegate, Move, SiteSettings
from pytest_s1a.models.client import ModelClient

_SHOWN_CHARACTERS = 400


class Judgement(NamedTuple):
    call: JudgedCall
    ledger: tuple[Call, ...] = ()
    error: ModelError | None = None


def unasked(call: SampledCall) -> Judgement:
    return Judgement(JudgedCall(call.conversation, "unasked", chat_dollars=call.dollars, chat_seconds=call.seconds))


def logged_answer(call: SampledCall, site: Site) -> dict[str, Any]:
    """With a label spelled as the router gives it."""
    message = call.message
    return {**message, "content": label} if (label := site.label_of(message)) else message


async def judge(client: ModelClient, call: SampledCall, site: Site, settings: SiteSettings) -> Judgement:
    """No threshold applies here: every one is tried afterwards, on the plan's certainty."""
    request, logged = call.request, logged_answer(call, site)
    router = Router(client, Mapper(client, sites=lambda _: replace(settings, escalate_below=0.0), needs_chat=False))
    judged = replace(unasked(call).call, logged=_decision(logged, site), place=call.place, text=_end_of(request, site))
    try:
        plan = await router.plan(request)
    except ModelError as error:
        return Judgement(_paid(replace(judged, handling="failed"), error.calls), error.calls, error)
    if plan.certainty is None:
        return unasked(call)
    judged = _paid(replace(judged, certainty=plan.certainty), plan.calls)
    if isinstance(plan, Move):
        message = (await router.answer(plan, request))["choices"][0]["message"]
        judged = replace(
            judged, handling="answered", given=_decision(message, site), agrees=same_answer(message, logged)
        )
    elif plan.tool is not None:
        said = _call_text(plan.tool.name, given(plan.arguments), is_whole=False)
        judged = replace(judged, handling="constrained", given=said, agrees=_allows(plan, logged))
        if judged.agrees:  # what the chat model writes is no part of the decision, nor of a constant one
            judged = replace(judged, logged=said)
    elif plan.text_only:
        judged = replace(judged, handling="constrained", given=ANSWER, agrees=not logged.get("tool_calls"))
    else:
        judged = replace(judged, handling="escalated")
    return Judgement(judged, plan.calls)


async def add_chat(client: ModelClient, call: SampledCall, site: Site, judgement: Judgement) -> Judgement:
    """A table's row, put to the chat model with the labels to choose from."""
    instructions, text = (content_text(message) for message in call.request["messages"])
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
    """A model in this process is free, unless the settings give it a price."""
    dollars = total(call.cost_usd or 0.0 if call.source == "local" else call.cost_usd for call in calls)
    return replace(judged, dollars=dollars, seconds=math.fsum(call.seconds for call in calls))


def _allows(plan: Delegate, logged: Mapping[str, Any]) -> bool:
    """Whether the chat model, held to the plan's tool and arguments, could still give the logged answer."""
    moves = read_message(logged).moves
    if plan.tool is None or len(moves) != 1:
        return False
    arguments = json.dumps(given({**moves[0].arguments, **plan.arguments}))
    return same_answer({"tool_calls": [{"function": {"name": plan.tool.name, "arguments": arguments}}]}, logged)


def _decision(message: Mapping[str, Any], site: Site) -> str | None:
    read = read_message(message)
    if read.moves:
        return "; ".join(_call_text(move.tool or "", move.arguments) for move in read.moves)
    if site.labels:
        return site.label_of(message)
    answer = parse_arguments(read.text) if read.text.lstrip().startswith("{") else None
    return ANSWER if answer is None else json.dumps(answer, ensure_ascii=False, sort_keys=True)


def _call_text(tool: str, arguments: Mapping[str, Any], *, is_whole: bool = True) -> str:
    parts = [f"{name}={json.dumps(value, ensure_ascii=False, sort_keys=True)}" for name, value in arguments.items()]
    return f"{tool}({', '.join(sorted(parts) + ['…'] * (not is_whole))})"


def _end_of(request: Mapping[str, Any], site: Site) -> str:
    messages = request["messages"]
    texts = [
        content_text(one) for one in (messages[:1] if "{text}" in site.prompt and messages[1:] else []) + messages[-1:]
    ]
    room = _SHOWN_CHARACTERS // len(texts)
    return " ".join(" ".join((text if len(text) <= room else f"…{text[-room:]}").split()) for text in texts)
