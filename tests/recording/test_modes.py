import json
import shutil

import httpx
import pytest
import vcr

from tests.environments import LADDER
from tests.project import PARITY, parity_of
from tests.servers import Raw, answer, jev_reply, picking

THREE = "--s1a-episodes=3"


@pytest.fixture
def parity(project, jev_server):
    project.write("test_parity.py", PARITY)
    project.use_jev(jev_server)
    jev_server.respond = picking(parity_of)
    return project


@pytest.fixture
def ladder(project, jev_server):
    project.write("test_ladder.py", LADDER)
    project.use_jev(jev_server)
    return project


def cassette_names(project):
    folder = project.path / "cassettes"
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*/*") if path.is_file())


def everything_written(project):
    return "".join(path.read_text(errors="replace") for path in project.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("provider", "model"), [("TYPESAFE", "jev-1.13.0"), ("OPENROUTER", "typesafe/jev-1.13")])
def test_a_recording_replays_with_an_empty_environment(project, jev_server, provider, model):
    project.write("test_parity.py", PARITY)
    project.setenv(f"{provider}_API_KEY", "sk-very-secret-key\n")
    project.setenv(f"{provider}_BASE_URL", jev_server.origin + ("/v1" if provider == "OPENROUTER" else ""))
    respond = picking(parity_of)
    jev_server.respond = lambda request: Raw(
        200, {**respond(request), "echo": "sk-very-secret-key"}, {"set-cookie": "session=crumb"}
    )
    live = project.run("--model=jev", THREE)
    project.go_offline()
    replay = project.run("--model=jev", THREE)

    assert [request["model"] for request in jev_server.requests] == [model] * 3
    assert set(jev_server.paths) == {"/v1/systemone"}
    assert {headers["authorization"] for headers in jev_server.headers} == {"Bearer sk-very-secret-key"}
    assert cassette_names(project) == [f"parity/jev/seed-{seed}.json" for seed in range(3)]
    for run, source in ((live, "live"), (replay, "replay")):
        row = run.row("jev")
        assert (row["source"], row["answered_by"], row["score"], row["cost_usd"]) == (
            source,
            "loopback-decider",
            1,
            None,
        )
        assert "custom endpoint" in run.text
    written = everything_written(project) + live.text
    assert "very-secret" not in written and "crumb" not in written


def test_stock_vcrpy_replays_our_files(parity, jev_server):
    parity.run("--model=jev", "--s1a-episodes=1")
    stock = vcr.VCR(serializer="json", match_on=["method", "raw_body"], record_mode="none")
    with stock.use_cassette(str(parity.path / "cassettes/parity/jev/seed-0.json")):
        reply = httpx.post(jev_server.url, content=jev_server.bodies[0], trust_env=False)
    assert reply.json()["model"] == "loopback-decider" and len(jev_server.requests) == 1


def test_the_four_modes(parity, jev_server):
    def calls_made(*arguments):
        before = len(jev_server.requests)
        run = parity.run("--model=jev", *arguments)
        return len(jev_server.requests) - before, run

    made, run = calls_made("--s1a-http=replay", THREE)
    assert (made, run.ret) == (0, 1) and "no cassette at cassettes/parity/jev/seed-0.json" in run.text
    assert calls_made("--s1a-http=live", THREE)[0] == 3 and cassette_names(parity) == []
    assert calls_made("--s1a-episodes=2")[0] == 2
    made, run = calls_made(THREE)
    assert (made, run.row("jev")["source"]) == (1, "mixed")
    assert calls_made("--s1a-http=replay", THREE)[0] == 0
    jev_server.respond = picking(lambda state, question: "even")
    made, recorded = calls_made("--s1a-http=record", THREE)
    assert (
        made == 3
        and recorded.row("jev")["samples"] == calls_made(THREE)[1].row("jev")["samples"] != run.row("jev")["samples"]
    )


def test_replay_takes_the_recorded_time_and_times_out_by_it(ladder, jev_server):
    jev_server.respond = picking(lambda state, question: "up")
    ladder.run("--model=jev")
    path = ladder.path / "cassettes/ladder/jev/seed-0.json"
    cassette = json.loads(path.read_text())
    for interaction in cassette["interactions"]:
        interaction["response"]["latency_s"] = 90
    path.write_text(json.dumps(cassette))
    ladder.go_offline()

    (whole,) = ladder.run("--model=jev").episodes
    assert whole.finished and 270 < whole.seconds < 290 and [call.seconds for call in whole.calls] == [90] * 3
    (cut,) = ladder.run("--model=jev", "--s1a-timeout=200").episodes
    assert (cut.status, cut.steps, len(cut.calls)) == ("timeout", 2, 3) and 200 <= cut.seconds < 220


def test_a_server_that_hangs_is_an_error_live_and_in_replay(ladder, jev_server):
    jev_server.delay = 30
    (live,) = ladder.run("--model=jev", "--s1a-timeout=0.3").episodes
    ladder.go_offline()
    (replay,) = ladder.run("--model=jev", "--s1a-timeout=0.3").episodes
    for episode in (live, replay):
        assert (episode.error_kind, len(episode.calls), episode.cost_usd) == ("model", 3, None)
        assert "no whole reply within" in episode.error and episode.unanswered == ("0",)
    ladder.use_jev(jev_server)
    jev_server.delay = 0
    assert ladder.run("--model=jev", "--s1a-timeout=0.3").episodes[0].source == "live"


def test_a_repeated_request_replays_its_own_answer(ladder, jev_server):
    keys = iter(["wait", "down", "wait", "up", "up", "up"])
    jev_server.respond = picking(lambda state, question: next(keys))
    (live,) = ladder.run("--model=jev").episodes
    assert len(set(jev_server.bodies[:4])) == 1
    assert ladder.run("--model=jev").episodes[0].trajectory == live.trajectory and len(jev_server.requests) == 6


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("Climb.", "Climb fast.", ['- "Climb."', '+ "Climb fast."']),
        ('"wait": "stay", "up": "climb"', '"up": "climb", "wait": "stay"', ["(order)", "+ up, wait, down"]),
    ],
)
def test_a_changed_request_fails_with_a_diff_and_a_command_that_works(ladder, jev_server, old, new, shown):
    ladder.run("--model=jev")
    ladder.write("test_ladder.py", LADDER.replace(old, new))
    sent = len(jev_server.requests)
    run = ladder.run("--model=jev")
    assert run.outcomes == {"failed": 1} and len(jev_server.requests) == sent
    assert all(text in run.text for text in shown)
    command = run.episodes[0].error.splitlines()[-1].split()
    assert command[0] == "pytest" and ladder.run(*command[1:]).ret == 0
    assert ladder.run("--model=jev", "--s1a-http=replay").ret == 0


@pytest.mark.parametrize(
    "damage", [lambda text: text[:200], lambda text: "[]", lambda text: text.replace('"format": 1', '"format": 9')]
)
def test_a_damaged_cassette_is_named_and_left_alone(parity, damage):
    parity.run("--model=jev", THREE)
    path = parity.path / "cassettes/parity/jev/seed-1.json"
    path.write_text(damaged := damage(path.read_text()))
    run = parity.run("--model=jev", THREE)
    assert run.outcomes == {"passed": 2, "failed": 1} and "cassettes/parity/jev/seed-1.json is damaged" in run.text
    assert path.read_text() == damaged


def test_pinning_another_model_makes_a_cassette_stale(parity):
    parity.run("--model=jev", "--s1a-episodes=1")
    parity.write("pyproject.toml", '[tool.s1a.models.jev]\nmodel = "typesafe/jev-1.13"')
    assert parity.run("--model=jev", "--s1a-episodes=1").ret == 0
    parity.write("pyproject.toml", '[tool.s1a.models.jev]\nmodel = "jev-1.14.0"')
    assert (
        "is stale: it was recorded from jev-1.13.0" in parity.run("--model=jev", "--s1a-episodes=1").episodes[0].error
    )


def test_a_failure_replays_and_is_recorded_anew_when_it_can_be(ladder, jev_server):
    jev_server.respond = lambda request: jev_reply(
        {"act": answer(request["questions"]["act"], "up")} if not request["state"]["rung"] else {}
    )
    (live,) = ladder.run("--model=jev").episodes
    (replay,) = ladder.run("--model=jev", "--s1a-http=replay").episodes
    assert live.error_kind == "model" and (replay.error, replay.score) == (live.error, 1 / 3)

    jev_server.respond = picking(lambda state, question: "up")
    (mended,) = ladder.run("--model=jev").episodes
    assert mended.finished and [call.source for call in mended.calls] == ["replay", "live", "live"]


def test_an_interrupted_episode_does_not_pay_twice(ladder, jev_server):
    climb = picking(lambda state, question: "up")
    jev_server.respond = lambda request: (
        climb(request) if request["state"]["rung"] < 2 else Raw(402, {"detail": "no credit"})
    )
    assert ladder.run("--model=jev").ret == 1
    assert cassette_names(ladder) == ["ladder/jev/seed-0.json.journal"]
    jev_server.respond = climb
    assert ladder.run("--model=jev").episodes[0].finished
    assert [request["state"]["rung"] for request in jev_server.requests] == [0, 1, 2, 2]
    assert cassette_names(ladder) == ["ladder/jev/seed-0.json"]


def test_a_run_on_own_data_records_under_the_ignored_results(parity):
    parity.write("mine.csv", "a,b\n")
    run = parity.run("--model=jev", "--s1a-episodes=1", "--s1a-data=mine.csv")
    assert run.rows[0]["variant"] == "data=mine.csv" and not (parity.path / "cassettes").exists()
    assert (parity.path / "results/cassettes/parity/jev/data=mine.csv-seed-0.json").exists()
    assert (parity.path / "results/.gitignore").read_text() == "*\n"


class TestStandIn:
    @pytest.fixture
    def recorded(self, parity, jev_server):
        parity.add_model("jev", stand_in="open", usd_per_million_input=0.042)
        parity.add_model("open", kind="jev", url=jev_server.url, model="some/open-model")
        parity.run("--model=open", THREE)
        assert not any("authorization" in headers for headers in jev_server.headers)  # a custom url gets no other key
        parity.go_offline()
        jev_server.requests.clear()
        return parity

    def test_it_is_labelled_unpriced_and_never_called(self, recorded, jev_server):
        run = recorded.run("--model=jev", THREE)
        row = run.row("jev")
        assert (row["source"], row["answered_by"], row["cost_usd"]) == ("stand-in", "loopback-decider", None)
        assert "stand-in" in run.text and "loopback-decider" in run.text
        beyond = recorded.run("--model=jev", "--s1a-episodes=50")
        assert beyond.outcomes == {"passed": 3, "errors": 1} and "has no key and no cassette" in beyond.text
        assert jev_server.requests == []

    def test_a_key_rules_it_out(self, recorded, jev_server):
        recorded.use_jev(jev_server)
        assert recorded.run("--model=jev", THREE).row("jev")["source"] == "live"

    def test_a_row_never_mixes_it_with_real_recordings(self, recorded):
        (recorded.path / "cassettes/parity/jev").mkdir()
        shutil.copy(recorded.path / "cassettes/parity/open/seed-0.json", recorded.path / "cassettes/parity/jev")
        run = recorded.run("--model=jev", THREE)
        assert run.outcomes == {"passed": 1, "failed": 2} and run.row("jev")["source"] == "replay"

    def test_it_does_not_stand_in_for_another_version(self, recorded):
        assert recorded.run("--model=jev:1.14.0", THREE).outcomes == {"errors": 1}


def test_a_cassette_that_exhausts_the_memory_stops_the_run(parity, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    parity.run("--model=jev", THREE)
    monkeypatch.setattr("pytest_s1a.recording.cassettes.traffic.Cassette.parse", exhausted)
    run = parity.run("--model=jev", THREE)
    assert run.outcomes == {"errors": 1} and "isn't enough memory to read cassettes/parity/jev/seed-0.json" in run.text
