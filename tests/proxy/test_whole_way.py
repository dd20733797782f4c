"""An unchanged pydantic-ai app, from shadow traffic to a served hybrid."""

import json
import os
import subprocess
import sys

from tests.audit.traffic import call, tickets, write_log
from tests.proxy.running import InThread

APP = """
import json, sys
from typing import Literal
from pydantic import BaseModel
from pydantic_ai import Agent, ToolOutput

class Ticket(BaseModel):
    queue: Literal["billing", "shipping", "account"]

agent = Agent("openai:gpt-4o", instructions="Route the ticket.", output_type=ToolOutput(Ticket, name="assign"))
print(json.dumps([agent.run_sync(text).output.queue for text in json.load(sys.stdin)]))
"""


def is_routed_rightly(proxy, rows):
    texts, queues = zip(*rows, strict=True)
    env = {**os.environ, "OPENAI_BASE_URL": proxy.url, "OPENAI_API_KEY": "the-apps-own"}
    done = subprocess.run([sys.executable, "-c", APP], input=json.dumps(texts), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) == list(queues)


def test_shadow_audit_write_gate_serve(project, encoder, command, s1a, chat_server):
    rows = tickets(230)
    logged, unseen = rows[:200], rows[200:]

    shadow = command("--model=embed", "--shadow", "--log=calls.jsonl")
    assert is_routed_rightly(shadow, logged) and len(chat_server.requests) == 200
    assert shadow.settle()["turns"] == {"shadow": 200} and shadow.stop() == 0

    audit = s1a("audit", "calls.jsonl", "--write=hybrid", "--format=json").json
    assert audit["calls"] == 200 and audit["replaceable"]["calls"] > 0.8

    assert project.run("hybrid/test_audit.py", "--s1a-http=replay").outcomes["passed"] == 1
    worse = project.run("hybrid/test_audit.py", "--model=random")
    assert worse.outcomes["failed"] == 1 and '>           assert found[f"changed.' in worse.text

    served = command("--model=audited", "--project=hybrid")
    assert is_routed_rightly(served, unseen)
    [site] = served.settle()["sites"].values()
    asked = len(unseen) - site["decided"] + site["checks"]["agreed"]
    assert site["decided"] > 0.8 * len(unseen) and len(chat_server.requests) == 200 + asked


def test_only_the_audited_prompts_are_served(project, encoder, started, s1a):
    def guard(topic, count):
        system = f"Today is 2026-05-04. Is the message about {topic}?"
        return [call(text, "Yes" if queue == "billing" else "No", system=system) for text, queue in tickets(count)]

    bare = [call(text, queue) for text, queue in tickets(200, seed=1)]
    for one in bare:
        del one["request"]["messages"][0]
    log = write_log(project, guard("Fraud", 200) + guard("Violence", 5) + guard("Politics", 5) + bare)
    said = s1a("audit", log, "--write=hybrid")
    assert 'with the header "x-s1a-site: no-prompt"' in " ".join(said.out.split())
    assert project.run("hybrid").outcomes["passed"] == 1

    proxy = InThread(project.path / "hybrid", "audited")

    def who(system, **headers):
        request = call(tickets(1)[0][0], "", system=system)["request"]
        reply = proxy.post({"model": "m", "messages": request["messages"][not system :]}, headers=headers)
        return reply.headers["x-s1a-answered-by"]

    found = [who(f"Today is 2026-05-05. Is the message about {topic}?") for topic in ("Fraud", "Violence", "Tax")]
    found += [who(None), who(None, **{"x-s1a-site": "no-prompt"})]
    proxy.close()
    assert found == ["decision", "chat", "chat", "chat", "decision"]
