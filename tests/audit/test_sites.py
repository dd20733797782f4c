"""Which calls of a log are one site, and which requests then belong to it."""

import copy
import json
import random
import re
from pathlib import Path

import pytest

from pytest_s1a.audit.logs.call import LoggedCall, Usage
from pytest_s1a.audit.sites import found as found_sites
from pytest_s1a.audit.sites import sample
from pytest_s1a.audit.sites.found import find_sites
from pytest_s1a.decide.prompts import Prompt, masked
from pytest_s1a.decide.templates import Template, Templates

QUEUES = ("billing", "delivery", "account")
WORDS = re.findall(r"\w+", "i want to my the card refund late order broken why is not app login help please money")
FIRST = ["Ann", "Bob", "Éloïse", "Chen", "Olga", "Ravi", "Tom", "Mia", "Li", "Noor", "Sven", "Ada"]
LAST = ["Lee", "O'Neil", "van der Berg", "Smith-Jones", "Kim", "Rossi", "Novak", "Diaz", "Ito", "Khan"]
_rng = random.Random(0)
TEXTS = [" ".join(_rng.choices(WORDS, k=_rng.randint(4, 20))) + _rng.choice(".?!") for _ in range(3000)]
NAMES = [f"{_rng.choice(FIRST)} {_rng.choice(LAST)}" for _ in range(3000)]
NEW = "Where did the parcel go, and who has it now?"


def call(system, answer="a", user="hi", *, before=(), after=(), facts=None, **settings):
    said = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate([*before, user])]
    messages = [*([{"role": "system", "content": system}] if system else []), *said]
    request = {"messages": messages + [{"role": "system", "content": text} for text in after], **settings}
    message = {"role": "assistant", "content": answer}
    return LoggedCall(request, message, json.dumps(request), Path("log"), 1, **(facts or {}))


def log(system, user="{text}", count=200, answers=QUEUES, start=0, **more):
    """Calls with `{text}`, `{name}` and `{n}` filled in. An answer is a matter of the text alone."""

    def one(n):
        values = {"text": TEXTS[n], "name": NAMES[n], "n": 1000 + 37 * n}
        answer = answers[len(TEXTS[n]) % len(answers)] if answers else f"In short, {TEXTS[n]} That is all of it."
        return call(system and system.format(**values), answer, user.format(**values), **more)

    return [one(n) for n in range(start, start + count)]


def served(calls):
    """A function from a call to its site's name, by the templates as they are saved."""
    index = Templates((Template.read(site.template.lines), site.name) for site in find_sites(calls))
    return lambda one: (index.find(Prompt(one.turn)) or [None])[0]


def shown(calls):
    return sorted((site.prompt, site.totals.calls) for site in find_sites(calls))


def tool(name, **fields):
    return {"type": "function", "function": {"name": name, "parameters": {"properties": fields}}}


def schema(**fields):
    return {"type": "json_schema", "json_schema": {"name": "triage", "schema": {"properties": fields}}}


RUBRIC = "Which queue takes this ticket: billing, delivery or account?\n"
GENERAL = "You are a helpful assistant."
SHOTS = ("I was charged twice", "billing", "It never came", "delivery")


@pytest.mark.parametrize(
    ("audited", "same", "other"),
    [
        (
            log("1 = billing, 2 = delivery, 3 = account", answers="123"),
            call("1 = billing, 2 = delivery, 3 = account", user=NEW),
            call("3 = billing, 2 = delivery, 1 = account", user=NEW),
        ),
        (
            log(None, "{text}\n\nName the queue of the ticket above."),
            call(None, user=f"{NEW}\n\nName the queue of the ticket above."),
            call(None, user=f"Write a polite reply to this customer: {NEW}"),
        ),
        (
            log(GENERAL, RUBRIC + "{text}"),
            call(GENERAL, user=RUBRIC + NEW),
            call(GENERAL, user=f"Summarise this ticket: {NEW}"),
        ),
        (log("Rate it from 1 to 5."), call("Rate it from 1 to 5.", user=NEW), call("Rate it from 1 to 10.", user=NEW)),
        (
            log("Route it.", before=SHOTS),
            call("Route it.", user=NEW, before=SHOTS),
            call("Route it.", user=NEW, before=(*SHOTS[:3], "account")),
        ),
        (log("Route it."), call("Route it.", user=NEW), call("Route it.", user=NEW, after=["Answer in French."])),
        (log("Route it."), call("Route it.", user=NEW), call("Route it.", user="Now reply.", before=(NEW, "billing"))),
        (
            log("Route it for {name}."),
            call("Route it for Zoë Unseen.", user=NEW),
            call("Route it for Ann Lee. Use French.", user=NEW),
        ),
        (
            log("Today is Monday, 4 May 2026. Ticket T-{n}."),
            call("Today is Tue, 5 May 2026. Ticket T-7.", user=NEW),
            call("Today is a holiday. Ticket T-7.", user=NEW),
        ),
        (
            log("Go. " * 1000),
            call("Go. " * 1000, user=NEW),
            call("Go. " * 500 + "No. " + "Go. " * 499, user=NEW),
        ),
        (
            log("Route it.", tools=[tool("a"), tool("b", queue={"enum": [1, 2]})]),
            call("Route it.", user=NEW, tools=[tool("b", queue={"enum": [1, 2]}), tool("a")], model="x"),
            call("Route it.", user=NEW, tools=[tool("a"), tool("b", queue={"enum": [1, 3]})]),
        ),
        (
            log(None, facts={"site": "route"}),
            call(None, user=NEW, facts={"site": "route"}),
            call(None, user=NEW, facts={"site": "guard"}),
        ),
    ],
)
def test_another_prompt_is_never_taken_for_the_audited_one(audited, same, other):
    site_of = served(audited)
    assert {site_of(one) for one in audited} == {site_of(same)} != {None}
    assert site_of(other) is None


@pytest.mark.parametrize(
    ("system", "user"),
    [
        ("Is the message about TOPIC?", "{text}"),
        ("Request {n}, from {name}. Is the message about TOPIC?", "{text}"),
        (GENERAL, "Is the message about TOPIC?\n{text}"),
        (None, "{text}\nCheck it for TOPIC."),
        ("Is this message about TOPIC? {text}", "Answer now."),
        ("Say Yes or No.", "TOPIC.\n{text}"),
        ("Say Yes or No.", "{text}\n\nTOPIC?"),
        ("Say whether the message is about the topic.", "Topic: TOPIC\nMessage: {text}"),
    ],
)
def test_a_rare_topic_is_not_the_common_ones_site(system, user):
    def about(topic, count, start):
        prompts = (text and text.replace("TOPIC", topic) for text in (system, user))
        return log(*prompts, count, ("Yes", "No", "No"), start)

    site_of = served(about("Fraud", 300, 0) + about("Violence", 5, 300) + about("Politics", 5, 305))
    [fraud] = {site_of(one) for one in about("Fraud", 20, 400)}
    assert fraud is not None
    assert fraud not in {site_of(one) for topic in ("Violence", "Weapons") for one in about(topic, 20, 400)}


@pytest.mark.parametrize(
    "moment",
    [
        *("2027-05-03T09:30:00+02:00", "Monday, May 3rd, 2027 at 9:30 PM EST", "3/4/27", "Tue 4 Sep", "Friday"),
        *(
            "f47ac10b-58cc-4372-a567-0e02b2c3d479",
            "3. März 2027",
            "2027年5月3日",
            "Mon Jan  4 09:30:00",
            "Dienstag, 4. März 2025",
            "mardi 4 mars 2025",
            "2025年3月4日 星期二",
            "04.03.25",
            "9am",
        ),
    ],
)
def test_dates_times_and_uuids_are_masked(moment):
    assert masked(f"Now: {moment}; go") == "Now: {date}; go"


@pytest.mark.parametrize("text", ["1 to 5", "May I help?", "v1.2.3", "3/4", "5 amps", "over 2000 words", "Sat nav"])
def test_other_numbers_and_words_are_not(text):
    assert masked(text) == text


def test_names_and_ids_split_nothing_and_topics_do():
    prompt = "You help {{name}} (u{{n}}@example.com, 10.0.{{n}}.1) with {topic}."
    calls = [one for topic in ("orders", "refunds") for one in log(prompt.format(topic=topic))]
    assert shown(calls) == [
        (f"You help {{4 words}} ({{3 words}}) with {topic}.", 200) for topic in ("orders", "refunds")
    ]


@pytest.mark.parametrize("between", [" ", "\n\n"])
@pytest.mark.parametrize("greetings", [("Hi,", "Hello team,", "Good morning to you all!"), ("", "Hi,", "Question:")])
def test_greetings_and_signatures_split_nothing(greetings, between):
    ends = ("Thanks!", "Can you help me with this?", "This mail is confidential, and is meant for its addressee alone.")
    mails = [between.join([greeting, "{text}", end]) for greeting in greetings for end in ends]
    calls = [one for at, mail in enumerate(mails) for one in log("Route it.", mail, 40, start=40 * at)]
    assert [site.totals.calls for site in find_sites(calls)] == [360]
    assert served(calls)(call("Route it.", user=between.join(["Hey.", NEW, "Bye"])))


def test_a_forms_fields_split_nothing_and_take_only_the_values_that_were_seen():
    form = '{{{{"channel": "{}", "plan": "{}", "text": "{{text}}"}}}}'
    forms = [form.format(channel, plan) for channel in ("chat", "email") for plan in ("free", "pro")]
    calls = [one for at, user in enumerate(forms) for one in log("Route it.", user, 50, start=50 * at)]
    assert shown(calls) == [
        ('Route it.\n{"channel": "{one of chat|email}", "plan": "{one of free|pro}", "text": "{text}"}', 200)
    ]
    assert served(calls)(log("Route it.", form.format("fax", "pro"), 1)[0]) is None


def test_tasks_in_the_users_turn_stay_apart():
    calls = log(GENERAL, RUBRIC + "{text}") + log(GENERAL, "Summarise: {text}", 50, None)
    calls += log(GENERAL, count=3, answers=None)
    assert sorted(site.totals.calls for site in find_sites(calls)) == [3, 50, 200]
    questions = ("Does it mention money? {text}", "Tell whether its writer is angry: {text}")
    calls = [one for question in questions for one in log("Say Yes or No.", question, answers=("Yes", "No"))]
    assert shown(calls) == [(f"Say Yes or No.\n{question}", 200) for question in questions]


def test_one_stray_call_does_not_cancel_an_instruction():
    calls = log(GENERAL, "Name the queue: {text}") + log(GENERAL, count=1)
    assert ("You are a helpful assistant.\nName the queue: {text}", 200) in shown(calls)


def test_pasted_text_splits_nothing_and_tasks_stay_apart_in_any_order():
    tasks = ("Say which team takes it.", "Write a kind reply to it.")
    calls = [one for task in tasks for one in log(f"You work at a bank. Ticket: {{text}} {task}", "Go", 60)]
    calls += log(None, "Classify this review: {text}", 60) + log(None, "Sort: {text}", 90)
    assert shown(calls) == [
        ("Classify this review: {text}", 60),
        ("Sort: {text}", 90),
        *((f"You work at a bank. Ticket: {{text}} {task}\nGo", 60) for task in tasks),
    ]
    assert [(one.key, one.name) for one in find_sites(calls[::-1])] == [(s.key, s.name) for s in find_sites(calls)]


def test_many_tasks_with_one_preamble_stay_apart():
    calls = [one for n in range(30) for one in log(f"{GENERAL} For {{name}}: {TEXTS[-n]}", count=12, start=12 * n)]
    assert [site.totals.calls for site in find_sites(calls)] == [12] * 30


@pytest.mark.parametrize("place", ["messages", "system", "user"])
def test_retrieved_examples_split_nothing_and_are_not_read(place):
    rng = random.Random(1)

    def one(text):
        answer = QUEUES[len(text) % 3]
        count = rng.randint(2, 5) if place == "user" else 3
        shots = [part for shot in rng.sample(TEXTS[-60:], count) for part in (shot, QUEUES[len(shot) % 3])]
        listed = ("Ticket: {}\nQueue: {}\n" * count).format(*shots)
        return {
            "messages": call("Route it.", answer, text, before=shots),
            "system": call(f"Route it.\n{listed}", answer, text),
            "user": call("Route it.", answer, f"{listed}Ticket: {text}\nQueue:"),
        }[place]

    [site] = find_sites([one(text) for text in TEXTS[:900]])
    assert site.template.match(Prompt(one(NEW).turn)).texts == [NEW]


def test_an_agents_conversations_are_one_site_with_its_opening():
    def conversation(n, first="Task: {}"):
        said = [first.format(TEXTS[n]), "Sure?", "yes", "Anything else?", "no thanks"]
        calls = [
            call("You are an agent.", said[at + 1] if at < 4 else "Bye", said[at], before=said[:at]) for at in (0, 2, 4)
        ]
        return [LoggedCall(one.request, one.message, str(n), one.path, 1) for one in calls]

    site_of = served([one for n in range(50) for one in conversation(n)])
    assert {site_of(one) for one in conversation(99)} == {"agent"}
    assert {site_of(one) for one in conversation(99, "Translate: {}")} == {None}


def test_an_opening_that_only_its_own_conversation_repeats_is_no_instruction():
    def conversation(n):
        said = [f"{TEXTS[n]} {TEXTS[n + 100]} {TEXTS[n + 200]}", *TEXTS[300 + 10 * n : 309 + 10 * n]]
        calls = [call("You are an agent.", said[at + 1], said[at], before=said[:at]) for at in range(0, 10, 2)]
        return [LoggedCall(one.request, one.message, str(n), one.path, 1) for one in calls]

    assert len(find_sites([one for n in range(30) for one in conversation(n)])) == 1


def test_fixed_messages_after_a_history_of_any_length_count():
    def one(n, legend="1 = billing, 2 = delivery"):
        history = [text for at in range(1 + n % 2) for text in (TEXTS[1000 + n + at], TEXTS[2000 + n + at])]
        return call("Route it.", "12"[n % 2], TEXTS[n], before=[*history, f"Queues: {legend}", "Understood."])

    site_of = served([one(n) for n in range(100)])
    assert site_of(one(200)) is not None and site_of(one(200, "2 = billing, 1 = delivery")) is None


def test_a_follow_up_with_its_own_instruction_is_another_site():
    drafts = [
        call("Help.", f"Dear customer, {text} {text}", "Now draft a reply.", before=(text, "billing"))
        for text in TEXTS[:100]
    ]
    calls = [*log("Help.", count=100), *drafts]
    calls = [LoggedCall(one.request, one.message, str(n % 100), one.path, 1) for n, one in enumerate(calls)]
    assert sorted((site.kind, site.totals.calls) for site in find_sites(calls)) == [("labels", 100), ("text", 100)]


@pytest.mark.parametrize(
    "about",
    [
        *(
            lambda rng, pool=pool: "Notes:\n" + "\n".join(f"- {a} {a}" for a in rng.sample(TEXTS[-pool:], 3))
            for pool in (15, 30)
        ),
        lambda rng: " ".join(f"{text} {text} {text}" for text in rng.sample(TEXTS[-30:], 3)),
        lambda rng: f"Plan: {rng.choice('abc')}\nCountry: {rng.choice('uvwxy')}\nOpen tickets: {rng.randrange(4)}",
        lambda rng: f"You are helping {rng.choice(NAMES[:11])}.",
        lambda rng: f"Customer: {rng.choice(FIRST)}",
    ],
)
def test_a_customers_context_in_the_instructions_splits_nothing(about):
    rng = random.Random(0)
    calls = [call(f"Route it.\n{about(rng)}", QUEUES[len(text) % 3], text) for text in TEXTS[:450]]
    assert [site.totals.calls for site in find_sites(calls)] == [450]


def test_free_fields_of_the_answers_split_nothing():
    rng = random.Random(0)

    def answer(text):
        return json.dumps(
            {"reasoning": text[:25], "queue": QUEUES[len(text) % 3], "confidence": rng.randrange(60, 99) / 100}
        )

    calls = [call(f"Desk {desk}.", answer(text), text) for desk in "abc" for text in TEXTS[:220]]
    assert [site.totals.calls for site in find_sites(calls)] == [220] * 3


def test_a_site_that_is_rare_in_a_large_log_is_found(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_CALLS", 100)
    calls = log("Route it.", count=2000) + log("Guard it for {name}.", count=150)
    assert shown(calls) == [("Guard it for {4 words}.", 150), ("Route it.", 2000)]


def test_namesakes_are_told_apart_by_their_own_words():
    prompts = [f"You route our shop's tickets to a queue, {how}." for how in ("by urgency", "by topic")]
    found = find_sites([one for prompt in prompts for one in log(prompt, count=20)])
    assert sorted(site.name for site in found) == ["route-our-shop-s-topic", "route-our-shop-s-urgency"]


def _edits(value, rng):
    """Copies of a request in which one word of a constant text is changed, dropped or doubled."""
    if isinstance(value, str):
        for word in re.finditer(r"[A-Za-z]{2,}|\d+", value):
            if not any(word.start() in range(*slot.span()) for slot in re.finditer(r"<.*?>", value)):
                yield value[: word.start()] + rng.choice(["", "7", "zq", f"{word[0]}x"]) + value[word.end() :]
    elif isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            for edited in () if key in ("role", "type") else _edits(value[key], rng):
                changed = copy.copy(value)
                changed[key] = edited
                yield changed


@pytest.mark.parametrize("seed", range(25))
def test_no_edit_of_a_constant_part_stays_in_the_site(seed):
    rng = random.Random(seed)
    sentences = ["Score from 1 to 5.", "Use queue 12 for fraud.", "Be brief!", "Never guess\n", "Rule 3: ask first."]

    def text(*slots):
        pieces = [*rng.sample(sentences, rng.randint(1, 3)), *slots]
        return " ".join(rng.sample(pieces, len(pieces)))

    system = rng.choice([None, text(), text("Customer: <name>;"), text("Now: <date>;", "Case <id>;")])
    shots = rng.choice([(), (text(), "queue 4")])
    settings = rng.choice(
        [{}, {"tools": [tool("find", size={"enum": ["big", "v2"]})]}, {"response_format": schema(a={"title": "Top 3"})}]
    )
    form = call(
        system, user=text("Ticket: <text>\n") + " Go", before=shots, after=rng.choice([(), [text()]]), **settings
    ).request

    def filled(request, n):
        values = {"<text>": TEXTS[n], "<name>": NAMES[n], "<id>": f"C-{n}", "<date>": f"2026-05-{4 + n // 200:02}"}
        request = json.loads(re.sub("<.*?>", lambda slot: values[slot[0]], json.dumps(request)))
        return LoggedCall(request, {"role": "assistant", "content": QUEUES[n % 3]}, str(n), Path("log"), 1)

    site_of = served([filled(form, n) for n in range(200)])
    assert site_of(filled(form, 300)) is not None
    edited = [one for one in _edits(form, rng) if one != form]
    assert len(edited) > 3
    assert [one for one in edited if site_of(filled(one, 300)) is not None] == []


def test_labels_are_found_despite_case_and_full_stops():
    answers = ["Billing", "billing.", "**BILLING**", "Billing\n", "Billing", "C++", "c++", "C++", "C#", "C#", "Sorry"]
    [site] = find_sites([call("Route.", answer) for answer in answers])
    assert (site.kind, site.labels) == ("labels", {"Billing": 5, "C#": 2, "C++": 3})


@pytest.mark.parametrize(
    ("answers", "settings", "kind", "reason"),
    [
        (TEXTS[:30], {}, "text", "free text"),
        ([f"name {n}" for n in range(20)] + ["a", "b"] * 10, {}, "text", "free text"),
        (["ok"] * 30, {}, "text", "always the same"),
        (["a", "b"], {}, "text", "too few calls"),
        ([str(n) for n in range(256)] * 2, {}, "text", "more than 255"),
        (["a"], {"tools": [tool("a", x={})]}, "tools", None),
        (["a", "b"] * 2, {"tools": [tool("a")], "tool_choice": "none"}, "labels", None),
        (["a"], {"tools": [tool("a", x={"enum": [1]})], "tool_choice": "required"}, "fields", None),
        (["a"], {"response_format": schema(x={"type": "boolean"})}, "fields", None),
        (["a"], {"response_format": {"type": "json_object"}}, "text", "no JSON of one form"),
    ],
)
def test_a_sites_kind(answers, settings, kind, reason):
    [site] = find_sites([call("Go.", answer, **settings) for answer in answers])
    assert site.kind == kind
    assert reason in site.reason if reason else site.reason is None


def test_sites_are_ranked_by_what_every_call_has():
    dear = call("Think.", facts={"usage": Usage(10, 0, 1), "dollars": 2.0, "seconds": 1.5})
    long = call("Read.", facts={"usage": Usage(100, 0, 1)})
    by_tokens, by_dollars = find_sites([dear, long, long]), find_sites([dear, long, long], price=lambda call: 0.25)
    assert (by_tokens.ranked_by, [site.name for site in by_tokens]) == ("tokens", ["read", "think"])
    assert (by_dollars.ranked_by, [site.name for site in by_dollars]) == ("dollars", ["think", "read"])
    assert by_tokens.totals == found_sites.Totals(3, 210, 3, 2.0, 1.5, 3, 1, 1)
    assert by_dollars.totals.dollars == 2.5
    assert find_sites([dear, call("Go.")]).ranked_by == "calls"


def test_sites_are_bounded(monkeypatch):
    monkeypatch.setattr(found_sites, "MAX_SITES", 2)
    calls = [call(f"Sort one two three {word}.", user=text) for word in WORDS[:5] for text in TEXTS[:2]]
    assert find_sites(calls).by_key["other"].totals.calls == 6
    with pytest.raises(TypeError, match="twice"):
        find_sites(iter(calls))
