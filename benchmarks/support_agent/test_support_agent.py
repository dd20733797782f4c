from contextlib import closing

import pytest

from benchmarks.support_agent.script import SUPPORT_AGENT
from benchmarks.support_agent.shop import CUSTOMER, Shop


@pytest.fixture
def shop(seed):
    shop = Shop(seed)
    with closing(shop.database):
        yield shop


@pytest.mark.filterwarnings("ignore:Using extra keyword arguments on `Field`")  # openJiuwen, on every enum argument
@pytest.mark.s1a(SUPPORT_AGENT)
def test_support_agent(run_agent, slot_model, shop, s1a_settings):
    # Here, because it imports openJiuwen, which takes seconds that collection mustn't.
    from benchmarks.support_agent.agent import build_agent

    def build(model):
        return build_agent(model, s1a_settings["rules"], shop.database, CUSTOMER)

    episode = run_agent(slot_model, build, shop.request, score=shop.score)
    outcome = shop.score("any reply")
    assert episode.score <= outcome["score"], "it scored, though the database isn't as the customer asked"
    assert episode.metrics["forbidden"] == outcome["forbidden"]
