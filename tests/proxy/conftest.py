import pytest

from tests.audit.conftest import encoder, s1a  # noqa: F401
from tests.audit.traffic import queue_of
from tests.claude import as_claude
from tests.proxy.running import Command, InThread
from tests.runners.apps import on_both_wires
from tests.servers import chat_reply, picking


def routing(request):
    """A chat model that assigns a ticket if it can."""
    if request.get("tools") and request.get("tool_choice") != "none":
        return chat_reply(("assign", {"queue": queue_of(request["messages"])}))
    return chat_reply(text="Once upon a time.")


def pick(state, question):
    if "assign" not in question["criteria"]:
        return queue_of(state)
    return "answer now" if state["conversation"][-1]["role"] == "tool" else "assign"


@pytest.fixture
def started(project, jev_server, chat_server, claude_server):
    """Two loopback models that route tickets rightly, and a list of the proxies to close."""
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.delenv("S1A_CHAT_MODEL")
    jev_server.respond, chat_server.respond = picking(pick), on_both_wires(routing)
    claude_server.respond = as_claude(routing)
    proxies = []
    yield proxies
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def start(project, started):
    def start(model="hybrid", **options):
        started.append(InThread(project.path, model, **options))
        return started[-1]

    project.add_model("hybrid", extends="jev", escalate_below=0.8, copy_arguments=True)
    return start


@pytest.fixture
def command(project, started):
    def command(*words, **popen):
        started.append(Command(project.path, *words, **popen))
        return started[-1]

    return command
