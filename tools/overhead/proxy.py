"""`s1a proxy` beside LiteLLM's, on requests that both pass on to an instant provider.

LiteLLM has two ways to do that, its usual route and a pass-through route, and each ratio is against the better one.
"""

import asyncio
import json
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import aiohttp

from tools.overhead import contest
from tools.overhead.contest import Row
from tools.soak import processes
from tools.soak.clients import request_for, wrong_in

PEER = ("litellm", "litellm[proxy]==1.108.22")
SECONDS, CLIENTS = 2.0, 32
DIRECT, OURS = "no proxy", "s1a proxy"
_LITELLM_ROUTES = {"LiteLLM": "/v1", "LiteLLM's pass-through route": "/openai/v1"}


def measure():
    python = contest.peer_python(*PEER)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(processes.models(provider := processes.free_port(), folder))
        # A hybrid, so that the router looks at each request before it is passed on.
        stack.enter_context(processes.proxy(ours := processes.free_port(), folder, provider, provider))
        stack.enter_context(litellm(python, theirs := processes.free_port(), folder, provider))
        urls = {DIRECT: f"{provider}/v1", OURS: f"{ours}/v1"}
        urls |= {name: f"{theirs}{route}" for name, route in _LITELLM_ROUTES.items()}
        for streams in (False, True):
            yield from compare(
                {name: f"http://127.0.0.1:{url}/chat/completions" for name, url in urls.items()}, streams
            )


def compare(urls, streams):
    what = "streamed" if streams else "whole"

    def in_turns(clients, repeats=contest.REPEATS):
        return contest.in_turns({name: partial(load, url, clients, streams) for name, url in urls.items()}, repeats)

    in_turns(CLIENTS, 1)  # warms them up
    ms = {name: median(median(run) for run in runs) * 1000 for name, runs in in_turns(1).items()}
    rate = {name: median(len(run) / sum(run) * CLIENTS for run in runs) for name, runs in in_turns(CLIENTS).items()}
    added = {name: ms[name] - ms[DIRECT] for name in urls if name != DIRECT}
    yield from (Row(f"{what}, added ms, {name}", value) for name, value in added.items())
    yield from (Row(f"{what}, requests a second, {name}", value) for name, value in rate.items())
    least, most = min(map(added.get, _LITELLM_ROUTES)), max(map(rate.get, _LITELLM_ROUTES))
    yield Row(f"{what}, added time against LiteLLM", added[OURS] / least, at_most=1 / 3)
    yield Row(f"{what}, requests a second against LiteLLM", rate[OURS] / most, at_least=3)


def load(url, clients, streams):
    """The seconds of each request, from clients that ask again at once. Every reply is checked afterwards."""
    body, replies = json.dumps(request_for("text", False, streams)).encode(), []

    async def client(session, end):
        started = time.perf_counter()
        while started < end:
            async with session.post(url, data=body) as reply:
                text = await reply.text()
            now = time.perf_counter()
            replies.append((now - started, reply.status, text))
            started = now

    async def run():
        async with aiohttp.ClientSession(headers=processes.HEADERS) as session:
            end = time.perf_counter() + SECONDS
            await asyncio.gather(*(client(session, end) for _ in range(clients)))

    asyncio.run(run())
    for _, status, text in replies:
        if status != 200 or wrong_in(text, "text", False, streams):
            raise RuntimeError(f"{url} answered {status}: {text[:300]}")
    return [seconds for seconds, _, _ in replies]


def litellm(python, port, folder, provider):
    """One worker, as ours is, with a key for its clients, no database and no logging."""
    base = f"http://127.0.0.1:{provider}"
    model = {"model": "openai/scripted", "api_base": f"{base}/v1", "api_key": processes.PROVIDER_KEY}
    config = {
        "model_list": [{"model_name": "scripted", "litellm_params": model}],
        "general_settings": {"master_key": processes.CLIENT_KEY},
    }
    Path(folder, "litellm.yaml").write_text(json.dumps(config))
    command = [python.with_name("litellm"), "--config=litellm.yaml", "--host=127.0.0.1", f"--port={port}"]
    env = {"OPENAI_API_BASE": base, "OPENAI_API_KEY": processes.PROVIDER_KEY, "no_proxy": "127.0.0.1"}
    env |= {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env |= {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    return processes.serving(command, port, folder, env, stdout=DEVNULL)
