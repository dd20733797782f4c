"""The tutorial's app. It asks a chat model which team should get a ticket, and knows nothing of pytest-s1a."""

import json
import sys

from openai import OpenAI

PROMPT = "Route the ticket to the team that can solve it."
TEAMS = ["billing", "delivery", "returns", "account"]
SCHEMA = {"type": "object", "properties": {"team": {"enum": TEAMS}}, "required": ["team"]}
MAX_CHARACTERS = 2000


def route(ticket):
    with OpenAI() as client:
        reply = client.chat.completions.create(
            model="gpt-4o-mini",
            messages=[{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket[:MAX_CHARACTERS]}],
            response_format={"type": "json_schema", "json_schema": {"name": "route", "schema": SCHEMA}},
        )
    return json.loads(reply.choices[0].message.content)["team"]


if __name__ == "__main__":
    print(route(sys.argv[1]))
