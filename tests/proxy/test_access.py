"""Who gets in, where requests go, and where keys don't."""

import asyncio
import http.client
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.browser.chromium import Launch, find_program
from pytest_s1a.core.errors import NotApplicable
from pytest_s1a.http.masking import KeyMask
from tests.proxy.running import CHAT, CHAT_KEY, CLIENT_KEY, JEV_KEY, PLAIN, in_chunks, ticket, until
from tests.servers import Raw, Server


def send(proxy, target, headers=None, method="POST"):
    """The target goes out as it is written, which httpx wouldn't allow."""
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=10)
    try:
        connection.request(method, target, json.dumps(PLAIN), {"content-type": "application/json", **(headers or {})})
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.fixture
def elsewhere():
    server = Server(lambda request: {}, "/v1")
    yield server
    server.close()


@pytest.fixture
def any_route(chat_server):
    """The provider takes any method and body, and notes them."""
    seen = []

    def note(handler):
        body = handler.rfile.read(int(handler.headers.get("content-length", 0)))
        seen.append((handler.command, handler.path, handler.headers.get("content-type"), body))
        handler.send(Raw(200, bytes(range(256)) * 1000, {"content-type": "audio/mpeg"}))

    handler = chat_server._httpd.RequestHandlerClass
    handler.do_GET = handler.do_POST = handler.do_DELETE = note
    return seen


def test_other_routes_pass_through(start, any_route):
    proxy, upload = start(), bytes(range(256)) * 2000
    form = {"content-type": "multipart/form-data; boundary=b", "authorization": "Bearer any"}
    replies = [
        proxy.http.get("/v1/models/org%2Fname?after=a%20b&limit=2"),
        proxy.http.post("/v1/audio/transcriptions", content=upload, headers=form),
        proxy.http.delete("/v1/files/file-1"),
    ]
    assert {(reply.content, reply.headers["content-type"]) for reply in replies} == {
        (bytes(range(256)) * 1000, "audio/mpeg")
    }
    assert any_route == [
        ("GET", "/v1/models/org%2Fname?after=a%20b&limit=2", None, b""),
        ("POST", "/v1/audio/transcriptions", form["content-type"], upload),
        ("DELETE", "/v1/files/file-1", None, b""),
    ]


def test_with_a_key_only_its_holders_get_in(start, chat_server):
    proxy = start(key=CLIENT_KEY)
    for headers in ({}, {"authorization": f"Bearer {CHAT_KEY}"}, {"authorization": "Bearer é"}, {"api-key": ""}):
        assert send(proxy, CHAT, headers) == send(proxy, "/v1/models", headers, "GET") == 401
    assert proxy.health() == {"status": "ok"} and not chat_server.requests
    assert send(proxy, CHAT, {"authorization": f"Bearer {CLIENT_KEY}", "host": "proxy.test"}) == 200
    assert send(proxy, CHAT, {"api-key": CLIENT_KEY}) == 200
    assert send(proxy, CHAT, {"api-key": CLIENT_KEY, "origin": "http://page.test"}) == 403


def test_each_sign_of_a_web_page_is_enough_to_be_refused(start, chat_server):
    proxy = start()
    signs = [
        *({"origin": origin} for origin in ("http://page.test", "null", proxy.origin)),
        {"sec-fetch-site": "same-origin"},
        *({"host": host} for host in ("page.test", "localhost.page.test", "127.0.0.1.page.test", "0.0.0.0")),
        *({"content-type": kind} for kind in ("text/plain", "text/plain; application/json", "multipart/form-data", "")),
    ]
    for path in (CHAT, "/v1/embeddings"):
        assert [send(proxy, path, headers) for headers in signs] == [403] * 8 + [415] * 4
    assert not chat_server.requests
    assert send(proxy, CHAT, {"sec-fetch-mode": "cors", "host": "localhost:1"}) == 200  # as Node's fetch


PAGE_SCRIPT = """async ([proxy, body]) => {
    const url = proxy + "/v1/chat/completions", json = {"content-type": "application/json", authorization: "Bearer x"};
    const form = Object.assign(document.createElement("form"), {action: url, method: "POST", enctype: "text/plain"});
    const frame = Object.assign(document.createElement("iframe"), {name: form.target = "frame"});
    document.body.append(frame, form);
    await Promise.allSettled([
        fetch(url, {method: "POST", body, mode: "no-cors"}),
        fetch(url, {method: "POST", body: new Blob([body]), mode: "no-cors"}),
        fetch(url, {method: "POST", body, headers: json}),
        new Promise(done => Object.assign(new Image(), {onload: done, onerror: done, src: proxy + "/v1/models"})),
        new Promise(done => { frame.onload = done; form.submit(); }),
    ]);
}"""


def test_a_page_in_chromium_cannot_spend(start, any_route, elsewhere, monkeypatch):
    playwright = pytest.importorskip("playwright.async_api")

    elsewhere._httpd.RequestHandlerClass.do_GET = lambda h: h.send(Raw(200, "<body>", {"content-type": "text/html"}))
    proxy = start()
    rebound = f"http://page.test:{proxy.port}"

    async def visit():
        async with playwright.async_playwright() as driver:
            # The name of the page leads to this machine, as after a rebinding, and no other name leads anywhere.
            rules = "--host-resolver-rules=MAP page.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            try:
                program = find_program(Launch(), driver.chromium.executable_path)
            except NotApplicable as missing:
                pytest.skip(str(missing))
            browser = await driver.chromium.launch(executable_path=program, args=[rules, "--no-proxy-server"])
            page = await browser.new_page()
            for address, target in ((elsewhere.origin, proxy.origin), (f"{rebound}/health", rebound)):
                await page.goto(address)
                await page.evaluate(PAGE_SCRIPT, [target, json.dumps(PLAIN)])
            await browser.close()

    asyncio.run(visit())
    assert not any_route
    # The same page does get through once the guard is gone.
    monkeypatch.setattr("pytest_s1a.serve.proxy.server.check_access", lambda *given: None)
    asyncio.run(visit())
    assert len([one for one in any_route if one[:2] == ("POST", CHAT)]) >= 4


def test_no_target_leaves_the_providers_base_url(start, chat_server, elsewhere):
    proxy, other = start(), elsewhere.origin.removeprefix("http://")
    targets = [
        *("/openai/deployments/../admin", "/openai/deployments/%2e%2e/chat/completions", "/messages/../admin"),
        *(f"{elsewhere.url}/embeddings", f"//{other}/v1/embeddings", f"/v1//{other}", f"/v1@{other}/", "/admin", "/v1"),
        *(
            f"/v1/{up}/admin"
            for up in ("..", "%2e%2e", ".%2E", "%252e%252e", "a/..%2f..", "..;", "a\\..\\..", "a%0d%0a")
        ),
    ]
    assert {send(proxy, target, {"host": "localhost"}) for target in targets} == {404}
    assert send(proxy, "/v1/realtime", {"upgrade": "websocket"}, "GET") == 426
    assert send(proxy, CHAT, method="TRACE") == 501
    assert not chat_server.requests and not elsewhere.requests


def test_a_client_sets_neither_the_key_nor_the_account_nor_the_route(project, start, chat_server, jev_server):
    project.add_model("llm", url=f"{chat_server.url}?api-version=1", key_env="OPENAI_API_KEY")
    names = ("authorization", "api-key", "cookie", "openai-project", "x-forwarded-host", "x-portkey-custom-host")
    proxy, headers = start(), {**dict.fromkeys(names, "from-the-client"), "openai-beta": "b"}
    assert send(proxy, f"{CHAT}?API%2Dversion=2&a=1", headers) == 200
    assert proxy.post(ticket(), headers=headers).status_code == 200
    assert chat_server.paths == [f"{CHAT}?api-version=1&a=1"] and chat_server.headers[0]["openai-beta"] == "b"
    for server, own, other in ((chat_server, CHAT_KEY, JEV_KEY), (jev_server, JEV_KEY, CHAT_KEY)):
        assert server.headers[0]["authorization"] == f"Bearer {own}"
        assert other not in str(server.headers) and "from-the-client" not in str(server.headers)


def test_a_redirect_is_neither_followed_nor_passed_on(start, chat_server, elsewhere):
    chat_server.respond, proxy = lambda request: Raw(307, "", {"location": elsewhere.url}), start()
    for path in (CHAT, "/v1/embeddings"):
        reply = proxy.post(PLAIN, path, follow_redirects=True)
        assert reply.status_code == 502 and "redirect" in reply.text
    assert not elsewhere.requests


def test_the_provider_cannot_open_the_proxy_to_pages_or_tie_clients_together(start, chat_server):
    headers = {"access-control-allow-origin": "*", "set-cookie": "a=b", "x-s1a-probability": "1"}
    chat_server.respond, proxy = lambda request: Raw(200, "{}", headers), start()
    assert not any(headers.keys() & proxy.post(PLAIN).headers.keys() for _ in range(2))
    assert "cookie" not in chat_server.headers[1]


def test_no_key_reaches_a_client_or_a_log(project, start, chat_server, jev_server, caplog):
    caplog.set_level(logging.DEBUG)
    project.add_model("llm", url=f"{chat_server.url}?key=key-in-the-query-1", key_env="OPENAI_API_KEY")
    keys, log = [CHAT_KEY, JEV_KEY, "key-in-the-query-1"], project.path / "log.jsonl"
    quoted, proxy = " ".join(keys), start(log=log, key=CLIENT_KEY)
    proxy.http.headers["api-key"] = CLIENT_KEY
    jev_server.respond = lambda request: Raw(401, JEV_KEY)
    chat_server.respond = lambda request: Raw(401, quoted, {"x-debug": quoted})
    replies = [proxy.post(ticket(f"{quoted} {CLIENT_KEY}")), proxy.post(PLAIN, "/v1/embeddings")]
    chat_server.respond = lambda request: in_chunks(lambda send, _: [send(bytes([one])) for one in quoted.encode()])
    replies += [proxy.post(PLAIN)]
    assert [reply.text for reply in replies] == ["[key] [key] [key]"] * 3
    assert send(proxy, CHAT, {"authorization": f"Bearer {CLIENT_KEY}\x01"}) == 400
    until(lambda: log.read_text().count("\n") == 2)
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("httpcore")]
    seen = "".join([log.read_text(), *ours, *(str(reply.headers.raw) for reply in replies)])
    assert [key for key in (*keys, CLIENT_KEY) if key in seen] == []


@given(st.lists(st.sampled_from([b"key-key-1", b"key-", b"k", b"-1", b"\n\n"])), st.integers(1, 12))
def test_a_key_is_masked_wherever_a_stream_is_cut(parts, size):
    mask, data, sent, held = KeyMask(["key-key-1"]), b"".join(parts), b"", b""
    for start in range(0, len(data), size):
        ready, held = mask.split(held + data[start : start + size])
        sent += ready
    assert sent + held == data.replace(b"key-key-1", b"[key]")
    assert not (held and data.endswith(b"\n"))
