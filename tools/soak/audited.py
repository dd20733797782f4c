"""A site that `embed` learns from made-up tickets, and the proxy that serves it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tools.overhead import contest
from tools.overhead.logs import tickets
from tools.soak import processes
from tools.soak.models import LABELLING

LEARNT = 600  # of `tickets`; the later ones are new to the model
# A contestant's home is empty, and the weights are to be downloaded once.
HUB = {"HF_HOME": os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")}


def request_for(text, system=LABELLING):
    return {"model": "scripted", "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}]}


def first_audit(folder):
    """Write the log shadow.jsonl, and from it the folder hybrid."""
    with Path(folder, "shadow.jsonl").open("w") as log:
        for text, queue in tickets(LEARNT):
            reply = {"choices": [{"message": {"role": "assistant", "content": queue}}]}
            print(json.dumps({"request": request_for(text), "response": reply}), file=log)
    audit(folder, "shadow.jsonl", "--write=hybrid")


def audit(folder, *words):
    command = [sys.executable, "-m", "pytest_s1a.cli", "audit", *words]
    # Beside a proxy under load, BLAS's threads would spend their time waiting for each other.
    env = contest.environment(folder) | HUB | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)


def proxy(port, folder, chat_port, *flags, **popen):
    command = [sys.executable, "-m", "pytest_s1a.cli", "proxy", "--model=audited", f"--port={port}", *flags]
    provider = {"OPENAI_BASE_URL": f"http://127.0.0.1:{chat_port}/v1", "OPENAI_API_KEY": processes.PROVIDER_KEY}
    return processes.serving(command, port, folder, HUB | provider | {"S1A_PROXY_KEY": processes.CLIENT_KEY}, **popen)
