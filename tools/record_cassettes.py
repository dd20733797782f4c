"""Record the stand-ins' cassettes: the open decision model, which this serves itself, and the open chat model.

Other arguments go on to pytest. `--s1a-http=auto` records only what is missing.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from pytest_s1a.models.registry import Registry

ROOT = Path(__file__).parent.parent
SCENARIOS = {
    "jev": "not (context or find_control or support_agent)",  # no model, windows too long for it, and a score of 0
    "llm": "ticket_router or blackjack or find_control",
}
HOLDOUT = ["--s1a-set=suite=holdout"]
START_SECONDS = 1800  # the first start downloads a gigabyte


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", choices=SCENARIOS, help="the model whose stand-in to record (default: both)")
    parser.add_argument("-m", dest="scenarios", help="the scenarios, as pytest takes them")
    args, more = parser.parse_known_args()
    registry = Registry.load(ROOT)
    decider, chat = (registry.settings(registry.settings(name).stand_in) for name in SCENARIOS)
    if args.only != "jev" and not is_up(chat.url):
        sys.exit(
            f"No chat server answers for [tool.s1a.models.{chat.name}] in pyproject.toml. Start one there, or give "
            'that table the url and the model of yours. ARGS="--only jev" needs none.'
        )

    def record(stand_in, scenarios, *options):
        play = ["benchmarks", "-q", "-m", scenarios, f"--s1a-model={stand_in.name}", "--s1a-http=record"]
        return subprocess.call([sys.executable, "-m", "pytest", *play, *options, *more], cwd=ROOT)

    statuses = [record(chat, args.scenarios or SCENARIOS["llm"])] if args.only != "jev" else []
    if args.only != "llm":
        with serve(decider) as server:
            try:
                wait_for(server, decider.url)
                statuses.append(record(decider, args.scenarios or SCENARIOS["jev"]))
                statuses += [] if args.scenarios else [record(decider, "decisions", *HOLDOUT)]
            finally:
                server.terminate()
    return max(statuses)


def serve(settings) -> subprocess.Popen:
    port = urlsplit(settings.url).port
    if is_up(settings.url):
        sys.exit(f"Something already answers on port {port}. Stop it, so that the right model is recorded.")
    command = [sys.executable, "-m", "pytest_s1a.cli", "serve", f"--model=hf:{settings.model}", f"--port={port}"]
    return subprocess.Popen(command, cwd=ROOT)


def wait_for(server: subprocess.Popen, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_up(url):
        if server.poll() is not None or time.monotonic() > deadline:
            sys.exit("The server didn't start; its message is above.")
        time.sleep(0.5)


def is_up(url: str) -> bool:
    try:
        httpx.get(url, trust_env=urlsplit(url).hostname != "127.0.0.1")
    except httpx.TransportError:
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
