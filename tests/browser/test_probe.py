import json

from pytest_s1a.browser.heads import Heads
from tests.browser.browsing import names


def without_ids(state):
    return [{key: value for key, value in control.items() if key != "id"} for control in state["controls"]]


def test_controls_have_role_name_value_state_and_place(open_tab):
    state = open_tab("""
        <title>Shop</title>
        <label>City <input value=Bern></label>
        <span id=what>Departure</span><input aria-labelledby=what readonly>
        <p>Nickname <input></p>
        <label><input type=checkbox checked> Direct</label>
        <label><input type=radio style="display:none"> Styled</label>
        <select aria-label=Cabin><option>Economy<option disabled>Cargo<option selected>First</select>
        <button><style>b { color: red }</style><b>Sa</b>ve <img alt=draft><span hidden>x</span></button>
        <a href=/ title="<b>Home</b> page"><svg width=20 height=20></svg></a>
        <div role=dialog aria-label=Dates><ul><li style="cursor:pointer">May</ul><i id=x>Close</i></div>
        <div contenteditable aria-label=Note>Hi</div>
        <svg height=30><a href=/map><text y=20>Map</text></a></svg>
        <script>x.addEventListener("click", () => {})</script>
    """).first
    assert (state["url"], state["title"]) == ("/", "Shop")
    assert without_ids(state) == [
        {"role": "textbox", "name": "City", "value": "Bern", "editable": True},
        {"role": "textbox", "name": "Departure", "state": "read-only"},
        {"role": "textbox", "name": "Nickname", "editable": True},
        {"role": "checkbox", "name": "Direct", "state": "checked"},
        {"role": "radio", "name": "Styled", "state": "unchecked"},
        {"role": "select", "name": "Cabin", "value": "First", "options": ["Economy", "First"]},
        {"role": "button", "name": "Save draft"},
        {"role": "link", "name": "Home page"},
        {"role": "option", "name": "May", "in": "dialog: Dates"},
        {"role": "button", "name": "Close", "in": "dialog: Dates"},
        {"role": "textbox", "name": "Note", "value": "Hi", "editable": True},
        {"role": "link", "name": "Map"},
    ]


def test_what_a_user_can_neither_see_nor_use_is_left_out(open_tab):
    state = open_tab("""
        <button>Shown</button> <button disabled>Off</button> <button aria-disabled=true>Off too</button>
        <button hidden>Hidden</button> <button style="visibility:hidden">Invisible</button>
        <div style="opacity:0"><button>Faded</button></div> <div inert><button>Inert</button></div>
        <details><summary>More</summary><button>Folded</button></details>
        <div style="height:0;overflow:hidden"><button>Clipped</button></div>
        <div style="margin-top:3000px"><button>Below</button>
          <div><a href=# style="position:fixed;top:300px">Bar</a></div></div>
    """).first
    assert names(state) == ["Shown", "More", "Bar"]
    assert state["text"].split() == ["Shown", "Off", "Off", "too", "Inert", "More", "Bar"]
    assert state["can_scroll"] == ["down"]


def test_a_page_with_too_much_counts_what_is_left_out(open_tab):
    options = "".join(f"<option>Land {n}" for n in range(400))
    buttons = "".join(f"<button style='width:40px'>{n}</button>" for n in range(300))
    tab = open_tab(f"""<select aria-label=Land>{options}</select><select aria-label=Size><option>S<option>L</select>
        {buttons}<p style="font-size:6px">{"word " * 2000}</p>
        <iframe sandbox srcdoc="<button>Foreign</button>"></iframe>""")
    tab.reader.goal = "Ship it to land 399."
    state = tab.look()
    assert len(state["controls"]) == 250
    assert len(state["text"]) == 6000
    whole = len("".join(map(str, range(300)))) + 300 + len("word " * 2000) - 1
    assert state["omitted"] == {"controls": 52, "options": 147, "characters": whole - 6000, "frames": 1}
    assert "Land 399" in state["controls"][0]["options"]
    assert state["controls"][1]["options"] == ["S", "L"]
    assert {name: len(question.criteria) for name, question in Heads(state).questions.items()}["select"] == 255


def test_a_password_never_leaves_the_page(open_tab):
    tab = open_tab("""
        <input id=pw type=password aria-label=Key value="hunter two&">
        <button onclick="pw.type = 'text';
                         history.pushState(0, '', '?' + new URLSearchParams({k: pw.value}))">Show</button>
        <p>You chose hunter two&amp;</p> <button>Keep hunter two&amp;</button>
    """)
    assert "hunter" not in repr(tab.report)
    state = tab.act("click", "Show")
    assert "hunter" not in repr(tab.report)
    assert state["controls"][0]["value"] == "(filled)"
    assert state["url"] == "/?k=[redacted]"


def test_secrets_are_redacted_before_anything_is_clipped(open_tab):
    key = "sk-" + "a1B2" * 8
    state = open_tab(f"""
        <label>API key <input value=plainsight77></label> <a href=#>{"x " * 55}{key}</a>
        <p>Echo plainsight77. Authorization: Bearer abcdef123456</p>
        <p style="font-size:6px">{"y " * 2905}{key}</p>
    """).first
    sent = json.dumps(state)
    assert not any(secret in sent for secret in ("plainsight77", "abcdef123456", "sk-"))
    assert state["controls"][0]["value"] == "(filled)"


def test_ids_outlive_a_rerender_and_twins_are_told_apart(open_tab):
    tab = open_tab("""
        <ul id=list><li>Tea <button>Buy</button><li>Coffee <button>Buy</button></ul>
        <button onclick="list.innerHTML = '<li>Milk <button>Buy</button>' + list.innerHTML">Add</button>
    """)
    after = tab.act("click", "Add")
    assert [(c["id"], c.get("near")) for c in after["controls"]] == [
        ("c4", "Milk Buy"),
        ("c1", "Tea Buy"),
        ("c2", "Coffee Buy"),
        ("c3", None),
    ]
