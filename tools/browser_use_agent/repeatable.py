"""The flights site, changed so that it is drawn the same number of times at any speed.

browser-use's indices are Chromium's node ids, which a paint hands out too. One paint more shifts them all, and no mask
can help: the recorded reply would click another element.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from benchmarks.flights.site import FlightSite, city
from benchmarks.web import Response

_AT_ONCE = """(() => {
  const request = new XMLHttpRequest();
  request.open("GET", `${path}?${new URLSearchParams(query)}`, false);
  request.send();
  return JSON.parse(request.response);
})()"""


def repeatable(site: FlightSite) -> Callable[[str, Mapping[str, str]], Response]:
    cities = json.dumps([city(site.trip.origin), city(site.trip.destination)])
    is_due = f"{cities}.includes(typed[id]) && !view.suggestions"
    changes = {
        # No paint before the script has run.
        "/": {
            '<script src="/app.js"></script>': "",
            "</head>": '<script src="/app.js" defer blocking="render"></script></head>',
        },
        # No suggestions in a pause between two keys, and no paint while a reply is awaited.
        "/app.js": {
            "debounce = setTimeout(suggest, DEBOUNCE_MS);": f"if ({is_due}) suggest();",
            "(await fetch(`${path}?${new URLSearchParams(query)}`)).json()": _AT_ONCE,
        },
    }
    pages = {path: _changed(site(path, {}), some) for path, some in changes.items()}
    return lambda path, query: pages.get(path) or site(path, query)


def _changed(response: Response, changes: Mapping[str, str]) -> Response:
    text = response.body.decode()
    for old, new in changes.items():
        if text.count(old) != 1:
            raise ValueError(f"The flights site no longer has {old!r}. Adapt {__name__} to it.")
        text = text.replace(old, new)
    return replace(response, body=text.encode())
