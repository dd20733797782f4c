"""What a model is asked about one row doesn't depend on the others."""

import itertools
import json
import statistics

import pytest

from benchmarks.millionaire import environment as millionaire
from benchmarks.ticket_router import environment as ticket_router
from pytest_s1a.core.identity import identities

TICKETS = [{"id": f"T-{n}", "text": f"Café {n}", "label": f"desk {n % 7}"} for n in range(300)]


def questions(numbers, **more):
    return [
        {"difficulty": level, "question": f"{level} {n}?", "answer": "a", "wrong_answers": list("bcd"), **more}
        for n in numbers
        for level in ("easy", "medium", "hard")
    ]


@pytest.fixture
def save(tmp_path):
    numbers = itertools.count()

    def save(rows, encoding="utf-8"):
        path = tmp_path / f"{next(numbers)}.json"
        path.write_text(json.dumps(rows, ensure_ascii=False), encoding)
        return path

    return save


def ticket_requests(path, **settings):
    inbox = ticket_router.load(path, {**ticket_router.SCENARIO.settings, **settings})
    views = (ticket_router.TicketRouter(inbox, seed).observe() for seed in range(len(inbox.tickets)))
    return [json.dumps([view.state, view.options]) for view in views]


def games(path):
    """Each ladder's requests in a perfect game."""
    bank = millionaire.load(path, {**millionaire.SCENARIO.settings, "stable_order": True})
    played = []
    for seed in range(len(bank.ladders)):
        game, shown = millionaire.Millionaire(bank, seed), []
        game.act("fifty_fifty")
        while (view := game.observe()).options:
            shown.append(json.dumps([view.state, view.options]))
            game.act(view.expected)
        played.append(tuple(shown))
    return played


def test_only_new_tickets_make_new_requests(save):
    new = [{"id": f"N-{n}", "text": f"New {n}", "label": "desk 1"} for n in range(10)]
    changed = [*new, TICKETS[1] | {"label": "desk 3"}, *TICKETS[:1:-1]]
    before, after = set(ticket_requests(save(TICKETS))), set(ticket_requests(save(changed, "cp1252")))
    assert (len(after - before), len(before - after)) == (10, 1)


def test_in_the_stable_order_the_first_tickets_stay_the_first(save):
    before = ticket_requests(save(TICKETS[:290]), stable_order=True)
    relabelled = [row | {"label": f"desk {n % 7}"} for n, row in enumerate(TICKETS[::-1])]
    after = ticket_requests(save(relabelled), stable_order=True)
    assert [request for request in after if request in before] == before


def test_a_queue_outlasts_its_last_ticket_if_the_setting_lists_them_all(save):
    queues = {f"desk {n}": "" for n in range(7)}
    fewer = save([row for row in TICKETS if row["label"] != "desk 6"])
    assert set(ticket_requests(fewer, queues=queues)) < set(ticket_requests(save(TICKETS)))


def test_stable_ladders_use_every_question_once_whatever_the_order_of_the_rows(save):
    rows = [*questions(range(100)), *questions([0], wrong_answers=list("xyz"))]
    played = games(save(rows))
    assert played == games(save(rows[::-1]))
    asked = [[json.loads(request)[0]["question"] for request in game] for game in played]
    assert sorted(itertools.chain(*asked)) == sorted({row["question"] for row in rows})
    assert {"".join(text[0] for text in ladder) for ladder in asked} == {"eeeeemmmmmhhhhh"}


def test_stable_ladders_favour_no_letter(save):
    bank = millionaire.load(save(questions(range(100))), {**millionaire.SCENARIO.settings, "stable_order": True})
    places = [rung.answers.index("a") for ladder in bank.ladders for rung in ladder]
    assert min(map(places.count, range(4))) >= 53  # 75 on average, with a deviation of 7.5


def test_one_more_question_changes_few_stable_ladders(save):
    rows = questions(range(333))
    before = set(games(save(rows)))
    changed = [len(set(games(save([*rows, new]))) - before) for new in questions(range(333, 337))]
    assert len(before) == 66
    assert statistics.mean(changed) < 7


def test_a_new_batch_changes_no_ladder(save):
    rows = questions(range(52))
    before, after = set(games(save(rows))), set(games(save([*rows, *questions(range(52, 57), batch="May")])))
    assert (len(after - before), before - after) == (1, set())


def test_a_file_of_ones_own_points_to_the_stable_order(save):
    settings = millionaire.SCENARIO.settings
    assert "stable_order=on" in millionaire.load(save(questions(range(5))), settings).note
    assert millionaire.load(millionaire.SCENARIO.data, settings).note is None


def test_a_ticket_is_its_id_and_its_text_and_not_its_label_or_place(save):
    def named(rows):
        return set(identities(ticket_router.SCENARIO.samples(save(rows), ticket_router.SCENARIO.settings)))

    before = named(TICKETS)
    assert named([TICKETS[0] | {"label": "desk 3"}, *TICKETS[:0:-1]]) == before
    [edited] = named([TICKETS[0] | {"text": "Other words"}, *TICKETS[1:]]) - before
    assert edited.startswith("T-0#")


@pytest.mark.parametrize("stable", [False, True])
def test_a_ladder_is_a_new_sample_when_its_right_answer_changes(save, stable):
    def named(rows):
        settings = {**millionaire.SCENARIO.settings, "stable_order": stable}
        return set(identities(millionaire.SCENARIO.samples(save(rows), settings)))

    rows = questions(range(20))
    before = named(rows)
    assert (len(before), named(rows[::-1])) == (4, before)
    assert len(named([rows[0] | {"answer": "b", "wrong_answers": list("acd")}, *rows[1:]]) - before) == 1
