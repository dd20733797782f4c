"""The window of quiet is cut short only after an action that has left the page nothing to do."""

import pytest

# Each click changes the page at once, so that no patience with an unchanged page can stand in for the window.
BUTTON = """<button onclick="out.append('now'); go()">Go</button><p id=out></p>
    <script>const late = () => out.append(' late'); {setup}; function go() {{ {action} }}</script>"""
WORKER = "new Worker(URL.createObjectURL(new Blob(['onmessage = () => postMessage(0)'])))"

DEFERRING = {
    "a timer": ("", "setTimeout(late, 30)"),
    "a timer given as text": ("", "setTimeout('late()', 30)"),
    "a new interval": ("", "setInterval(() => {}, 30)"),
    "an old interval": ("setInterval(() => {}, 5000)", ""),
    "an old chain of timers": ("(function poll() { setTimeout(poll, 40) })()", ""),
    "an old loop of frames": ("(function draw() { requestAnimationFrame(draw) })()", ""),
    "a frame": ("", "requestAnimationFrame(() => {})"),
    "idle time": ("", "requestIdleCallback(() => {})"),
    "a task": ("", "scheduler.postTask(() => {}, {delay: 30})"),
    "a channel": ("const channel = new MessageChannel()", "channel.port1.postMessage(0)"),
    "a message": ("", "postMessage(0)"),
    "a chain of messages": ("onmessage = ({data}) => data < 1e5 && postMessage(data + 1)", "postMessage(0)"),
    "an old worker": (f"const worker = {WORKER}", "worker.postMessage(0)"),
    "a new worker": ("const code = URL.createObjectURL(new Blob(['']))", "new Worker(code)"),
    "a database": ("", "indexedDB.open('shop')"),
    "a digest": ("", "crypto.subtle.digest('SHA-256', new Uint8Array(1))"),
    "a blob": ("", "new Blob(['a']).text()"),
    "a module": ("", "import('/module?slow=1').catch(() => {})"),
    "an image": ("", "new Image().src = '/image?slow=1'"),
    "a script": ("", "document.head.append(Object.assign(document.createElement('script'), {src: '/code?slow=1'}))"),
    "another origin": ("", "fetch(`http://localhost:${location.port}/data?slow=1`, {mode: 'no-cors'})"),
    "a socket": ("", "new WebSocket(`ws://${location.host}/socket?slow=1`)"),
    "history": ("history.pushState(0, '')", "history.back()"),
    "scrolling": ("", "out.scrollIntoView({behavior: 'smooth'})"),
    "a change of colour": ("", "out.animate({color: ['red', 'blue']}, 300)"),
    "a frame in a shadow root": (
        "document.body.appendChild(document.createElement('div')).attachShadow({mode: 'closed'}).innerHTML = "
        "'<iframe src=/inner></iframe>'",
        "",
    ),
}
IMMEDIATE = {
    "nothing": ("", ""),
    "a promise": ("", "Promise.resolve().then(late)"),
    "a cancelled timer": ("", "clearTimeout(setTimeout(late, 30))"),
    "a cancelled interval": ("clearInterval(setInterval(late, 30))", ""),
    "a distant timer": ("", "setTimeout(late, 60000)"),
}
TRIES = 10  # on a starved machine no frame may come in time, and then the driver rightly waits


def click_ends_early(open_tab, setup, action, batch=True):
    """Whether the report that the driver returns is one that came early. No clock is read."""
    tab, answers = open_tab(BUTTON.format(setup=setup, action=action), batch, inner=""), []
    command = tab.driver._command

    async def recording(name, argument=None):
        answers.append(await command(name, argument))
        return answers[-1]

    tab.driver._command = recording
    assert "now" in tab.act("click", "Go")["text"]
    return answers[-1][1] is True


@pytest.mark.parametrize("source", DEFERRING)
def test_whatever_may_call_back_gets_the_whole_window(open_tab, source):
    assert not click_ends_early(open_tab, *DEFERRING[source])


@pytest.mark.parametrize("source", IMMEDIATE)
def test_an_action_that_defers_nothing_ends_early(open_tab, source):
    assert any(click_ends_early(open_tab, *IMMEDIATE[source]) for _ in range(TRIES))


def test_without_batch_no_action_ends_early(open_tab):
    assert not click_ends_early(open_tab, "", "", batch=False)


@pytest.mark.parametrize("observer", ["ResizeObserver", "IntersectionObserver"])
def test_what_an_observer_draws_in_the_next_frame_is_seen(open_tab, observer):
    setup = f"out.hidden = true; new {observer}(() => out.hidden || setTimeout(late, 100)).observe(out)"
    tab = open_tab(BUTTON.format(setup=setup, action="out.hidden = false"))
    assert "now late" in tab.act("click", "Go")["text"]


def test_what_is_wrapped_behaves_as_it_did(open_tab):
    assert open_tab("").evaluate(f"""async () => {{
        const worker = {WORKER}, timer = (...given) => new Promise((done) => setTimeout(done, 0, ...given));
        class Own extends Worker {{}}
        return [worker.constructor === Worker, new Own("data:,") instanceof Own, Worker.name, await timer(7),
                typeof (await new Promise(requestAnimationFrame)), await new Blob(["a"]).text()];
    }}""") == [True, True, "Worker", 7, "number", "a"]


def test_a_message_from_a_frame_still_has_that_frame_as_its_source(open_tab):
    """Embedded forms and editors are told apart, and answered, by `event.source`."""
    start = """<script>const fromFrame = new Promise((done) => onmessage = (event) => done(event.source === frames[0]))
        </script><iframe src=/inner></iframe>"""
    assert open_tab(start, inner="<script>parent.postMessage(0, '*')</script>").evaluate("fromFrame") is True
