"""OpenAI's /v1/decisions, on a loopback server that checks both directions with the types of OpenAI's SDK."""

import pydantic
import pytest
from openai.types import Decision, DecisionCreateParams

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Question
from tests.models.local.asking import MIXED, ask, client_of

_REQUEST = pydantic.TypeAdapter(DecisionCreateParams)
USAGE = {
    "input_tokens": 60,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 60,
}


def last_option(question):
    answer = {"type": question["type"], "name": question["name"]}
    if question["type"] == "predicate":
        return answer | {"probability": 0.2}
    if question["type"] == "choice":
        listed = [{"value": choice["value"]} for choice in question["choices"]]
        assert len(listed) >= 2
        answer["choice"] = listed[-1]["value"]
    else:
        listed = [{"value": place, "label": level["label"]} for place, level in enumerate(question["levels"])]
        answer["score"] = 1.7
    chances = [0.2 / (len(listed) - 1)] * (len(listed) - 1) + [0.8]
    probabilities = [one | {"probability": chance} for one, chance in zip(listed, chances, strict=True)]
    return answer | {"confidence": 0.5, "probabilities": probabilities}


def respond(request, answer=last_option):
    list(_REQUEST.validate_python(request)["questions"])
    reply = {"model": request["model"], "answers": [*map(answer, request["questions"])], "usage": USAGE}
    return Decision.model_validate(reply).to_dict()


def test_every_type_of_question(chat_server):
    chat_server.respond = respond
    client = client_of(kind="openai-decisions", url=chat_server.url, usd_per_million_input=1)
    answers = ask(client, {"text": "é"}, MIXED | {"only": Question("choice", None, {"go": None})})
    assert [(answer.key, answer.top) for answer in answers.values()] == [
        ("Sales", 0.8),
        ("false", 0.8),
        ("2", 0.8),
        ("go", 1),
    ]
    assert (chat_server.paths, chat_server.requests[0]["input"]) == (["/v1/decisions"], '{"text": "é"}')
    assert (client.log.calls[0].answered_by, client.log.calls[0].cost_usd) == ("gpt-6-luna", pytest.approx(60e-6))


def test_a_refusal_is_no_answer_and_is_paid_for(chat_server):
    chat_server.respond = lambda request: respond(request, lambda question: {"type": "refusal"})
    client = client_of(kind="openai-decisions", url=chat_server.url, usd_per_million_input=1)
    with pytest.raises(ModelError, match='refused to answer "queue"'):
        ask(client, "text", MIXED)
    assert [call.cost_usd for call in client.log.calls] == [pytest.approx(60e-6)]


@pytest.mark.parametrize("answers", [None, [], [None] * 3, [{"type": "choice", "name": "other"}] * 3])
def test_a_malformed_reply_is_a_model_error(chat_server, answers):
    chat_server.respond = lambda request: {"answers": answers}
    with pytest.raises(ModelError, match="answer"):
        ask(client_of(kind="openai-decisions", url=chat_server.url), "text", MIXED)
