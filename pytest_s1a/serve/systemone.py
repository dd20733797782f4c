"""An in-process decision model behind Jev's wire protocol."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pytest_s1a.core.errors import ModelError, NotApplicable
from pytest_s1a.core.questions import QUESTION_TYPES, Answer, Backend, Question
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import MAX_DEPTH, is_too_deep
from pytest_s1a.models.local.wire_answer import wire_answer
from pytest_s1a.models.validation import read_answers

MAX_BODY_BYTES = 2 * 1024 * 1024  # about eight times the 64,000 tokens that Jev takes
MAX_QUESTIONS = 256
_SAME_CONFIDENCE = 1e-3  # what rounding the probabilities can explain
_NO_RELEASE_DATE = "1970-01-01"  # the wire demands a date, and a checkpoint has none

log = logging.getLogger(__name__)


class Invalid(Exception):
    """A request that breaks the schema, or that this model can't answer."""

    def __init__(self, message: str, *where: str) -> None:
        super().__init__(message)
        self.where = ["body", *where]


def create_app(backend: Backend, name: str) -> Starlette:
    """`name` stands in the responses, unless the backend names itself."""
    name = getattr(backend, "identity", {}).get("id", name)
    # One request at a time, since a backend needn't be safe for threads; but off the loop, so that probes are answered.
    worker = ThreadPoolExecutor(1, thread_name_prefix="s1a-serve")

    async def systemone(request: Request) -> Response:
        try:
            state, questions = _parse(await _read(request), getattr(backend, "types", QUESTION_TYPES))
            return _json(200, await asyncio.wrap_future(worker.submit(_answer, backend, name, state, questions)))
        except Invalid as problem:
            return _json(422, {"detail": [{"loc": problem.where, "msg": str(problem), "type": "value_error"}]})

    async def models(request: Request) -> Response:
        model = {"name": name, "description": "Served by s1a serve.", "release_date": _NO_RELEASE_DATE}
        return _json(200, {"models": [model]})

    routes = [Route("/v1/systemone", systemone, methods=["POST"]), Route("/v1/models", models)]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error})


async def _read(request: Request) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "Compressed bodies aren't read. In TypeSafe's SDK, set compression=False.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send a shorter state.")
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


def _parse(body: bytes, types: Sequence[str]) -> tuple[Any, dict[str, Question]]:
    too_deep = Invalid(f"the body is nested more than {MAX_DEPTH} levels deep")
    try:
        request = json.loads(body, parse_float=_finite, parse_constant=_finite)
    except ValueError as error:
        raise Invalid(f"the body isn't JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    if is_too_deep(request):
        raise too_deep
    if not isinstance(request, dict):
        raise Invalid("the body is an object with a state and questions")
    if not isinstance(request.get("state"), str | dict | list):
        raise Invalid("the state is text, an object or a list", "state")
    if request.get("assets"):
        raise Invalid("this server reads no images", "assets")
    asked = request.get("questions")
    if not isinstance(asked, dict) or not 1 <= len(asked) <= MAX_QUESTIONS:
        raise Invalid(f"questions maps 1 to {MAX_QUESTIONS} ids to a question each", "questions")
    questions = {}
    for key, wire in asked.items():
        try:
            questions[key] = Question.from_wire(wire)
        except ValueError as problem:
            raise Invalid(printable(str(problem), 300), "questions", key) from None
        if questions[key].type not in types:
            raise Invalid(f"this model answers only {' and '.join(types)} questions", "questions", key, "type")
    return request["state"], questions


def _finite(text: str) -> float:
    if abs(number := float(text)) < float("inf"):
        return number
    raise ValueError(f"{printable(text, 30)} is no finite number")


def _answer(backend: Backend, name: str, state: Any, questions: Mapping[str, Question]) -> dict[str, Any]:
    try:
        body = backend.decide(state, {key: question.to_wire() for key, question in questions.items()})
    except (ModelError, NotApplicable) as problem:
        raise Invalid(str(problem)) from None
    except Exception as error:
        log.exception("%s failed", name)
        raise HTTPException(500, f"The model raised {type(error).__name__}; the server's log has the rest.") from None
    try:
        answers = read_answers(questions, body)
    except ModelError as problem:
        raise HTTPException(500, str(problem)) from None

    response: dict[str, Any] = {
        "model": body.get("model") or name,
        "answers": {key: _on_the_wire(questions[key], answer) for key, answer in answers.items()},
        "usage": body.get("usage"),
    }
    if body.get("cut"):
        response["x_cut"] = body["cut"]
    return response


def _on_the_wire(question: Question, answer: Answer) -> dict[str, Any]:
    """Complete, and with the confidence that Jev's clients expect. A backend's own kind stays beside it."""
    wire = wire_answer(question, list(answer.probabilities.values()))
    if question.type == "choice":
        wire["choice"] = answer.key
    if answer.confidence is not None and abs(answer.confidence - wire["confidence"]) > _SAME_CONFIDENCE:
        wire["x_model_confidence"] = answer.confidence
    return wire


async def _error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = "api_error" if error.status_code >= 500 else "api_usage_error"
    message = "This server has POST /v1/systemone and GET /v1/models." if error.status_code == 404 else error.detail
    return _json(error.status_code, {"detail": {"error_type": kind, "message": message}}, error.headers)


def _json(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Response:
    # In ASCII, because an option's key must come back as it came, even with half a surrogate pair in it.
    return Response(json.dumps(body, separators=(",", ":")), status, headers, "application/json")
