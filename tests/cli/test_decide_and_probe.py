import json
import sys

import pytest

from tests.servers import Raw, chat_reply, jev_reply, picking

CHOICE = ("--option", "odd=not divisible by two", "--option", "even")


@pytest.fixture
def jev(project, jev_server):
    project.use_jev(jev_server)
    return jev_server


def test_decide_sends_the_question_and_prints_the_answer(s1a, jev):
    answer = {"type": "choice", "choice": "even", "probabilities": {"odd": 0.25, "even": 0.75}, "confidence": 0.4}
    jev.respond = lambda request: jev_reply(dict.fromkeys(request["questions"], answer), model="some\x1b[2Jmodel")
    jev.delay = 0.02
    said = s1a("decide", "--model=jev", "--state", '{"number": 4}', *CHOICE, "--rules", "Odd or even?")
    (request,) = jev.requests
    assert request["state"] == {"number": 4}
    assert list(request["questions"].values()) == [
        {"type": "choice", "instructions": "Odd or even?", "criteria": {"odd": "not divisible by two", "even": None}}
    ]
    found = said.json
    assert (said.status, said.err) == (0, "") and "\x1b" not in said.out
    assert (found["choice"], found["probabilities"], found["confidence"]) == ("even", answer["probabilities"], 0.4)
    assert found["ms"] >= 20 and found["custom_endpoint"] and found["cost_usd"] is None


def test_decide_reads_a_file_as_windows_saves_it(project, s1a, jev):
    (project.path / "state.json").write_bytes('{\r\n"name": "Zoë"}\r\n'.encode("utf-16"))
    assert s1a("decide", "--model=jev", "--state=@state.json", *CHOICE).json["choice"] == "odd"
    assert jev.requests[0]["state"] == {"name": "Zoë"}


def test_decide_asks_a_chat_model_by_tool_call(project, s1a, chat_server):
    project.use_chat(chat_server)
    chat_server.respond = lambda request: chat_reply(("answer", {"key": "even"}))
    found = s1a("decide", "--model=llm", '--state="four"', *CHOICE).json
    assert (found["choice"], found["probabilities"], found["by"]) == ("even", None, "chat")


def test_the_chat_model_leaves_no_log_behind(project, chat_server):
    project.use_chat(chat_server)
    chat_server.respond = lambda request: chat_reply(("answer", {"key": "even"}))
    said = project.pytester.run(sys.executable, "-m", "pytest_s1a.cli", "decide", "--model=llm", "--state=4", *CHOICE)
    assert (said.ret, said.errlines) == (0, []) and not (project.path / "logs").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--state={number: 4}", *CHOICE], 2, "not JSON"),
        (['--state={"a": 1, "a": 2}', *CHOICE], 2, "twice"),
        (["--state=" + "[" * 5000 + "]" * 5000, *CHOICE], 2, "nests deeper"),
        (["--state=@missing.json", *CHOICE], 1, "missing.json"),
        (["--state=4", "--option=odd"], 2, "two options"),
        (["--state=4", *CHOICE, "--option=odd=again"], 2, "repeats"),
        (["--state=4", *CHOICE, "--model=rule"], 2, "no scenario"),
        (["--state=4", *CHOICE, "--model=jevv"], 2, 'Did you mean "jev"'),
    ],
)
def test_decide_refuses_before_any_call(s1a, jev, words, status, message):
    assert s1a("decide", "--model=jev", *words).is_refusal(status, message)
    assert not jev.requests


def test_a_state_file_whose_name_starts_with_a_tilde(project, s1a):
    assert s1a("decide", "--model=first", "--state=@~state.json", *CHOICE).is_refusal(1, "~state.json")
    project.write("~state.json", "4")
    assert s1a("decide", "--model=first", "--state=@~state.json", *CHOICE).status == 0


def test_no_stand_in_answers_for_a_model_without_its_key(project, s1a, jev_server):
    project.add_model("jev", stand_in="other")
    project.add_model("other", kind="jev", url=jev_server.url)
    assert s1a("decide", "--model=jev", "--state=4", *CHOICE).is_refusal(1, "TYPESAFE_API_KEY")
    assert not jev_server.requests


@pytest.mark.parametrize("response", [Raw(401, "loopback-jev-key is wrong"), Raw(400, "bad\nloopback-jev-key\x1b[2J")])
def test_a_refusal_of_the_model_is_one_line_without_the_key(s1a, jev, response):
    jev.respond = lambda request: response
    said = s1a("decide", "--model=jev", "--state=4", *CHOICE)
    assert said.is_refusal(1, str(response.status))
    assert "loopback-jev-key" not in said.err and "\x1b" not in said.err


def cases(project, count, expected=lambda number: "odd" if number % 2 else "even"):
    rows = [{"id": f"n{n}", "state": str(n), "options": ["odd", "even"], "expected": expected(n)} for n in range(count)]
    return project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(("count", "wrong", "ok"), [(10, 2, True), (10, 3, False), (8, 0, True), (7, 0, False)])
def test_probe_wants_eight_cases_and_four_fifths_right(project, s1a, jev, count, wrong, ok):
    jev.respond = picking(lambda state, question: "odd" if (int(state) % 2) != (int(state) < wrong) else "even")
    said = s1a("probe", cases(project, count), "--model=jev", "--rules=Odd or even?")
    assert (said.status, said.json["ok"], said.json["correct"]) == (0, ok, count - wrong)
    assert [miss["id"] for miss in said.json["misses"]] == [f"n{n}" for n in range(wrong)]
    assert len(jev.requests) == count and b"Odd or even?" in jev.bodies[0]
    assert not (project.path / "cassettes").exists()


def test_probe_says_when_a_constant_answer_does_as_well(project, s1a):
    found = s1a("probe", cases(project, 10, lambda number: "odd"), "--model=first").json
    assert found["ok"] and "commonest answer" in found["notes"][0]


def test_probe_gives_no_verdict_on_a_model_that_fails(project, s1a, jev):
    jev.respond = lambda request: Raw(400, "overloaded")
    said = s1a("probe", cases(project, 20), "--model=jev")
    assert (said.status, said.json["ok"], len(jev.requests)) == (1, False, 3)
    assert said.json["verdict"].startswith("no verdict") and "overloaded" in said.err


def test_probe_stops_at_its_spending_limit(project, s1a, jev_server):
    project.add_model("dear", kind="jev", url=jev_server.url, usd_per_million_input=10_000, usd_per_million_output=0)
    said = s1a("probe", cases(project, 20), "--model=dear", "--max-cost=2.5")
    assert (said.status, len(jev_server.requests), said.json["cost_usd"]) == (1, 3, 3) and "--max-cost" in said.err
    assert said.json["verdict"].startswith("no verdict") and said.json["correct"] + len(said.json["misses"]) == 3
    assert s1a("probe", cases(project, 20), "--model=dear", "--max-cost=0").is_refusal(1, "--max-cost")


def test_probe_names_the_line_of_a_bad_case(project, s1a):
    path = project.write("cases.csv", "state,options,expected\n1,odd|even,odd\n2,odd|even,evn\n")
    assert s1a("probe", path, "--model=first").is_refusal(1, "cases.csv line 3")
