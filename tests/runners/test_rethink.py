import asyncio

from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.runners.rethink import Rethink
from tests.environments import LADDER
from tests.servers import acting, chat_reply, picking


def advise(acts, *, stall_after=0, write=None, options=("a", "b")):
    """Each act is a key, a state and a score."""

    async def run():
        rethink = Rethink("rules", stall_after, write)
        return [await rethink.after(k, state=s, score=score, progress=None, options=options) for k, s, score in acts]

    return asyncio.run(run())


def test_a_key_is_withheld_after_three_times_without_change():
    assert [advice.withheld for advice in advise([("a", n, 0) for n in range(4)])] == [None, None, "a", None]
    assert not any(advice.withheld for advice in advise([("a", 0, score) for score in range(1, 9)]))


def test_a_stall_needs_a_state_that_comes_back():
    assert not any(advice.note for advice in advise([("ab"[n % 2], n, 0) for n in range(9)], stall_after=4))
    circling = advise([("ab"[n % 2], n % 2, 0) for n in range(16)], stall_after=4)
    assert [n for n, advice in enumerate(circling) if advice.note] == [3, 7, 11, 15]
    assert [advice.give_up for advice in circling[3::4]] == [False, False, False, True]


def test_a_plan_has_at_most_sixty_words():
    async def write(system, prompt):
        return "word " * 100

    assert len(advise([("a", 0, 0), ("b", 0, 0)], stall_after=2, write=write)[-1].plan.split()) == 60


@given(st.lists(st.tuples(st.just("a"), st.integers(0, 2), st.integers(0, 1)), max_size=20), st.integers(0, 5))
def test_the_only_option_is_never_withheld(acts, stall_after):
    assert not any(advice.withheld for advice in advise(acts, stall_after=stall_after, options=("a",)))


def test_it_frees_a_looping_model_in_either_arm(project, chat_server):
    project.write("test_ladder.py", LADDER)
    project.use_chat(chat_server)
    chat_server.respond = acting(lambda view: next(iter(view["options"])))
    budget = "--s1a-max-steps=12"
    assert project.run("--model=first", budget).episodes[0].score == 0
    first, llm = project.run("--model=first,llm", budget, "--s1a-set=rethink=on").episodes
    for episode in (first, llm):
        assert episode.finished and [step.key for step in episode.trajectory] == ["wait", "wait", "wait", "up"] * 3
        assert episode.trajectory[2].note == "rethink: withheld wait" and "wait" not in episode.trajectory[3].options


def test_a_plan_reaches_the_model_is_billed_and_replays(project, jev_server, chat_server):
    project.write("test_ladder.py", LADDER.replace("self.rung / 3", "float(self.rung == 3)"))
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    planned = []

    def dither_until_told(state, question):
        if "plan" in state:
            planned.append(state["plan"])
            return "wait"
        return "up" if planned or state["rung"] == 0 else "down"

    jev_server.respond = picking(dither_until_told)
    chat_server.respond = lambda request: chat_reply(text="Only go up.")
    arguments = "--model=jev", "--s1a-set=rethink=on", "--s1a-max-steps=20"
    (live,) = project.run(*arguments).episodes
    project.go_offline()
    (replay,) = project.run(*arguments).episodes

    assert live.finished and planned == ["Only go up."]
    assert "plan: Only go up." in live.trajectory[3].note
    assert [(call.role, call.purpose) for call in live.calls if call.role == "chat"] == [("chat", "plan")]
    assert replay.source == "replay" and replay.trajectory == live.trajectory and len(replay.calls) == len(live.calls)
