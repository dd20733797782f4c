"""Record the stand-in's cassettes: serve the open model on Jev's wire, and play the benchmarks against it.

Arguments go on to pytest. `-m blackjack` records one scenario, and `--s1a-http=auto` only what is missing.
"""

import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from pytest_s1a.models.registry import Registry

ROOT = Path(__file__).parent.parent
SCENARIOS = "not context and not support_agent"  # one has no model, and the other needs a chat model
HOLDOUT = ["-m", "decisions", "--s1a-set=suite=holdout"]
START_SECONDS = 1800  # the first start downloads a gigabyte


def main() -> int:
    registry = Registry.load(ROOT)
    stand_in = registry.settings(registry.settings("jev").stand_in)
    port = urlsplit(stand_in.url).port
    if is_up(port):
        sys.exit(f"Something already answers on port {port}. Stop it, so that the right model is recorded.")
    serve = [sys.executable, "-m", "pytest_s1a.cli", "serve", f"--model=hf:{stand_in.model}", f"--port={port}"]
    with subprocess.Popen(serve, cwd=ROOT) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_up(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit("The server didn't start; its message is above.")
                time.sleep(0.5)
            play = ["benchmarks", "-q", "-m", SCENARIOS, f"--s1a-model={stand_in.name}", "--s1a-http=record"]
            runs = [sys.argv[1:]] if sys.argv[1:] else [[], HOLDOUT]
            return max(subprocess.call([sys.executable, "-m", "pytest", *play, *more], cwd=ROOT) for more in runs)
        finally:
            server.terminate()


def is_up(port: int) -> bool:
    try:
        httpx.get(f"http://127.0.0.1:{port}/v1/models", trust_env=False)
    except httpx.TransportError:
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
