"""What the opening sentence and the gate make of samples in which a hybrid fell back."""

import pytest

from pytest_s1a.analysis.gate import against_model
from pytest_s1a.analysis.margins import Margin
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.report.answer import sentences
from tests.analysis.made import call, episode
from tests.report.test_answer import llm

FALLBACK = (call(purpose="fallback", error="HTTP 503: down", seconds=0.5), call(role="chat", purpose="fallback"))


def hybrid(scores, fell_back):
    """Its first `fell_back` samples."""
    played = (episode(n, float(s), **({"calls": FALLBACK} if n < fell_back else {})) for n, s in enumerate(scores))
    return rows_of(played)[0]


def test_the_failed_decisions_time_and_cost_count():
    row = hybrid([1], 1)
    assert (row.decision_ms_p50, row.cost_usd, row.fallbacks) == (pytest.approx(600), 0.002, {"server_error": 1})


@pytest.mark.parametrize(
    ("chat", "own", "fell_back", "words"),
    [
        ([1] * 100, [1] * 100, 5, "too early"),
        ([1] * 100, [1] * 100, 6, "no verdict"),
        ([1] * 100, [1] * 50 + [0] * 50, 50, "worse"),
        ([1] * 50 + [0] * 50, [1] * 100, 10, "better"),
        ([1] * 90 + [0] * 10, [1] * 100, 4, "no verdict"),  # had the model been wrong there, it wouldn't be better
    ],
)
def test_a_sentence_claims_only_what_holds_without_the_fallbacks(chat, own, fell_back, words):
    [said] = sentences([llm(chat), hybrid(own, fell_back)])
    assert words in said and f"fell back to the chat model on {fell_back} of 100" in said
    assert "faster" not in said and "count against it" not in said


@pytest.mark.parametrize(("fell_back", "verdict"), [(0, "pass"), (2, "pass"), (20, "invalid"), (200, "invalid")])
def test_the_gate_passes_only_if_it_would_with_every_fallback_wrong(fell_back, verdict):
    gate = against_model([llm([1] * 200), hybrid([1] * 200, fell_back)], "llm", [Margin("score", 0.05)])
    assert [check.verdict for check in gate.checks] == [verdict]
