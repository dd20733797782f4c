"""The proxy on a thread of the test's process, or as the command in a process of its own."""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import Future

import httpx

from pytest_s1a.cli import listening
from pytest_s1a.cli.proxy import proxy_models
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.models.registry import Registry
from pytest_s1a.serve.proxy.server import Proxy, ProxyOptions
from tests.audit.traffic import PROMPT, TOOLS
from tests.servers import Raw

CHAT_KEY, JEV_KEY, CLIENT_KEY = "loopback-chat-key", "loopback-jev-key", "the-clients-own-key"
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
PLAIN = {"model": "m", "messages": [{"role": "user", "content": "Tell me a story."}]}


def ticket(text="parcel", **more):
    """A request that the decision model can answer alone."""
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    return {"model": "m", "messages": messages, "tools": TOOLS, "tool_choice": "required", **more}


def until(holds, seconds=10):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)


def in_chunks(write):
    """A stream from the provider. `write(send, handler)` sends its chunks, and returns False to break it off."""

    def body(handler):
        def send(data):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n")
        handler.wfile.write(b"transfer-encoding: chunked\r\n\r\n")
        if write(send, handler) is not False:
            send(b"")

    return Raw(body=body)


def read_log(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


class _Client:
    def connect(self, origin):
        self.origin, self.url, self.port = origin, f"{origin}/v1", int(origin.rpartition(":")[2])
        self.http = httpx.Client(base_url=origin, trust_env=False, verify=False, timeout=20)

    def post(self, body, path=CHAT, **options):
        return self.http.post(path, json=body, **options)

    def health(self):
        return self.http.get("/health").json()

    def settle(self):
        """Wait for the shadow decisions, checks and lines of the turns so far."""
        until(lambda: not ((health := self.health())["in_flight"] or health["reviews"]["waiting"]))
        return self.health()


class InThread(_Client):
    def __init__(self, folder, model, **options):
        router = ServingRouter(proxy_models(Registry.load(folder), model))
        listener, ready = listening.bind("127.0.0.1", 0), Future()
        self.connect(listening.origin(listener))

        async def serve():
            proxy, loop = Proxy(router, ProxyOptions(**options)), asyncio.get_running_loop()
            await proxy.serve(listener, lambda: ready.set_result(lambda: loop.call_soon_threadsafe(proxy.stop)))

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        self._stop = ready.result(20)

    def close(self):
        self.http.close()
        self._stop()
        self._stop()
        self._thread.join(20)


class Command(_Client):
    def __init__(self, folder, *words, **popen):
        command = [sys.executable, "-m", "pytest_s1a.cli", "proxy", "--port=0", *map(str, words)]
        self.process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **popen)
        self.said = ""
        for line in self.process.stderr:
            self.said += line
            if found := re.match(r"Serving \S+ at (\S+)/v1", line):
                self.connect(found[1])
                return
        raise AssertionError(self.said)

    def wait(self):
        self.said += self.process.stderr.read()
        return self.process.wait(20)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def close(self):
        self.http.close()
        self.process.kill()
        self.process.communicate()
