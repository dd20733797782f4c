"""Every shape of answer, from a real SDK through shadow, audit and proxy to the app's own parser."""

import json
import random
import re
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

from tests.audit.traffic import QUEUES, TOOLS, call, queue_of, tickets, write_log
from tests.decide.routing import record, typed
from tests.proxy.running import InThread
from tests.runners.apps import on_both_wires
from tests.servers import chat_reply

Queue = Literal["billing", "shipping", "account"]
SCORES = {"billing": 1, "shipping": 3, "account": 5}
TAGS = {"billing": ["money", "urgent"], "shipping": ["late"], "account": []}
ROWS = tickets(190)


class Reasoned(BaseModel):
    reasoning: str
    queue: Queue
    confidence: float = Field(ge=0, le=1)


class Bounded(BaseModel):
    score: int = Field(ge=1, le=5)


class Unbounded(BaseModel):
    score: int


class Tagged(BaseModel):
    tags: list[Literal["money", "urgent", "late", "rude"]]


def answer(shape, queue, rng):
    why = " ".join(rng.choices(["It", "reads", "like", "one", "for", "them", "today"], k=12)) + "."
    reasoned = {"reasoning": why, "queue": queue, "confidence": round(rng.uniform(0.6, 1), 3)}
    return {
        "reasoned": json.dumps(reasoned),
        "tool": ("Reasoned", reasoned),
        "thinking": f"<thinking>\n{why}\nNote: done.\n</thinking>\n<answer>{queue}</answer>",
        "mode": json.dumps({"queue": queue, "urgent": queue == "billing"}, indent=rng.choice([None, 2])),
        "bare": json.dumps(rng.sample(TAGS[queue], len(TAGS[queue]))),
        "fenced": f'```json\n{{"explanation": "{why}", "queue": "{queue}"}}\n```',
        "bounded": json.dumps({"score": SCORES[queue]}),
        "unbounded": json.dumps({"score": SCORES[queue]}),
        "tagged": json.dumps({"tags": rng.sample(TAGS[queue], len(TAGS[queue]))}),
        "sentence": f"This ticket belongs to the {queue} queue.",
        "predict": f"[[ ## queue ## ]]\n{queue}\n\n[[ ## completed ## ]]",
        "thought": f"[[ ## plan ## ]]\n{why}\n\n[[ ## queue ## ]]\n{queue}\n\n[[ ## completed ## ]]",
    }[shape]


def apps(url):
    """For each shape, a function from a ticket to its queue, by way of the app's own parser."""
    import dspy

    client = openai.OpenAI(base_url=url, api_key="the-apps-own", max_retries=0)
    model = dspy.LM("openai/m", api_base=url, api_key="the-apps-own", cache=False)

    def ask(shape, text, **more):
        messages = [{"role": "system", "content": f"Shape {shape}."}, {"role": "user", "content": text}]
        send = client.chat.completions.create if isinstance(more.get("response_format"), dict) else None
        return (send or client.chat.completions.parse)(model="m", messages=messages, **more).choices[0].message

    def with_dspy(shape, module):
        signature = dspy.Signature({"ticket": (str, dspy.InputField()), "queue": (Queue, dspy.OutputField())})
        program = module(signature.with_instructions(f"Shape {shape}."))

        def run(text):
            with dspy.context(lm=model, adapter=dspy.ChatAdapter()):
                return program(ticket=text).queue

        return run

    by_score = {score: queue for queue, score in SCORES.items()}
    by_tags = {frozenset(tags): queue for queue, tags in TAGS.items()}
    forced = {"tools": [openai.pydantic_function_tool(Reasoned)], "tool_choice": "required"}
    return {
        "reasoned": lambda text: ask("reasoned", text, response_format=Reasoned).parsed.queue,
        "tool": lambda text: ask("tool", text, **forced).tool_calls[0].function.parsed_arguments.queue,
        "thinking": lambda text: re.search("</thinking>\n<answer>(.*)</answer>", ask("thinking", text).content)[1],
        "mode": lambda text: json.loads(ask("mode", text, response_format={"type": "json_object"}).content)["queue"],
        "bare": lambda text: by_tags[frozenset(json.loads(ask("bare", text).content))],
        "fenced": lambda text: json.loads(ask("fenced", text).content.removeprefix("```json").strip("`"))["queue"],
        "bounded": lambda text: by_score[ask("bounded", text, response_format=Bounded).parsed.score],
        "unbounded": lambda text: by_score[ask("unbounded", text, response_format=Unbounded).parsed.score],
        "tagged": lambda text: by_tags[frozenset(ask("tagged", text, response_format=Tagged).parsed.tags)],
        "sentence": lambda text: ask("sentence", text).content.split()[-2],
        "predict": with_dspy("predict", dspy.Predict),
        "thought": with_dspy("thought", dspy.ChainOfThought),
    }


def test_every_shape_goes_the_whole_way(project, encoder, start, s1a, chat_server):
    project.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")  # or DSPy fetches its list of models
    rng = random.Random(0)

    def respond(request):
        system, user = (json.dumps(message["content"]) for message in request["messages"])
        said = answer(re.search(r"Shape (\w+)\.", system)[1], queue_of(user), rng)
        return chat_reply(text=said) if isinstance(said, str) else chat_reply(said)

    chat_server.respond = on_both_wires(respond)
    shadow = start("first", shadow=True, log=project.path / "calls.jsonl")
    for app in apps(shadow.url).values():
        assert [app(text) for text, _ in ROWS[:170]] == [queue for _, queue in ROWS[:170]]
    shadow.settle()

    dry = s1a("audit", "calls.jsonl", "--dry-run", "--format=json").json
    assert sorted(site["decidable"]["calls"] for site in dry["sites"]) == [0] * 5 + [1] * 7
    hints = sorted(found for note in dry["notes"] for found in re.findall(r"--fill .* makes 100%", note))
    assert [hint.removesuffix(" makes 100%") for hint in hints] == [
        *["--fill confidence --fill reasoning"] * 2,
        *("--fill explanation", "--fill plan", "--fill thinking"),
    ]

    fill = [f"--fill={name}" for name in ("reasoning", "confidence", "explanation", "thinking", "plan", "typo")]
    audit = s1a("audit", "calls.jsonl", *fill, "--write=hybrid", "--format=json").json
    assert min(site["replaceable"]["calls"] for site in audit["sites"]) > 0.8
    assert all(
        any(words in note for note in audit["notes"]) for words in ("after any reasoning", "typo changes nothing")
    )
    assert project.run("hybrid").outcomes["passed"] == 1

    served = InThread(project.path / "hybrid", "audited")
    try:
        for shape, app in apps(served.url).items():
            before = served.health()["turns"].get("decided", 0)
            assert [app(text) for text, _ in ROWS[170:]] == [queue for _, queue in ROWS[170:]], shape
            assert served.health()["turns"]["decided"] - before >= 15, shape
        messages = [{"role": "system", "content": "Shape reasoned."}, {"role": "user", "content": ROWS[0][0]}]
        client = openai.OpenAI(base_url=served.url, api_key="the-apps-own")
        reply = client.chat.completions.with_raw_response.parse(model="m", messages=messages, response_format=Reasoned)
        parsed = reply.parse().choices[0].message.parsed
        assert parsed.reasoning == "" and parsed.queue in QUEUES.values()
        assert parsed.confidence == pytest.approx(float(reply.headers["x-s1a-probability"]), abs=1e-4)
    finally:
        served.close()


@pytest.mark.parametrize("is_tool", [False, True])
def test_a_log_without_the_schema_or_the_tool_choice_is_served_where_the_reply_keeps_them(
    project, encoder, started, s1a, is_tool
):
    def observation(text, queue):
        sent = call(text, ("assign", {"queue": queue}) if is_tool else json.dumps({"queue": queue}))
        logged = {"messages": sent["request"]["messages"], "tools": TOOLS if is_tool else None}
        return {
            "type": "GENERATION",
            "traceId": text,
            "input": logged,
            "output": sent["response"]["choices"][0]["message"],
        }

    assert s1a("audit", write_log(project, [observation(*row) for row in ROWS]), "--write=hybrid").status == 0

    def schema(*queues):
        return {"response_format": typed(record(queue={"enum": queues}))}

    if is_tool:
        kept, broken = ({"tools": TOOLS, "tool_choice": choice} for choice in ("required", "none"))
    else:
        kept, broken = schema(*QUEUES.values()), schema("legal", "other")
    proxy = InThread(project.path / "hybrid", "audited")
    replies = [proxy.post({"model": "m", **call(ROWS[0][0], "")["request"], **more}) for more in (kept, broken)]
    proxy.close()
    assert [reply.headers["x-s1a-answered-by"] for reply in replies] == ["decision", "chat"]
