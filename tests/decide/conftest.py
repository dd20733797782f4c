import pytest

from tests.decide.routing import Routing


@pytest.fixture
def routing(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    return Routing(jev_server, chat_server)
