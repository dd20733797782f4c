"""The details of openJiuwen that jiuwen.py relies on. A failure here means that they changed."""

import asyncio

from pytest_s1a.core.errors import ModelError
from pytest_s1a.integrations.openjiuwen import jiuwen
from tests.servers import chat_reply


def test_the_chat_client_hands_over_plain_data_and_never_retries():
    seen = []

    async def send(request):
        seen.append(request)
        if seen[1:]:
            raise ModelError("down")
        return chat_reply(text="hello")

    async def ask_twice():
        asks = (jiuwen.through_chat_client("some-model", send, "hi", {"temperature": 0.5}) for _ in range(2))
        return await asyncio.gather(*asks, return_exceptions=True)

    answer, failure = asyncio.run(ask_twice())
    assert answer.content == "hello" and isinstance(failure, ModelError)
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
