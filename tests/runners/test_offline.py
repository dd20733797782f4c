"""A replay is offline: calls that go round the endpoint, and the tools' own HTTP."""

import gzip
import json

import pytest

from tests.runners.test_roles import run  # noqa: F401
from tests.servers import Raw, Server, chat_reply

ROUND_THE_ENDPOINT = {
    "a judge built at import": "early = openai.OpenAI(max_retries=0)\nscore = lambda _: bool(say('j', client=early))",
    "an error that is caught": """
early, talk = openai.OpenAI(max_retries=0), app
def app(endpoint):
    try:
        say("a", client=early)
    except Exception:
        return talk(endpoint)
""",
    "an async client": """
early = openai.AsyncOpenAI(max_retries=0)
async def app(endpoint):
    say("own")
    await early.embeddings.create(model="a", input="a")
""",
    "requests, by another name": """
import requests
URL = os.environ["OPENAI_BASE_URL"].replace("127.0.0.1", "localhost")
score = lambda output: requests.post(f"{URL}/chat/completions", json={"model": "a"}).ok
""",
    "aiohttp": """
import aiohttp
URL = os.environ["OPENAI_BASE_URL"]
async def score(output):
    async with aiohttp.ClientSession() as session:
        return (await session.post(f"{URL}/responses", json={"model": "a"})).ok
""",
}


@pytest.mark.parametrize("record_http", [False, True])
@pytest.mark.parametrize("how", ROUND_THE_ENDPOINT)
def test_a_call_that_goes_round_the_endpoint_is_stopped_and_fails_its_test(run, chat_server, how, record_http):  # noqa: F811
    failed = run(f"{ROUND_THE_ENDPOINT[how]}\nMORE['record_http'] = {record_http}", "--model=llm", "--s1a-episodes=1")
    assert failed.outcomes == {"failed": 1} and "went round the endpoint" in failed.episodes[0].error
    assert not {request["model"] for request in chat_server.requests} & {"a", "j"}


def test_it_is_stopped_in_a_replay_too_and_over_a_connection_that_is_open(run, project, chat_server):  # noqa: F811
    run("", "--model=llm")
    changes = "early = openai.OpenAI(max_retries=0)\nsay('warm', client=early)\njudge = score\n"
    changes += "score = lambda output: judge(output) and bool(say('late', client=early))"
    assert run(changes, "--model=llm", "--s1a-http=replay").outcomes == {"failed": 2}
    assert chat_server.requests[-1]["model"] == "warm"


def test_a_tools_api_at_a_models_host_is_left_alone(run, chat_server):  # noqa: F811
    changes = f"score = lambda output: httpx.post('{chat_server.origin}/orders', json={{'model': 'a'}}).is_success"
    assert run(changes, "--model=llm").row("llm")["score"] == 1


@pytest.fixture
def api():
    server = Server(lambda request: {"echo": request}, "")
    handler = server._httpd.RequestHandlerClass
    moved = Raw(302, "", {"location": "/picture"})
    picture = Raw(200, gzip.compress(bytes(range(256))), {"content-encoding": "gzip", "x-total-count": "7"})
    handler.do_GET = lambda own: server.paths.append(own.path) or own.send(moved if own.path == "/old" else picture)
    yield server
    server.close()


LIBRARIES = """
import aiohttp, httpx2, requests, urllib.request
MORE["record_http"] = True

async def fetch():
    async with aiohttp.ClientSession() as session, session.get(f"{API}/old") as one, httpx.AsyncClient() as client:
        return [await one.read(), (await client.get(f"{API}/picture")).content]

def app(endpoint):
    counts = []
    inside = httpx.Client(transport=httpx.MockTransport(lambda request: counts.append(1) or httpx.Response(200)))
    inside.get(f"{API}/inside")
    found = [requests.get(f"{API}/old").content, httpx2.get(f"{API}/picture").content, *asyncio.run(fetch())]
    with urllib.request.urlopen(API, json.dumps({"n": 1}).encode()) as reply:
        is_echoed = json.load(reply) == {"echo": {"n": 1}}
    is_counted = requests.get(f"{API}/picture").headers["x-total-count"] == "7"
    return say("own") and found == [bytes(range(256))] * 4 and is_echoed and is_counted and counts == [1]
score = bool
"""


def test_each_librarys_traffic_is_replayed_and_a_changed_request_is_shown(run, project, api):  # noqa: F811
    changes = f"import json\nAPI = '{api.origin}'\n{LIBRARIES}"
    assert run(changes, "--model=llm").row("llm")["score"] == 1
    api.close()
    assert run(changes, "--model=llm", "--s1a-http=replay").row("llm")["score"] == 1
    changed = run(changes.replace('dumps({"n": 1})', 'dumps({"n": 2})'), "--model=llm")
    assert changed.outcomes == {"failed": 2} and "has no such request" in changed.episodes[0].error


def test_a_tools_time_counts_in_a_replay_and_a_model_in_the_process_gets_a_cassette_too(run, project, api):  # noqa: F811
    project.go_offline()
    api.delay = 0.5
    changes = f"""
MORE = {{"record_http": True}}
app = lambda endpoint: httpx.post("{api.origin}", json=1).text and say("own", tools=TOOLS, tool_choice="required")
score = bool
"""
    assert "no cassette" in run(changes, "--model=first", "--s1a-http=replay").text and not api.requests
    episodes = [run(changes, "--model=first", "--s1a-episodes=1").episodes[0] for _ in ("live", "replay")]
    assert [(one.score, one.seconds > 0.5) for one in episodes] == [(1, True)] * 2 and len(api.requests) == 1


SECRETS = {
    "header": "header-secret-1",
    "custom": "custom-secret-2",
    "query": "query-secret-3",
    "form": "form/secret+4",
    "field": "field-secret-5",
    "path": "path-secret-6",
    "issued": "issued-secret-7",
    "cookie": "cookie-secret-of-a-session-8",
    "user": "user-secret-9",
}
WITH_CREDENTIALS = """
import json
MORE["record_http"] = True
def app(endpoint):
    s = json.loads(os.environ["ALL_OF_THEM"])
    headers = {"authorization": f"Bearer {s['header']}", "x-api-key": s["custom"]}
    httpx.get(API.replace("://", f"://me:{s['user']}@"))
    url = API + f"/bot{os.environ['CHAT_BOT_TOKEN']}/send"
    body = {"auth": {"client_secret": s["field"]}, "key": "PROJ-12345", "next_page_token": "page-2-of-3"}
    said = httpx.post(url, params={"key": s["query"], "password": s["form"]}, headers=headers, json=body).text
    return say("own", said) and "PROJ-12345" in said and "page-2-of-3" in said and "EUR" in said
score = bool
"""


def test_no_credential_is_stored_and_the_replay_needs_none_of_them(run, project, api):  # noqa: F811
    def answer(request):
        quoted = " ".join(SECRETS[name] for name in ("header", "custom", "form", "path", "cookie"))
        body = {"access_token": SECRETS["issued"], "echo": request, "debug": quoted, "token": "EUR"}
        return Raw(200, body, {"set-cookie": f"session={SECRETS['cookie']}; Path=/"})

    api.respond, changes = answer, f"API = '{api.origin}'\n{WITH_CREDENTIALS}"
    project.setenv("ALL_OF_THEM", json.dumps(SECRETS)), project.setenv("CHAT_BOT_TOKEN", SECRETS["path"])
    live = run(changes, "--model=llm")
    stored = live.text + "".join(path.read_text() for path in project.path.rglob("*.json"))
    assert live.row("llm")["score"] == 1 and [name for name, value in SECRETS.items() if value in stored] == []
    project.setenv("ALL_OF_THEM", json.dumps(dict.fromkeys(SECRETS, "unused")))
    project.setenv("CHAT_BOT_TOKEN", "a-dummy-for-ci")
    assert run(changes, "--model=llm", "--s1a-http=replay").row("llm")["score"] == 1


def test_a_tools_key_that_reaches_a_model_is_stored_nowhere_without_record_http(run, project, chat_server):  # noqa: F811
    changes = "app = lambda endpoint: say('own', f\"503 for /orders?k={os.environ.get('SHOP_API_KEY')} by created_at\")"
    changes += "\nscore = lambda output: 'by created_at' in output.content"
    chat_server.respond = lambda request: chat_reply(text=request["messages"][-1]["content"])
    project.setenv("SHOP_API_KEY", "shop-secret-12345"), project.setenv("SORT_KEY", "created_at")
    live = run(changes, "--model=llm", "--s1a-html=report.html")
    stored = "".join(path.read_text() for kind in ("json", "html") for path in project.path.rglob(f"*.{kind}"))
    assert "shop-secret-12345" in json.dumps(chat_server.requests) and "shop-secret-12345" not in live.text + stored
    project.delenv("SHOP_API_KEY")
    assert "Set its variable" in run(changes, "--model=llm", "--s1a-http=replay").episodes[0].error
    project.setenv("SHOP_API_KEY", "placeholder-1")
    assert run(changes, "--model=llm", "--s1a-http=replay").row("llm")["score"] == 1
