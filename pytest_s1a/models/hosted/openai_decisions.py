"""OpenAI's `POST /v1/decisions`, to and from the terms of Jev's wire."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Answer, Question
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import stringify
from pytest_s1a.http.endpoints import OPENAI, Endpoint, read_base_url, read_key
from pytest_s1a.models import validation

DEFAULT_MODEL = "gpt-6-luna"
_NO_INSTRUCTIONS = "Which fits best?"  # it demands some

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def endpoint(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    key_name = settings.key_env or (None if settings.url else "OPENAI_API_KEY")
    key, base = read_key(environ, key_name), settings.url or read_base_url(environ, "OPENAI_BASE_URL")
    parts = urlsplit(base or OPENAI)
    url = urlunsplit(parts._replace(path=parts.path.rstrip("/").removesuffix("/decisions") + "/decisions"))
    lacks = None if key or base else key_name
    return Endpoint(url, settings.model or DEFAULT_MODEL, settings.model is not None, key, key_name, lacks)


def request(model: str, state: Any, questions: Mapping[str, Question]) -> dict[str, Any]:
    return {"model": model, "input": stringify(state), "questions": [_question(*one) for one in questions.items()]}


def read_answers(questions: Mapping[str, Question], reply: Any) -> dict[str, Answer]:
    given = reply.get("answers") if isinstance(reply, dict) else None
    if not isinstance(given, list) or len(given) != len(questions):
        raise ModelError(f"the reply doesn't hold one answer for each question: {shown(reply)}")
    answers = {}
    for (name, question), raw in zip(questions.items(), given, strict=True):
        try:
            answers[name] = _answer(name, question, raw)
        except (KeyError, TypeError, AttributeError):
            raise ModelError(f'invalid answer to "{printable(name, 60)}": {shown(raw)}') from None
    return validation.read_answers(questions, {"answers": answers})


def _question(name: str, question: Question) -> dict[str, Any]:
    instructions, options = stringify(question.instructions or ""), question.options
    if question.type == "noul" or len(options) == 1:  # it takes no choice of one, whose answer is known anyway
        meanings = [f"{key}: {stringify(text)}" for key, text in options.items() if text]
        text = "\n".join(filter(None, [instructions, *meanings])) or _NO_INSTRUCTIONS
        return {"type": "predicate", "name": name, "instructions": text}
    field, member = ("choices", "value") if question.type == "choice" else ("levels", "label")
    listed = [{member: key, **({"description": stringify(text)} if text else {})} for key, text in options.items()]
    return {"type": question.type, "name": name, "instructions": instructions or _NO_INSTRUCTIONS, field: listed}


def _answer(name: str, question: Question, raw: Any) -> dict[str, Any]:
    if raw["type"] == "refusal":
        raise ModelError(f'the model refused to answer "{printable(name, 60)}"')
    if raw.get("name") not in (name, None):
        raise KeyError(name)
    if question.type == "noul":
        return {"noul": raw["probability"]}
    if len(question.options) == 1:
        return {"choice": next(iter(question.options)), "probabilities": dict.fromkeys(question.options, 1.0)}
    member = "value" if question.type == "choice" else "label"
    return {**raw, "probabilities": {one[member]: one["probability"] for one in raw["probabilities"]}}
