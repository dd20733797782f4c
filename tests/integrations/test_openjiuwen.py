"""The details of openJiuwen that pytest_s1a/agent/jiuwen.py relies on. A failure here means that they changed."""

import asyncio
import json

import httpx

from pytest_s1a.integrations.openjiuwen import jiuwen
from tests.servers import chat_reply


def test_the_chat_model_sends_through_our_transport_and_never_retries():
    seen = []

    def respond(request):
        seen.append(json.loads(request.content))
        return httpx.Response(200, json=chat_reply(text="hello")) if len(seen) == 1 else httpx.Response(500)

    async def ask_twice():
        model = jiuwen.chat_model("some-model", 0.5, httpx.MockTransport(respond))
        return await model.invoke("hi"), (await asyncio.gather(model.invoke("hi"), return_exceptions=True))[0]

    answer, failure = asyncio.run(ask_twice())
    assert answer.content == "hello" and isinstance(failure, Exception)
    request = {
        "messages": [{"role": "user", "content": "hi"}],
        "model": "some-model",
        "stream": False,
        "temperature": 0.5,
    }
    assert seen == [request, request]


def test_a_direct_function_gets_its_arguments_unchecked():
    async def echo(arguments):
        return arguments

    schema = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    tool = jiuwen.DirectFunction(jiuwen.ToolCard(name="echo", description="", input_params=schema), echo)
    assert asyncio.run(tool.invoke({"other": 1})) == {"other": 1}


def test_its_log_goes_to_the_episode_and_nowhere_else(capfd, caplog):
    from openjiuwen.core.common.logging import logger

    jiuwen.silence()
    with jiuwen.logging_to(lines := []):
        logger.warning("something odd")
    assert len(lines) == 1 and "something odd" in lines[0]
    assert caplog.records == [] and capfd.readouterr() == ("", "")
