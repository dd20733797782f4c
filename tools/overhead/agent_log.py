"""A dry run over 100 MB of an agent's calls, each with its whole history, beside `json.loads` of their lines."""

import json
import random
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from tools.overhead import contest
from tools.overhead.contest import Row
from tools.overhead.logs import WORDS

MEGABYTES = 100
AT_ONCE = 20  # conversations, whose calls alternate in the log
# The sizes are about those of τ-bench's airline agent: 6 KB of policy, 14 tools in 8 KB, and 12 calls a conversation.
POLICY_WORDS = 1000
TOOLS = 14


def words(rng, number):
    return " ".join(rng.choices(WORDS.split(), k=number))


def tool(rng, number):
    fields = {name: {"type": "string", "description": words(rng, 14)} for name in ("id", "date", "reason")}
    parameters = {"type": "object", "properties": fields, "required": ["id"]}
    function = {"name": f"tool_{number}", "description": words(rng, 18), "parameters": parameters}
    return {"type": "function", "function": function}


def conversation(rng, policy):
    """Yield the history and the answer of each call."""
    id = f"R{rng.randrange(10**6)}"
    history = [{"role": "system", "content": policy}, {"role": "user", "content": f"{words(rng, 25)} {id}"}]
    for step in range(rng.randint(4, 20)):
        if rng.random() < 0.5:
            function = {"name": f"tool_{rng.randrange(TOOLS)}", "arguments": json.dumps({"id": id})}
            call = {"id": f"call_{id}_{step}", "type": "function", "function": function}
            answer = {"role": "assistant", "content": None, "tool_calls": [call]}
            rows = [
                {"id": f"F{rng.randrange(1000)}", "price": rng.randrange(500), "note": words(rng, 6)} for _ in range(8)
            ]
            following = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(rows)}
        else:
            answer = {"role": "assistant", "content": f"{words(rng, 30)}\n\n{words(rng, 30)}"}
            following = {"role": "user", "content": words(rng, 20)}
        yield history, answer
        history = [*history, answer, following]


def write_log(path, size):
    rng = random.Random(0)
    policy = "\n".join(words(rng, 20) for _ in range(POLICY_WORDS // 20))
    tools = [tool(rng, number) for number in range(TOOLS)]
    going = [conversation(rng, policy) for _ in range(AT_ONCE)]
    with path.open("w") as file:
        for number in count():
            at = rng.randrange(AT_ONCE)
            while (call := next(going[at], None)) is None:
                going[at] = conversation(rng, policy)
            usage = {"prompt_tokens": 4000, "completion_tokens": 50, "total_tokens": 4050}
            reply = {"id": f"reply-{number}", "model": "gpt-4o", "choices": [{"message": call[1]}], "usage": usage}
            request = {"model": "gpt-4o", "messages": call[0], "tools": tools}
            size -= file.write(json.dumps({"request": request, "response": reply}) + "\n")
            if size <= 0:
                break
    return path


def measure():
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_log(Path(folder, f"{size}.jsonl"), size * 10**6) for size in (1, MEGABYTES))
        runs = [contest.run("dry_run_ours", small, large) for _ in range(contest.REPEATS)]
    yield Row(f"CPU seconds for json.loads of {MEGABYTES} MB", median(run["parse"] for run in runs))
    yield Row("reading it three times, against json.loads", median(run["read"] / run["parse"] for run in runs))
    yield Row("a dry run, against json.loads", median(run["dry_run"] / run["parse"] for run in runs), at_most=8)
