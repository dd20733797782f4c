import json
import random
import tomllib
from pathlib import Path

import pytest

from pytest_s1a.audit.logs import sites
from pytest_s1a.audit.logs.call import LoggedCall, Usage
from pytest_s1a.audit.logs.sites import site_key
from tests.audit.logs.made import sites_of, turns

NAMES = ["Ann", "Bob van der Berg", "Éloïse O'Neil", "Mr. J. Smith", "王伟", "Анна"]
WORDS = [
    "i",
    "want",
    "to",
    "my",
    "the",
    "card",
    "refund",
    "late",
    "order",
    "broken",
    "why",
    "is",
    "not",
    "app",
    "login",
    "help",
    "please",
    "money",
    "lost",
    "new",
]


def call(system, answer="a", user="hi", *, facts=None, **settings):
    request = {"messages": turns(user, system=system), **settings}
    message = {"role": "assistant", "content": answer}
    return LoggedCall(request, message, f"{system} {user}", Path("log"), 1, **(facts or {}))


def key(system, templates=(), **settings):
    return site_key(call(system, **settings).request, templates)


def tickets(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(3, 20))) for _ in range(count)]


def tool(name, **fields):
    return {"type": "function", "function": {"name": name, "parameters": {"properties": fields}}}


def schema(**fields):
    return {"type": "json_schema", "json_schema": {"name": "triage", "schema": {"properties": fields}}}


def test_a_key_never_changes():
    """Users' settings are saved under it."""
    assert key("Route it. Today is 2027-05-03.", tools=[tool("b"), tool("a")]) == "cf4670e30ca1"


@pytest.mark.parametrize(
    "value",
    [
        *("2027-05-03T09:30:00+02:00", "Monday, May 3rd, 2027 at 9:30 PM EST", "3/4"),
        *("Tue 4 Sep", "mia_li_3668", "ann@example.com", "1,234.50", "https://example.com/a"),
        "f47ac10b-58cc-4372-a567-0e02b2c3d479",
    ],
)
def test_dates_numbers_and_ids_do_not_split_a_site(value):
    assert key(f"For {value}. Route\n it.") == key("For 7. Route it.") != key("For 7. Answer it.")


def test_a_key_is_of_the_prompt_and_the_answers_shape_alone():
    tools = [tool("a"), tool("b")]
    parts = {"messages": [{"role": "developer", "content": [{"type": "text", "text": "Go."}]}], "tools": tools[::-1]}
    assert key("Go.", tools=tools, model="x", user="other", tool_choice="required") == site_key(parts)
    forced = {"type": "function", "function": {"name": "a"}}
    shapes = [{}, {"tools": tools}, {"tools": tools[:1]}, {"tools": tools, "tool_choice": forced}]
    shapes += [{"response_format": schema(x={})}, {"response_format": schema(y={})}]
    assert len({key("Go.", **shape) for shape in shapes}) == len(shapes)


def test_names_are_learnt_as_a_template_that_can_be_saved():
    calls = [call(f"Greet {name}, our customer, today.") for name in NAMES]
    calls += [call(f"You help {name} with {topic}.") for name in NAMES for topic in ("orders", "refunds")]
    found = sites_of(calls)
    assert sorted(site.prompt for site in found) == [
        "Greet {name}, our customer, today.",
        "You help {name} with orders.",
        "You help {name} with refunds.",
    ]
    saved = tomllib.loads(f"templates = {json.dumps(found.templates)}")["templates"]
    assert key("You help Zoë Unseen with orders.", saved[::-1]) == found.of(calls[6].request).key
    assert key("You help Ann. Reply in French with orders.", saved) not in found.by_key


def test_capitalised_labels_are_no_names():
    sets = [("Spam", "Ham"), ("Good", "Bad"), ("Hot", "Cold")]
    calls = [call(f"Is the text {a} or {b}? Say which.", answer) for a, b in sets for answer in (a, b) * 2]
    assert sorted(tuple(site.labels) for site in sites_of(calls)) == [("Bad", "Good"), ("Cold", "Hot"), ("Ham", "Spam")]


def test_pasted_text_does_not_split_a_site_and_tasks_stay_apart():
    tasks = ("Say which team takes it.", "Write a kind reply to it.")
    calls = [call(f"You work at a bank. Ticket: {text} {task}") for text in tickets(60) for task in tasks]
    calls += [call(None, user=f"Classify this review: {text}") for text in tickets(60)]
    calls += [call(None, user=f"Sort: {'can i ' * (n % 3 > 0)}{text}") for n, text in enumerate(tickets(90))]
    calls += [call(None, user=f"i want to {text}") for text in tickets(60)]
    found = sites_of(calls)
    assert sorted((site.prompt, site.totals.calls) for site in found) == [
        ("", 60),
        ("Classify this review: {text}", 60),
        ("Sort: {text}", 90),
        *((f"You work at a bank. Ticket: {{text}} {task}", 60) for task in tasks),
    ]
    assert sites_of(calls[::-1]) == found


def test_many_tasks_with_one_preamble_stay_apart():
    preamble = "You are a helpful assistant."
    calls = [call(f"{preamble} {task}", user=str(n)) for task in tickets(25) for n in range(10)]
    assert len(sites_of(calls)) == 25
    found = sites_of(calls + [call(f"{preamble} {text}") for text in tickets(40, seed=1)])
    assert sorted(site.totals.calls for site in found) == [10] * 25 + [40]


def test_labels_are_found_despite_case_and_full_stops():
    answers = ["Billing", "billing.", "**BILLING**", "Billing\n", "Billing", "C++", "c++", "C++", "C#", "C#", "Sorry"]
    [site] = sites_of([call("Route.", answer) for answer in answers])
    assert (site.kind, site.labels) == ("labels", {"Billing": 5, "C#": 2, "C++": 3})


@pytest.mark.parametrize(
    ("answers", "settings", "kind", "reason"),
    [
        (tickets(30), {}, "text", "free text"),
        ([f"name {n}" for n in range(20)] + ["a", "b"] * 10, {}, "text", "free text"),
        (["ok"] * 30, {}, "text", "always the same"),
        (["a", "b"], {}, "text", "too few calls"),
        ([str(n) for n in range(256)] * 2, {}, "text", "more than 255"),
        (["a"], {"tools": [tool("a", x={})]}, "tools", None),
        (["a", "b"] * 2, {"tools": [tool("a")], "tool_choice": "none"}, "labels", None),
        (["a"], {"tools": [tool("a", x={"enum": [1]})], "tool_choice": "required"}, "fields", None),
        (["a"], {"response_format": schema(x={"type": "boolean"})}, "fields", None),
        (["a"], {"response_format": schema(x={"type": "string"})}, "text", "must be written"),
        (["a"], {"response_format": {"type": "json_object"}}, "text", "without a schema"),
    ],
)
def test_a_sites_kind(answers, settings, kind, reason):
    [site] = sites_of([call("Go.", answer, **settings) for answer in answers])
    assert site.kind == kind
    assert reason in site.reason if reason else site.reason is None


def test_sites_are_ranked_by_what_every_call_has():
    dear = call("Think.", facts={"usage": Usage(10, 0, 1), "dollars": 2.0, "seconds": 1.5})
    long = call("Read.", facts={"usage": Usage(100, 0, 1)})
    by_tokens, by_dollars = sites_of([dear, long, long]), sites_of([dear, long, long], price=lambda call: 0.25)
    assert (by_tokens.ranked_by, [site.name for site in by_tokens]) == ("tokens", ["read", "think"])
    assert (by_dollars.ranked_by, [site.name for site in by_dollars]) == ("dollars", ["think", "read"])
    assert by_tokens.totals == sites.Totals(3, 210, 3, 2.0, 1.5, 3, 1, 1)
    assert by_dollars.totals.dollars == 2.5
    assert sites_of([dear, call("Go.")]).ranked_by == "calls"


def test_sites_are_bounded_and_their_names_unique(monkeypatch):
    monkeypatch.setattr(sites, "MAX_SITES", 2)
    calls = [call(f"Sort one two three {word}.") for word in WORDS[:5]]
    found = sites_of(calls)
    assert len({site.name for site in found}) == 3
    assert (found.of(calls[4].request).name, found.by_key["other"].totals.calls) == ("other", 3)
    with pytest.raises(TypeError, match="twice"):
        sites_of(iter(calls))
