"""Questions, and ways to put them to a model or a server."""

import asyncio
import contextlib
import socket
import threading

import uvicorn

from pytest_s1a.core.questions import Question
from pytest_s1a.http import clients as http_clients
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.client import RecordedClient

TICKET = "I was charged twice."
QUEUE = Question("choice", "Which queue?", {"Billing": "payments", "Tech": "bugs", "Sales": None})
REFUND = Question("noul", "Does the writer want money back?")
ANGER = Question("score", "How angry is the writer?", ["calm", "annoyed", "furious"])
MIXED = {"queue": QUEUE, "refund": REFUND, "anger": ANGER}


def decide(backend, state, **questions):
    return backend.decide(state, {name: question.to_wire() for name, question in questions.items()})


def client_of(**table):
    return RecordedClient(Models.find(Registry({"tested": table}), "tested"))


def ask(client, state, questions, **options):
    """The answers, by the way that an episode takes."""

    async def once():
        try:
            return (await client.ask(state, questions, **options)).answers
        finally:
            if client.settings.url:
                async with http_clients.borrowed(client.settings.url) as used:
                    await used.aclose()

    return asyncio.run(once())


@contextlib.contextmanager
def serving(app):
    """Runs an ASGI app on loopback, and gives its origin."""
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()
