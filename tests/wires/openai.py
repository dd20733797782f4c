"""OpenAI's two wires, with the arguments that most tests don't care about filled in."""

from pytest_s1a.wires import CHAT_COMPLETIONS, RESPONSES
from pytest_s1a.wires import sse as sse
from pytest_s1a.wires.chat.stream import completion_events as completion_events
from pytest_s1a.wires.errors import ReplyFailed as ReplyFailed
from pytest_s1a.wires.errors import StreamCutOff as StreamCutOff
from pytest_s1a.wires.errors import WireError as WireError
from pytest_s1a.wires.responses.requests import input_items as input_items
from pytest_s1a.wires.wire import Translation as Translation

chat_request = RESPONSES.to_chat
to_completion = RESPONSES.to_completion
completion_from_stream = CHAT_COMPLETIONS.from_stream
response_from_stream = RESPONSES.from_stream


def to_response(completion, request=None, mark=""):
    return RESPONSES.from_completion(completion, request or {}, mark)


def response_events(response):
    return RESPONSES.events(response, {})
