"""What makes real pages hard, with batch on and off."""

import pytest

from pytest_s1a.browser.driver import ActionFailed
from tests.browser.browsing import names

both_ways = pytest.mark.parametrize("batch", [True, False], ids=["batch", "unbatched"])


@both_ways
def test_a_control_that_was_drawn_anew_is_found_again(open_tab, batch):
    tab = open_tab("<p id=out></p><div id=box><button onclick='out.append(1)'>Go</button></div>", batch)
    tab.evaluate("box.innerHTML = '<button onclick=\"out.append(0)\">Stop</button>' + box.innerHTML")
    assert tab.act("click", "Go")["text"].startswith("1\n")


def test_a_recycled_row_is_not_mistaken_for_the_one_that_was_chosen(open_tab):
    row = "<p><span>{}</span> <button onclick='out.append(this.previousElementSibling.textContent)'>Delete</button></p>"
    tab = open_tab("<p id=out></p>" + row.format("Ann") + row.format("Bob"))
    tab.evaluate("document.querySelectorAll('span').forEach((span, n) => (span.textContent = ['Bob', 'Ann'][n]))")
    assert tab.act("click", "Delete", place=0)["text"].startswith("Ann\n")


@both_ways
def test_an_overlay_hides_controls_and_takes_no_click_meant_for_them(open_tab, batch):
    tab = open_tab(
        """<button onclick="document.title = 'bought'">Buy</button>
        <div id=veil style="position:fixed;inset:0" onmousedown="document.title = 'veil'">
          <button style="margin:200px" onclick="veil.hidden = true">Close</button></div>""",
        batch,
    )
    assert names(tab.first) == ["Close"]
    assert names(tab.act("click", "Close")) == ["Buy"]
    tab.evaluate("veil.hidden = false; document.title = 'untouched'")
    with pytest.raises(ActionFailed, match="gone or covered"):
        tab.act("click", "Buy")
    assert tab.look()["title"] == "untouched"


@both_ways
def test_late_suggestions_are_waited_for(open_tab, batch):
    tab = open_tab(
        """<ul id=list></ul><script>const show = (text) => (list.innerHTML = `<li role=option>${text}`)</script>
        <input role=combobox aria-label=Timer oninput="setTimeout(show, 600, 'Zug')">
        <input aria-label=Fetch oninput="setTimeout(() => fetch('/data?slow=1').then(() => show('Bern')), 200)">
        <input aria-label=XHR oninput="x = new XMLHttpRequest; x.open('GET', '/data?slow=1');
                                       x.onload = () => show('Chur'); x.send()">
        """,
        batch,
        data="",
    )
    assert [names(tab.act("type", field, "a"))[0] for field in ("Timer", "Fetch", "XHR")] == ["Zug", "Bern", "Chur"]


@both_ways
def test_native_fields_and_a_slow_form(open_tab, batch):
    tab = open_tab(
        """<form action=/sent><input type=hidden name=slow value=1><input name=q aria-label=Query value=old>
        <input name=gone aria-label=Gone value=old><input type=date name=day aria-label=Day>
        <select name=size aria-label=Size onchange="document.title = this.value"><option>S<option>L</select>
        <button>Send</button></form>""",
        batch,
        sent="Thanks",
    )
    assert tab.act("select", "Size", 1)["title"] == "L"
    tab.act("type", "Query", "Zürich 東京")
    tab.act("type", "Gone", "")
    tab.act("type", "Day", "2031-04-06")
    state = tab.act("enter", "Query")
    assert state["url"] == "/sent?slow=1&q=Z%C3%BCrich+%E6%9D%B1%E4%BA%AC&gone=&day=2031-04-06&size=L"
    assert state["text"] == "Thanks"


@both_ways
def test_a_frame(open_tab, batch):
    tab = open_tab(
        "<iframe src=/inner style='margin:150px;border:20px solid;padding:30px'></iframe>",
        batch,
        inner="<form action=/sent><input type=hidden name=slow value=1><input aria-label=Name><button>Send</button>",
        sent="Thanks",
    )
    assert tab.act("type", "Name", "Ann")["controls"][0]["value"] == "Ann"
    assert tab.act("click", "Send")["text"] == "Thanks"


@both_ways
def test_a_shadow_root(open_tab, batch):
    tab = open_tab(
        """<div id=host>Slotted</div><script>
        host.attachShadow({mode: "open"}).innerHTML = `<input aria-label=Name><button><slot></slot></button><p></p>`;
        const [field, button, out] = host.shadowRoot.children;
        button.onclick = () => out.append("Hello " + field.value);
        </script>""",
        batch,
    )
    tab.act("type", "Name", "Ann")
    assert tab.act("click", "Slotted")["text"] == "Slotted\nHello Ann"


@both_ways
def test_a_new_tab_is_followed_and_left_when_it_closes(open_tab, batch):
    tab = open_tab(
        "<a href='/help?slow=1' target=_blank>Help</a>", batch, help="<button onclick='window.close()'>Close</button>"
    )
    assert tab.act("click", "Help")["url"] == "/help?slow=1"
    assert names(tab.act("click", "Close")) == ["Help"]


@both_ways
def test_alerts_are_accepted_and_reported(open_tab, batch):
    tab = open_tab("<button onclick=\"alert('Mind'); this.append(confirm('Sure?'))\">Go </button>", batch)
    assert names(tab.act("click", "Go")) == ["Go true"]
    assert tab.driver.take_alerts() == ["Mind", "Sure?"]


def test_a_page_that_never_goes_quiet_is_probed_all_the_same(open_tab):
    tab = open_tab("""<button onclick="this.append('ne')">Go</button><p id=clock></p>
        <script>(function tick() { clock.textContent = performance.now(); setTimeout(tick, 5) })()</script>""")
    assert names(tab.act("click", "Go")) == ["Gone"]


def test_scrolling_moves_a_popup_before_the_page(open_tab):
    tab = open_tab("""<div style="position:absolute;height:100px;width:200px;overflow:auto">
        <p style="margin:0;height:140px">Top</p><button style="height:40px">Last</button></div>
        <button style="margin:900px 0 0">End</button>""")
    assert names(tab.first) == []
    assert names(tab.scroll(1)) == ["Last"]
    state = tab.scroll(1)
    assert (names(state), state["can_scroll"]) == (["End"], ["up"])


@pytest.mark.parametrize("root", ["visible", "hidden"])
def test_a_page_scrolls_whether_its_body_or_its_window_does(open_tab, root):
    tab = open_tab(f"""<style>html {{ height: 100%; overflow: {root} }} body {{ height: 100%; overflow: auto }}</style>
        <button style="margin-top:1000px">End</button>""")
    assert (names(tab.first), names(tab.scroll(1))) == ([], ["End"])


def test_a_local_page_reaches_no_name_but_loopback(open_tab):
    # Chromium resolves *.localhost by itself, so without the flags this request would reach the test's own server.
    tab = open_tab("")
    reach = "fetch(`http://{}:${{location.port}}/`, {{mode: 'no-cors'}}).then(() => true, () => false)"
    assert [tab.evaluate(reach.format(host)) for host in ("localhost", "other.localhost")] == [True, False]
