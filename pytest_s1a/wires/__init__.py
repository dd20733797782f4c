"""OpenAI's two wires, Chat Completions and Responses, whole and streamed, as pure functions of plain dicts.

    chat_request(request, history=None)       a Responses request -> a `Translation`: a chat request, and what it lacks
    input_items(request)                      a Responses request's input, always as a list of items
    to_completion(response)                   a Responses reply -> a chat completion
    to_response(completion, request=None)     a chat completion -> a Responses reply
    completion_events(completion, usage=...)  a chat completion -> its server-sent events
    response_events(response)                 a Responses reply -> its server-sent events
    completion_from_stream(text)              the text of a whole stream -> the chat completion
    response_from_stream(text)                the text of a whole stream -> the Responses reply

No function changes its arguments, and a result may share parts with them. Each raises only `WireError`.
"""

from pytest_s1a.wires.chat_stream import completion_events, completion_from_stream
from pytest_s1a.wires.errors import ReplyFailed, StreamCutOff, WireError
from pytest_s1a.wires.replies import to_completion, to_response
from pytest_s1a.wires.requests import Translation, chat_request, input_items
from pytest_s1a.wires.responses_stream import response_events, response_from_stream

__all__ = [
    "ReplyFailed",
    "StreamCutOff",
    "Translation",
    "WireError",
    "chat_request",
    "completion_events",
    "completion_from_stream",
    "input_items",
    "response_events",
    "response_from_stream",
    "to_completion",
    "to_response",
]
