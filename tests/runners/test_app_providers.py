"""Which provider gets an app's requests, and which model."""

import pytest

from tests.runners.test_app import APP, play  # noqa: F401

CLAUDE = """
import anthropic

def app(endpoint):
    messages = [{"role": "user", "content": "Hello"}]
    return anthropic.Anthropic().beta.messages.create(model="claude-own", max_tokens=9, messages=messages, betas=["b"])
"""


@pytest.fixture
def on_claude(play, project, claude_server):  # noqa: F811
    project.go_offline(), project.use_claude(claude_server)
    project.write("test_app.py", APP.format(app=CLAUDE))
    return project


def test_llm_is_the_apps_own_model_and_no_openai_id_reaches_anthropic(on_claude, claude_server):
    on_claude.setenv("S1A_CHAT_MODEL", "gpt-4o-mini")
    on_claude.add_model("llm", model="gpt-4o", temperature=0, usd_per_million_input=1, usd_per_million_output=1)
    row = on_claude.run("--model=llm").row("llm")
    assert (row["score"], row["answered_by"], row["cost_usd"]) == (1, "claude-own", None)
    assert row["answers"].startswith("live, custom endpoint")
    assert claude_server.requests[0].keys() == {"model", "max_tokens", "messages"}
    assert claude_server.headers[0]["anthropic-beta"] == "b" and claude_server.headers[0]["anthropic-version"]
    assert "loopback-claude-key" not in "".join(path.read_text() for path in on_claude.path.rglob("*.json"))


def test_another_claude_is_tested_by_its_id_and_another_providers_model_fails(on_claude, claude_server):
    on_claude.add_model("cheap", kind="llm", api="anthropic", model="claude-b")
    run = on_claude.run("--model=llm:claude-a,cheap,llm:gpt-4o-mini")
    assert {row["model"]: row["answered_by"] for row in run.rows[:2]} == {
        "llm:claude-a": "claude-a",
        "cheap": "claude-b",
    }
    assert run.outcomes == {"passed": 2, "failed": 1} and '"llm:gpt-4o-mini" took none of the' in run.text


def test_a_missing_key_is_named_and_is_no_skip(on_claude, chat_server):
    on_claude.go_offline()
    assert "or for Claude ANTHROPIC_API_KEY" in on_claude.run("--model=llm").text
    on_claude.use_chat(chat_server)
    run = on_claude.run("--model=llm")
    assert run.ret != 0 and "Set ANTHROPIC_API_KEY" in run.text and not chat_server.requests


def test_a_table_for_anthropic_answers_our_own_questions_there_and_not_at_openai(on_claude, chat_server, claude_server):
    from tests.project import PARITY
    from tests.servers import acting

    on_claude.use_chat(chat_server), on_claude.write("test_app.py", PARITY)
    on_claude.add_model("cheap", kind="llm", api="anthropic", model="claude-b")
    claude_server.respond = acting(lambda view: "odd")
    assert on_claude.run("--model=cheap", "--s1a-episodes=1").ret == 0 and not chat_server.requests
    assert (claude_server.paths[0], claude_server.requests[0]["model"]) == ("/v1/chat/completions", "claude-b")


def test_a_late_model_in_the_process_falls_back_to_claude_and_replays(on_claude, claude_server):
    on_claude.write("conftest.py", LATE)
    on_claude.add_model("late", on_error="chat", fallback_after=0.01)
    tool = "{'name': 'switch', 'input_schema': SCHEMA}"
    on_claude.write("test_app.py", APP.format(app=CLAUDE.replace("betas=", f"tools=[{tool}], betas=")))
    for _ in ("live", "replay"):
        assert on_claude.run("--model=late").row("late")["fallback_causes"] == {"late": 1}
        on_claude.go_offline()


LATE = """
import time
from pytest_s1a.models.local.baselines import First

class Late(First):
    def decide(self, state, questions):
        return time.sleep(0.1) or super().decide(state, questions)

def pytest_s1a_models():
    return {"late": lambda settings: Late()}
"""
AZURE = """
from langchain_openai import AzureChatOpenAI

def app(endpoint):
    del os.environ["OPENAI_API_BASE"]
    chat = AzureChatOpenAI(azure_deployment="apps-own", api_version="1")
    return say(client=openai.AzureOpenAI(api_version="1"), tools=TOOLS) and chat.invoke("Light the hall")
"""


def test_azures_client_is_decided_recorded_and_replayed(play, project, chat_server):  # noqa: F811
    project.delenv("OPENAI_API_KEY"), project.delenv("OPENAI_BASE_URL")
    project.setenv("AZURE_OPENAI_ENDPOINT", chat_server.origin), project.setenv("AZURE_OPENAI_API_KEY", "azure-key-1")
    live = play(AZURE, model="jev")
    project.go_offline()
    for episode in (live, play(AZURE, "--s1a-http=replay", model="jev")):
        assert (episode.score, episode.metrics["decided_share"]) == (1, 0.5)
    assert chat_server.paths == ["/openai/deployments/apps-own/chat/completions?api-version=1"]
    assert chat_server.headers[0]["api-key"] == "azure-key-1"


def test_a_websocket_is_sent_to_http_without_a_note(play):  # noqa: F811
    app = """
def app(endpoint):
    headers = {"authorization": f"Bearer {endpoint.api_key}", "upgrade": "websocket", "connection": "upgrade"}
    return say() and httpx.get(f"{endpoint.base_url}/responses", headers=headers).status_code == 426
"""
    episode = play(app)
    assert episode.score == 1 and not any("refused" in note for note in episode.notes)
