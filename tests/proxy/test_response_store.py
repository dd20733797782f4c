"""What the store of Responses keeps, what that takes, and what it forgets first."""

import gc
import tracemalloc

import pytest

from pytest_s1a.serve.protocol import Refusal
from pytest_s1a.serve.response_store import KEPT_SECONDS, ResponseStore
from pytest_s1a.wires import RESPONSES, ids
from tests.servers import chat_reply


def take(store, said, previous=None, mark=""):
    """Keep a turn of a conversation, and return its reply's id."""
    _, whole = store.resolve({"input": said, "previous_response_id": previous})
    reply = RESPONSES.from_completion(chat_reply(text=f"After {said[:20]}"), {}, mark)
    store.keep(whole, reply)
    return reply["id"]


def converse(store, turns, name="", marks=("",)):
    last = None
    for number in range(turns):
        last = take(store, f"{name} {number} ".ljust(1000, "x"), last, marks[number % len(marks)])
    return last


def test_a_conversation_takes_room_in_proportion_to_its_length_and_no_more_than_is_counted():
    sizes = []
    for turns in (25, 50):
        store = ResponseStore()
        tracemalloc.start()
        last = converse(store, turns, marks=("", ids.DECIDED))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        sizes.append(store.size)
        assert 0.5 * store.size < held < 1.2 * store.size
        assert len(store.resolve({"input": "More", "previous_response_id": last})[1]["input"]) == 2 * turns + 1
    assert sizes[1] == pytest.approx(2 * sizes[0], rel=0.03)


def test_no_traffic_of_other_clients_evicts_a_decided_turn():
    store = ResponseStore(200_000)
    providers = take(store, "First")
    decided = take(store, "Second", providers, ids.DECIDED)
    for client in range(40):
        converse(store, 10, f"client {client}", ("", ids.OWN))
        assert store.size <= 200_000
    sent, _ = store.resolve({"input": "Third", "previous_response_id": decided})
    assert [item["content"] for item in sent["input"][::2]] == ["First", "Second", "Third"]
    forgotten = {"input": "Again", "previous_response_id": providers}
    assert store.resolve(forgotten) == (forgotten, forgotten), "the provider still has that one"


def test_after_its_hour_a_decided_turn_leaves_its_room_to_the_next():
    store, request = ResponseStore(8000), {"input": "x" * 1000}
    first = take(store, "Hello", mark=ids.DECIDED)
    converse(store, 2, marks=(ids.DECIDED,))
    assert not store.has_room(request)
    kept = store._decided.by_id
    kept.expire(kept.timer() + KEPT_SECONDS + 1)
    assert store.has_room(request) and store.size == 0
    with pytest.raises(Refusal, match="over an hour old"):
        store.resolve({"input": "More", "previous_response_id": first})


def test_a_very_long_conversation_is_dropped_without_recursion():
    store = ResponseStore(2**20)
    items = [{"role": "user", "content": str(number)} for number in range(30_000)]
    store.keep({"input": items}, RESPONSES.from_completion(chat_reply(text="Done."), {}, ""))
    assert store.size == 0
