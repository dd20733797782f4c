"""The app that both harnesses run: one call through OpenAI's SDK. It runs as `python NAME.py EPISODES CLIENT`.

CLIENT is `own`, for a client that each episode builds, or `shared`, for one that is built once.
"""

import json
import sys
import time
from functools import cache

import openai
import tickets
import toy

episodes, client = int(sys.argv[1]), sys.argv[2]
build = cache(openai.OpenAI) if client == "shared" else openai.OpenAI
TASKS = [
    {"id": f"t{n}", "text": text, "queue": queue} for n, (text, queue) in enumerate(tickets.labelled(episodes + 1))
]


def route(text):
    messages = [{"role": "system", "content": tickets.QUESTION}, {"role": "user", "content": text}]
    return build().chat.completions.create(model="toy", messages=messages).choices[0].message.content


def report(started, *, answered, score):
    seconds = time.perf_counter() - started
    if answered != episodes or score != 1:
        sys.exit(f"wrong work: {answered} episodes in place of {episodes}, and a score of {score}")
    print(json.dumps({"seconds": seconds, "peak_mb": toy.peak_mb()}))
