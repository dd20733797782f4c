from pathlib import Path

import pytest
from helpdesk import route

from pytest_s1a import Scenario, read_records

TICKETS = read_records(Path(__file__).with_name("tickets.csv"), required=["text"], label="team")


@pytest.mark.s1a(Scenario("helpdesk", episodes=len(TICKETS), score_range=(0, 1)))
def test_helpdesk(run_app, slot_model, seed):
    text, team = TICKETS[seed].text("text"), TICKETS[seed].text("team")
    run_app(slot_model, lambda endpoint: route(text), score=lambda answer: answer == team)
