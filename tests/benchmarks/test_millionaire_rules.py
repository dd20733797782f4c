import csv
import json
import xml.etree.ElementTree as ET
from collections import Counter
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.millionaire.environment import SCENARIO, Millionaire
from benchmarks.millionaire.questions import read_bank
from pytest_s1a import DataError
from tests.data.files import xlsx

SHIPPED = [json.loads(line) for line in SCENARIO.data.read_text("utf-8").splitlines()]
BANK = read_bank(SCENARIO.data)
LADDER = [0, 100, 200, 300, 500, 1000, 2000, 4000, 8000, 16000, 32000, 64000, 125000, 250000, 500000, 1000000]


def wrong_letter(view):
    return next(key for key in view.options if key != view.expected)


@settings(max_examples=150, deadline=None)
@given(
    seed=st.integers(0, 9),
    right=st.integers(0, 14),
    lifeline_at=st.integers(0, 15),
    ending=st.sampled_from(["wrong", "walk_away", "break off"]),
)
def test_the_ladder_pays_as_the_show_does(seed, right, lifeline_at, ending):
    game = Millionaire(BANK, seed)
    for level in range(right + 1):
        before = game.observe()
        assert ("fifty_fifty" in before.options) == (level <= lifeline_at)
        assert len(before.options.keys() & set("ABCD")) == 4
        if level == lifeline_at:
            game.act("fifty_fifty")
            after = game.observe().options
            assert after.items() < before.options.items()
            assert len(after) == 3
            assert {before.expected, "walk_away"} < after.keys()
        if level < right:
            game.act(before.expected)
    if ending != "break off":
        game.act(wrong_letter(game.observe()) if ending == "wrong" else ending)
    view = game.observe()
    net = 32000 if right >= 10 else 1000 if right >= 5 else 0
    assert view.score == (LADDER[right] if ending == "walk_away" else net)
    assert bool(view.options) == (ending == "break off")
    assert view.metrics == {"level": right}


def test_ten_perfect_games_win_a_million_and_meet_every_question_once():
    facts = {row["question"]: row for row in SHIPPED}
    letters = Counter()
    for seed in range(10):
        game = Millionaire(BANK, seed)
        for difficulty in ["easy"] * 5 + ["medium"] * 5 + ["hard"] * 5:
            view = game.observe()
            fact = facts.pop(view.state["question"])
            assert (fact["difficulty"], fact["correct_answer"]) == (difficulty, view.options[view.expected])
            letters[view.expected] += 1
            game.act(view.expected)
        assert (game.observe().score, game.observe().options) == (1_000_000, {})
    assert not facts
    assert min(letters[letter] for letter in "ABCD") >= 22  # 37.5 on average, with a deviation of 5.3


def test_a_spent_lifeline_is_refused():
    game = Millionaire(BANK, 0)
    game.act("fifty_fifty")
    with pytest.raises(ValueError, match="not on offer"):
        game.act("fifty_fifty")


def test_the_picture_is_the_ladder():
    assert list(ET.fromstring(Millionaire(BANK, 0).picture()).itertext()) == [f"${prize:,}" for prize in LADDER[1:]]


def trivia_file(tmp_path, results):
    path = tmp_path / "trivia.json"
    path.write_text(json.dumps({"response_code": 0, "results": results}, indent=1))
    return path


@pytest.mark.parametrize(
    "encode", [lambda text: text.replace("'", "&#039;").replace('"', "&quot;").replace("é", "&eacute;"), quote]
)
def test_open_trivia_db_gives_the_same_ladders(tmp_path, encode):
    results = [
        {
            "type": "multiple",
            "difficulty": row["difficulty"],
            "question": encode(row["question"]),
            "correct_answer": encode(row["correct_answer"]),
            "incorrect_answers": [encode(answer) for answer in row["incorrect_answers"]],
        }
        for row in reversed(SHIPPED)
    ]
    boolean = {"difficulty": "easy", "question": "Is it?", "correct_answer": "True", "incorrect_answers": ["False"]}
    bank = read_bank(trivia_file(tmp_path, [boolean, *results, results[0]]))
    assert bank.ladders == BANK.ladders
    assert bank.note == "Left out 2 of 152 questions as repeated or true/false."


def test_a_table_gives_the_same_ladders(tmp_path):
    path = tmp_path / "quiz.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["Difficulty", "Question", "Answer", "Wrong 1", "Wrong 2", "Wrong 3"]]
            + [
                [q["difficulty"].title() + ".", q["question"], q["correct_answer"], *q["incorrect_answers"]]
                for q in SHIPPED
            ]
        )
    assert read_bank(path) == BANK


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        ({"difficulty": "tricky"}, "line 4: the difficulty is 'tricky'"),
        ({"incorrect_answers": ["Six", "Ten"]}, "line 4: a question needs three wrong answers"),
        ({"incorrect_answers": ["Six", "Ten", "Eight"]}, "line 4: a question needs three wrong answers"),
        ({"incorrect_answers": ["Six", "Ten", None]}, "line 4: a question needs three wrong answers"),
        ({}, "the file has 1 easy, 0 medium, 0 hard"),
    ],
)
def test_an_unusable_bank_is_refused(tmp_path, change, wanted):
    with pytest.raises(DataError, match=wanted):
        read_bank(trivia_file(tmp_path, [SHIPPED[0] | change]))


def test_a_table_may_hold_the_wrong_answers_as_pandas_writes_a_list(tmp_path):
    path = tmp_path / "quiz.xlsx"
    rows = [[q["difficulty"], q["question"], q["correct_answer"], str(q["incorrect_answers"])] for q in SHIPPED]
    header = ["difficulty", "question", "correct_answer", "incorrect_answers"]
    path.write_bytes(xlsx(Quiz=[header, *rows, ["easy", "Unanswered?"], ["Total", 151]]))
    with pytest.raises(DataError, match="line 153: this is a row of totals"):
        read_bank(path)
    bank = read_bank(path, skip_unlabelled=True)
    assert bank.ladders == BANK.ladders
    assert "1 of 152 rows as unlabelled. Left out 1 of 151 questions for want of an answer" in bank.note


def test_null_is_a_fair_answer(tmp_path):
    bank = read_bank(trivia_file(tmp_path, [SHIPPED[0] | {"correct_answer": "NULL"}, *SHIPPED[1:]]))
    assert "NULL" in {rung.question.right for ladder in bank.ladders for rung in ladder}
