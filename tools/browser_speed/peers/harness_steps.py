"""A step by the workflow in browser-harness's SKILL.md: the accessibility tree, a box's centre, a click there.

It has no format for a page, and leaves the filtering of the tree to its caller. This filter keeps what has a name.
"""

import json
import time

from browser_harness.helpers import cdp, click_at_xy, js, page_info, type_text

STATES = ("checked", "pressed", "expanded", "disabled")


def act(node, operation, argument):
    if operation == "select":  # it has no helper for this
        cdp("DOM.focus", backendNodeId=node)
        js(
            f"(field => {{ field.value = {json.dumps(argument)};"
            "for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, {bubbles: true}));"
            "})(document.activeElement)"
        )
        return
    corners = cdp("DOM.getBoxModel", backendNodeId=node)["model"]["content"]
    # A triple click selects the old text. This is quicker than its fill_input, which presses every key.
    click_at_xy(sum(corners[0::2]) / 4, sum(corners[1::2]) / 4, clicks=3 if operation == "type" else 1)
    if operation == "type":
        type_text(argument)


def read():
    """The page as text, and the node of each name."""
    tree, info = cdp("Accessibility.getFullAXTree")["nodes"], page_info()
    names = {node["nodeId"]: node.get("name", {}).get("value", "").strip() for node in tree}
    lines, nodes = [info["url"]], {}
    for node in tree:
        role, name = node.get("role", {}).get("value"), names[node["nodeId"]]
        if node["ignored"] or not name or role == "InlineTextBox":
            continue
        if role != "StaticText":
            nodes.setdefault(name, node["backendDOMNodeId"])
            states = [one["name"] for one in node["properties"] if one["name"] in STATES and _is_on(one["value"])]
            value = str(node.get("value", {}).get("value", ""))
            lines.append(" ".join(filter(None, [str(node["backendDOMNodeId"]), role, f'"{name}"', value, *states])))
        elif name != names.get(node.get("parentId")):
            lines.append(name)
    return "\n".join(lines), nodes


def act_and_read(action):
    """Returns the seconds of the reading, the page and its nodes."""
    if action:
        act(*action)
    start = time.perf_counter()
    page, nodes = read()
    return time.perf_counter() - start, page, nodes


def _is_on(state):
    return state.get("value") in (True, "true")
