from dataclasses import replace

import pytest

from pytest_s1a.analysis.changes import changes
from pytest_s1a.analysis.pairs import versus
from pytest_s1a.analysis.rows import RowBuilder, rows_of
from pytest_s1a.core.episode import EpisodeKey, Step
from pytest_s1a.report import notes
from pytest_s1a.report.report import row_json
from tests.analysis.made import call, episode, row


def test_a_failed_episode_stays_in_every_total():
    failed = episode(1, 0.0, status="error", error="HTTP 500", error_kind="model", seconds=1.0, cost=0.003)
    found = row_json(rows_of([episode(0), failed])[0])
    assert (found["episodes"], found["errors"], found["score"], found["samples"]) == (2, 1, 0.5, {"0": 1.0, "1": 0.0})
    assert (found["seconds"], found["cost_usd"]) == pytest.approx((0.6, 0.002))


def test_one_unknown_call_makes_the_totals_unknown():
    mystery = episode(1, calls=(call(), call(cost=None, input_tokens=None)))
    found = row_json(rows_of([episode(0), mystery])[0])
    assert (found["cost_usd"], found["total_cost_usd"], found["input_tokens"]) == (None, None, None)
    assert found["known_cost_usd"] == pytest.approx(0.002)


def test_a_sample_met_twice_counts_once():
    (found,) = rows_of([episode(0, samples={"a": 1.0, "b": 1.0}), episode(1, samples={"a": 0.0})])
    assert (found.samples, found.score) == ({"a": 0.5, "b": 1.0}, 0.75)


def test_the_order_of_arrival_changes_nothing():
    episodes = [episode(seed, seed / 7, seconds=seed / 3) for seed in range(12)]
    assert row_json(rows_of(episodes)[0]) == row_json(rows_of(reversed(episodes))[0])


def test_live_and_replayed_episodes_make_a_mixed_row():
    assert rows_of([episode(0), episode(1, source="live")])[0].source == "mixed"
    assert rows_of([episode(0), episode(1, source="local", calls=())])[0].source == "replay"


def test_a_change_of_model_under_the_run_shows():
    (found,) = rows_of([episode(0), episode(1, answered_by="newer-model")])
    assert found.answered_by == "newer-model, some-model"
    assert "more than one model answered in this row" in notes.notes(found)


def test_an_escalated_decision_takes_the_time_of_both_calls():
    calls = (call(seconds=0.1), call(seconds=2.0, role="chat", purpose="escalation"), call(seconds=9, purpose="plan"))
    assert row([1], calls=calls).decision_ms_p50 == pytest.approx(2100)


def test_a_metric_that_some_episodes_lack_says_so():
    (found,) = rows_of([episode(0, metrics={"regret": 0.5, "never": None}), episode(1)])
    assert found.metrics == {"regret": 0.5, "never": None}
    assert notes.notes(found) == ["regret is known for 1 of 2 episodes"]


def test_expected_keys_give_accuracy_and_the_row_keeps_no_state():
    steps = tuple(Step("a long state", {"a": "text", "b": "text"}, key, 0.0, expected="a") for key in "aaab")
    found = row([1], trajectory=steps)
    assert found.metrics["accuracy"] == 0.75
    assert "a long state" not in repr(found)


def test_planned_seeds_without_an_episode_leave_the_row_unfinished():
    builder = RowBuilder(episode().row)
    builder.planned.update(map(EpisodeKey, range(4)))
    builder.add(episode(0))
    builder.skipped[EpisodeKey(1)], builder.failed[EpisodeKey(2)] = "no screen", "fixture broke"
    found = builder.build()
    assert (found.finished, found.planned, found.missing) == (
        False,
        4,
        {(2, 1): "fixture broke", (3, 1): builder.NOT_REACHED},
    )


def test_models_are_compared_on_the_seeds_that_both_played():
    slow = rows_of(
        [*(episode(n, 0.0, model="llm", seconds=2.0, cost=0.01) for n in range(10)), episode(10, model="llm")]
    )
    rows = [*slow, row([1] * 10)]
    found = versus(rows[1], rows)
    assert (found.samples, found.score_difference) == (10, 1.0)
    assert (found.speedup, found.cost_ratio) == pytest.approx((10, 0.1))
    assert versus(rows[0], rows) is None
    assert versus(rows[0], rows, against="jev").score_difference == -1.0


def test_no_cost_ratio_from_an_unknown_or_a_free_side():
    for first, second in ((None, 0.1), (0.1, None), (0.0, 0.1)):
        rows = [row([1], model="llm", cost=first), row([1], cost=second)]
        assert versus(rows[1], rows).cost_ratio is None


def test_changes_name_the_first_step_that_departs_and_put_the_worst_first():
    before = row([1, 1, 1, 1], keys="aab")
    other_state = tuple(replace(step, state="new") for step in episode(2, keys="aab").trajectory)
    after = [
        episode(0, keys="aab"),
        episode(1, keys="aa"),
        episode(2, trajectory=other_state),
        episode(3, 0.0, keys="abb"),
    ]
    found = changes(before, rows_of(after)[0])
    assert [(change.sample, change.step.number) for change in found] == [("3", 2), ("1", 3), ("2", 1)]


def test_a_decision_takes_all_of_the_requests_for_its_step():
    turn = [call(seconds=0.01)] * 2 + [call(seconds=0.1, role="chat", purpose="escalation")]
    calls = tuple(replace(one, step=step) for step in range(3) for one in turn)
    assert row([1], calls=calls).decision_ms_p50 == pytest.approx(120)
    side_by_side = tuple(replace(one, step=step) for one in turn for step in range(3))
    assert row([1], calls=side_by_side).decision_ms_p50 == pytest.approx(120)
