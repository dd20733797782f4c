"""The circuit breaker and the log of fallbacks, on a clock that the test moves."""

from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.models.breaker import FAILURES_TO_OPEN, MAX_PAUSE_SECONDS, Breaker
from pytest_s1a.models.fallback_log import QUIET_SECONDS, FallbackLog


def test_only_failures_in_a_row_open_it():
    breaker = Breaker()
    for answered in [False, False, False, False, True] * 3:
        assert not breaker.report(breaker.admit(), answered)


def test_the_pause_between_probes_doubles_up_to_its_limit():
    now, asked = 0, []
    breaker = Breaker(lambda: now)
    for now in range(130):
        if (ticket := breaker.admit()) is not None:
            asked.append(now)
            breaker.report(ticket, False)
    assert asked == [0, 1, 2, 3, 4, 6, 10, 18, 34, 64, 94, 124]


def test_a_turn_from_before_it_opened_neither_closes_it_nor_puts_the_probe_off():
    now = 0
    breaker = Breaker(lambda: now)
    *failing, late, later = [breaker.admit() for _ in range(FAILURES_TO_OPEN + 2)]
    for ticket in failing:
        breaker.report(ticket, False)
    breaker.report(late, True)
    breaker.report(later, False)
    now = 2
    assert breaker.is_open and breaker.admit() is not None


@given(st.lists(st.sampled_from(["admit", "admit", "wait", True, False, False, False, None]), max_size=150))
def test_in_any_order_there_is_one_probe_at_most_and_it_can_close(events):
    now, flying = 0, []
    breaker = Breaker(lambda: now)
    for event in [*["admit", False] * FAILURES_TO_OPEN, *events]:
        if event == "wait":
            now += MAX_PAUSE_SECONDS
        elif event == "admit":
            flying += [(ticket, breaker.is_open)] if (ticket := breaker.admit()) is not None else []
        elif flying:
            breaker.report(flying.pop(0)[0], event)
        assert sum(is_probe for _, is_probe in flying) <= 1
    for ticket, _ in flying:
        breaker.report(ticket, None)
    now += MAX_PAUSE_SECONDS
    breaker.report(breaker.admit(), True)
    assert not breaker.is_open


def test_the_log_tells_the_first_fallback_at_once_and_counts_the_rest(caplog):
    now = 0
    log = FallbackLog("jev", lambda: now)
    for cause in ["late"] * 3 + ["breaker_open"] * 1000:
        log.fell_back(cause)
    now = QUIET_SECONDS
    log.flush()
    first, second = caplog.messages
    assert ": 1 late." in first and ": 1000 breaker_open, 2 late." in second
