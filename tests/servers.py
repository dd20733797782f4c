"""Loopback servers that speak Jev's wire and OpenAI's. A test sets `respond` to say how they behave."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response other than 200 with JSON. A callable `body` gets the handler, and writes what it likes."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


class Server:
    """`respond(request)` gets the parsed body and returns a JSON value or a Raw. `delay` is in seconds."""

    def __init__(self, respond, path):
        self.respond, self.delay = respond, 0.0
        self.requests, self.bodies, self.headers, self.paths = [], [], [], []
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                request = json.loads(body)
                server.requests.append(request)
                server.bodies.append(body)
                server.headers.append({name.lower(): value for name, value in self.headers.items()})
                server.paths.append(self.path)
                time.sleep(server.delay)
                reply = server.respond(request)
                try:
                    self.send(reply if isinstance(reply, Raw) else Raw(body=reply))
                except OSError:  # the client has given up
                    self.close_connection = True

            def send(self, reply):
                if callable(reply.body):
                    self.close_connection = True
                    reply.body(self)
                    return
                data = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
                data = data.encode() if isinstance(data, str) else data
                self.send_response(reply.status)
                for name, value in {"content-type": "application/json", **reply.headers}.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *args):
                pass

        self._httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._httpd.daemon_threads = True
        self.origin = f"http://127.0.0.1:{self._httpd.server_port}"
        self.url = self.origin + path
        threading.Thread(target=self._httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def close(self):
        self._httpd.shutdown()
        self._httpd.server_close()


def keys_of(question):
    if question["type"] == "choice":
        return list(question["criteria"])
    return ["true", "false"] if question["type"] == "noul" else [str(n) for n in range(len(question["criteria"]))]


def answer(question, key, top=0.9):
    """An answer that gives `key` the probability `top`, and shares the rest out evenly."""
    keys = keys_of(question)
    if question["type"] == "noul":
        return {"type": "noul", "noul": top if key == "true" else 1 - top}
    probabilities = {k: top if k == key else (1 - top) / (len(keys) - 1) for k in keys} if keys[1:] else {key: 1.0}
    if question["type"] == "choice":
        return {"type": "choice", "choice": key, "probabilities": probabilities, "confidence": top}
    mean = sum(int(level) * p for level, p in probabilities.items())
    return {"type": "score", "score": mean, "probabilities": probabilities, "confidence": top}


def jev_reply(answers, model="loopback-decider"):
    return {"model": model, "answers": answers, "usage": {"input_tokens": 100, "output_tokens": 10}}


def picking(pick, top=0.9):
    """A `respond` for Jev's wire. `pick(state, question)` returns a key, or a key and its probability."""

    def respond(request):
        answers = {}
        for name, question in request["questions"].items():
            picked = pick(request["state"], question)
            answers[name] = answer(question, *(picked if isinstance(picked, tuple) else (picked, top)))
        return jev_reply(answers)

    return respond


first_option = picking(lambda state, question: keys_of(question)[0])


def chat_reply(*calls, text=None, usage=None, model="loopback-chat"):
    """Each call is a tool's name and its arguments; arguments given as text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)},
        }
        for number, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, **({"tool_calls": tool_calls} if calls else {})}
    return {
        "id": "reply",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020} if usage is None else usage,
    }


def last_view(request):
    """The view in a chat request of the tool front."""
    return json.loads(request["messages"][-1]["content"])


def acting(pick):
    """A `respond` for the chat arm of the tool front. `pick(view)` returns a key."""
    return lambda request: chat_reply(("act", {"key": pick(last_view(request))}))
