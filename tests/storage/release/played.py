"""The benchmarks that version 0.1.0 played, with the shipped ticket_router, to write the files beside this one."""

import pytest

from pytest_s1a import Scenario, View, read_cases


class Guess:
    def __init__(self, number):
        self.number, self.answer = number, None

    def observe(self):
        right = "odd" if self.number % 2 else "even"
        options = {} if self.answer else {"odd": None, "even": None}
        return View({"number": self.number}, options, float(self.answer == right), expected=right)

    def act(self, key):
        self.answer = key


@pytest.mark.s1a(Scenario("parity", rules="Is the number odd or even?", episodes=3))
def test_parity(play, slot_model, seed):
    play(slot_model, Guess(seed))


@pytest.mark.s1a(Scenario("sizes", episodes=1, data="sizes.csv"))
def test_sizes(evaluate, slot_model, s1a_data):
    evaluate(slot_model, read_cases(s1a_data))
