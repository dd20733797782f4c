"""Logs whose right figures are known."""

import json
import random

from tests.servers import chat_reply, picking

PROMPT = "Route the ticket."
# The tiny encoder knows the words and none of the labels, so only a head can get them right.
QUEUES = {"money": "billing", "parcel": "shipping", "password": "account"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "assign",
            "description": "Assign the ticket.",
            "parameters": {
                "type": "object",
                "properties": {"queue": {"type": "string", "enum": list(QUEUES.values())}},
                "required": ["queue"],
            },
        },
    }
]


def tickets(count, seed=0):
    """Pairs of a text and its queue. No two have the same words."""
    rng, found = random.Random(seed), {}
    while len(found) < count:
        word = rng.choice(list(QUEUES))
        others = [other for other in ("filler", "track", "status") for _ in range(rng.randrange(7))]
        found[" ".join([word] * rng.randint(4, 9) + others)] = QUEUES[word]
    return list(found.items())


def queue_of(state):
    return next(queue for word, queue in QUEUES.items() if word in json.dumps(state))


right = picking(lambda state, question: queue_of(state), top=0.95)


def call(text, answer, *, system=PROMPT, tools=None, **facts):
    """`answer` is a text, or a tool's name and its arguments."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    reply = chat_reply(text=answer) if isinstance(answer, str) else chat_reply(answer)
    request = {"messages": messages, **({"tools": tools} if tools else {})}
    return {"request": request, "response": {**reply, "id": None}, **facts}


def write_log(project, calls, name="calls.jsonl"):
    return project.write(name, "".join(json.dumps(one) + "\n" for one in calls))


def write_table(project, rows):
    return project.write("tickets.csv", "text,queue\n" + "".join(f"{text},{queue}\n" for text, queue in rows))


def routing(count, **facts):
    return [call(text, queue, **facts) for text, queue in tickets(count)]


def summaries(count, system="Summarise.", **facts):
    return [
        call(f"thread {n}", f"A long summary of what thread {n} was all about.", system=system, **facts)
        for n in range(count)
    ]
