import json

from pytest_s1a.runners.transcript import Transcript
from tests.servers import chat_reply

SYSTEM, USER = {"role": "system", "content": "Help."}, {"role": "user", "content": "Hi"}


def transcribed(*turns, normalize=str):
    """Each turn is a request's messages and the reply to it."""
    transcript = Transcript(lambda text: text.replace("secret", "***"), normalize)
    for messages, reply in turns:
        transcript.note_prompt({"messages": messages})
        transcript.add_request({"messages": messages})
        transcript.add_reply(reply, "chat", ())
    return transcript


def texts(transcript):
    return [message.text or message.tool_calls[0].name for message in transcript.messages]


def reply(*calls, text=None):
    return chat_reply(*calls, text=text)["choices"][0]["message"]


def test_a_long_conversation_is_kept_once_although_its_messages_repeat():
    turns, messages = [], [SYSTEM, USER]
    for _ in range(50):
        turns.append((messages, reply(("poll", {}))))
        messages = [*messages, reply(("poll", {})), {"role": "tool", "content": "Wait."}]
    assert texts(transcribed(*turns)) == ["Help.", "Hi", *["poll", "Wait."] * 49, "poll"]


def test_a_reply_is_known_again_when_a_framework_has_split_and_rewritten_it():
    said = reply(("find", '{"b":1,"a":2}'), text="Looking. ")
    again = [reply(text="Looking."), reply(("find", '{"a": 2, "b": 1}')), {"role": "tool", "content": "Found."}]
    found = transcribed(([SYSTEM, USER], said), ([SYSTEM, USER, *again], reply(text="Here.")))
    assert texts(found) == ["Help.", "Hi", "Looking. ", "Found.", "Here."]


def test_examples_a_sub_agent_and_a_summary_of_the_history_are_all_there():
    example = [{"role": "user", "content": "2+2"}, reply(text="4")]
    found = transcribed(
        ([SYSTEM, *example, USER], reply(("delegate", {}))),
        ([{"role": "developer", "content": "Search."}, USER], reply(text="Nothing.")),
        ([SYSTEM, reply(text="So far: nothing."), {"role": "user", "content": "And?"}], reply(text="Sorry.")),
    )
    assert texts(found)[:7] == ["Help.", "2+2", "4", "Hi", "delegate", "Search.", "Hi"]
    assert texts(found)[7:] == ["Nothing.", "So far: nothing.", "And?", "Sorry."]


def test_pictures_keys_and_unreadable_arguments():
    parts = [{"type": "text", "text": "A secret"}, {"type": "image_url", "image_url": {"url": "data:,large"}}]
    calls = [("a", {"key": "secret"}), ("b", "{secret"), ("c", '{"n": 1e999}')]
    asked, said = transcribed(([{"role": "user", "content": parts}], reply(*calls))).messages
    assert asked.text == "A ***\n[image_url]"
    assert [call.arguments for call in said.tool_calls] == [{"key": "***"}, "{***", '{"n": 1e999}']


def test_a_prompts_digest_is_of_what_the_users_hook_leaves():
    def prompts(day, **more):
        return transcribed(([{"role": "system", "content": f"Today is {day}."}, USER], reply(text=day)), **more).prompts

    def hook(body):
        return json.dumps(json.loads(body)).replace("Monday", "DAY").replace("Friday", "DAY")

    assert prompts("Monday") != prompts("Friday")
    assert prompts("Monday", normalize=hook) == prompts("Friday", normalize=hook)
    assert prompts("Monday", normalize=lambda body: json.loads(body)["state"]) == prompts("Monday")
