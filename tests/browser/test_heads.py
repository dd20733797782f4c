import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import WebTask
from pytest_s1a.browser.heads import Action, Heads, read_rule
from pytest_s1a.browser.stalls import Stalls
from pytest_s1a.core.errors import HarnessError

BUTTON = {"id": "c1", "role": "button", "name": "Go"}
FIELD = {"id": "c2", "role": "textbox", "name": "City", "editable": True}
SELECT = {"id": "c3", "role": "select", "name": "Size", "options": ["S", "L"]}


def state_of(*controls, **more):
    return {"controls": list(controls), "can_scroll": [], **more}


def test_only_what_is_possible_is_asked():
    heads = Heads(state_of(BUTTON, FIELD, SELECT, values=["Bern", "Chur"], can_scroll=["down"]), "Be brief.")
    assert {name: list(question.criteria) for name, question in heads.questions.items()} == {
        "operation": ["click", "type", "select", "scroll_down", "wait", "done", "blocked"],
        "click": ["c1", "c2"],
        "type": ["c2.1", "c2.2"],
        "select": ["c3.1", "c3.2"],
    }
    assert all(question.instructions.startswith("Be brief.") for question in heads.questions.values())
    keys = {"operation": "type", "click": "c1", "type": "c2.2", "select": "c3.1"}
    assert heads.action(keys) == Action("type", "c2", "Chur")


def test_a_lone_target_needs_no_question():
    heads = Heads(state_of(BUTTON))
    assert list(heads.questions) == ["operation"]
    assert heads.action({"operation": "click"}) == Action("click", "c1")


@given(st.integers(0, 40), st.integers(0, 32), st.data())
def test_every_target_is_offered_or_counted_and_leads_back_to_its_action(fields, values, data):
    controls = [{**FIELD, "id": f"c{n}"} for n in range(fields)]
    heads = Heads(state_of(*controls, values=[f"v{n}" for n in range(values)]))
    assert heads.omitted == max(fields * values - 255, 0)
    keys = {name: data.draw(st.sampled_from(list(asked.criteria))) for name, asked in heads.questions.items()}
    action = heads.action(keys)
    assert heads.action(heads.keys(action)) == action


@pytest.mark.parametrize("choice", [None, (), ("click", 3), ("type", "c1", "a", "b")])
def test_a_malformed_rule_is_named(choice):
    with pytest.raises(HarnessError, match="The rule returned"):
        read_rule(choice)


def test_going_in_circles_is_blocked_and_a_new_page_starts_the_count_again():
    stalls = Stalls(3, "a")
    reasons = [stalls.after("click", page, changed=True) for page in "bababacababab"]
    assert reasons == [None] * 12 + ["6 actions led only to pages seen before"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"url": "example.test/shop"}, "url"),
        ({"url": "http://127.0.0.1:port"}, "url"),
        ({"goal": " "}, "goal"),
        ({"verify": 1}, "verify"),
        ({"values": "Zurich"}, "values"),
        ({"values": [str(n) for n in range(33)]}, "at most 32"),
    ],
)
def test_a_task_checks_its_fields(change, named):
    with pytest.raises(ValueError, match=named):
        WebTask(**{"url": "http://127.0.0.1/", "goal": "Go.", "verify": print, **change})


def test_a_task_beyond_loopback_is_live():
    addresses = ["http://localhost:1/", "http://[::1]/", "file:///page.html", "https://localhost.example.test/"]
    assert [WebTask(url, "Go.", print).is_live for url in addresses] == [False, False, False, True]
