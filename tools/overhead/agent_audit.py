"""The whole of `s1a audit` on an agent's conversations, with and without --read-only, beside version 0.2.0's.

S1A_AGENT_LOG names a log, and after a colon its tools, to take the place of the made-up one.
"""

import json
import os
import random
import tempfile
from pathlib import Path

from tools.overhead import contest
from tools.overhead.agent_log import POLICY_WORDS, TOOLS, tool, words
from tools.overhead.contest import Row

RELEASE = "bb3fa95"
# As for τ-bench's airline agent: 50 tasks in four trials, about 12 calls each, of which a quarter are look-ups.
TASKS = 50
TRIALS = 4
READ_ONLY = "get_*,search_*,list_*"
NAMES = ["get_user", "get_booking", *(f"change_{number}" for number in range(TOOLS - 2))]


def exchange(messages, name, id, result):
    function = {"name": name, "arguments": json.dumps({"id": id})}
    call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
    messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def booking(rng, id):
    legs = [{"leg": f"F{rng.randrange(1000)}", "price": rng.randrange(500), "note": words(rng, 6)} for _ in range(8)]
    return {"id": id, "legs": legs}


def conversation(rng, policy, task):
    user = f"user_{task:04}"
    bookings = [f"R{rng.randrange(10**5, 10**6)}" for _ in range(rng.randint(1, 4))]
    messages = [{"role": "system", "content": policy}, {"role": "user", "content": f"{words(rng, 25)} {user}"}]
    exchange(messages, "get_user", user, {"user": booking(rng, user), "bookings": bookings})
    for id in bookings[: rng.randint(1, 6)]:
        exchange(messages, "get_booking", id, booking(rng, id))
    for _ in range(rng.randint(3, 8)):
        messages.append({"role": "assistant", "content": f"{words(rng, 30)}\n\n{words(rng, 30)}"})
        messages.append({"role": "user", "content": words(rng, 20)})
        if rng.random() < 0.5:
            exchange(messages, rng.choice(NAMES[2:]), id := rng.choice(bookings), booking(rng, id))
    return [*messages, {"role": "assistant", "content": words(rng, 30)}]


def write_log(path):
    rng = random.Random(0)
    policy = "\n".join(words(rng, 20) for _ in range(POLICY_WORDS // 20))
    tools = [tool(rng, number) for number in range(TOOLS)]
    for one, name in zip(tools, NAMES, strict=True):
        one["function"]["name"] = name
    with path.open("w") as file:
        for task in [*range(TASKS)] * TRIALS:
            print(json.dumps({"task_id": task, "messages": conversation(rng, policy, task), "tools": tools}), file=file)
    return path


def measure():
    # The contestants' homes are empty, and the weights are to be downloaded once.
    env = {"HF_HOME": os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")}
    with tempfile.TemporaryDirectory() as folder:
        named = os.environ.get("S1A_AGENT_LOG") or str(write_log(Path(folder, "log.jsonl")))
        files = [Path(name).absolute() for name in named.split(os.pathsep)]

        def audit(tree, *flags):
            return contest.run("whole_audit", *files, "--margin=0.05", *flags, env=env | {"PYTHONPATH": str(tree)})

        plain = audit(contest.ROOT)
        flagged = audit(contest.ROOT, "--read-only", READ_ONLY)
        release = audit(contest.release(RELEASE))
    if len({run["calls"] for run in (plain, flagged, release)}) != 1 or not flagged["replaced"]:
        raise RuntimeError("the contestants read different calls, or --read-only replaced none")
    yield Row(f"seconds for {release['calls']:,} calls in version 0.2.0", release["seconds"])
    yield Row("the whole audit, against that", plain["seconds"] / release["seconds"], at_most=0.2)
    yield Row("the whole audit with --read-only, against that", flagged["seconds"] / release["seconds"], at_most=0.2)
    yield Row("that, in CPU seconds", flagged["cpu_seconds"] / release["cpu_seconds"])
