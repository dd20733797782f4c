"""Changing a JSON document and keeping it JSON. Changed bytes alone rarely get past the parser."""

import copy
import json

ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 0.5, -0.5, 1.5, 10**6, 2**53, 10**400, 1e308, -1e308, 1e155, 5e-324, 1e-200),
    *(float("inf"), float("nan"), "", " ", "0", "-1", "a:b", "../x", "*", "[", "\0", "\x1b[2J", "\ud800", "é" * 300),
    *("=1+1", "error", "stand-in", "chat", "live", [], [[]], [None], [1, 0], ["a"], [{}], {}, {"a": None}, {"": {}}),
)


def mutated(content, rng):
    """`content` with one to three values changed, or None if it is neither JSON nor JSONL."""
    try:
        documents = [json.loads(content)]
    except (ValueError, RecursionError):
        try:
            documents = [json.loads(line) for line in content.splitlines()]
        except (ValueError, RecursionError):
            return None
    try:
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            _change(documents, rng)
        return "\n".join(map(json.dumps, documents)).encode()
    except (ValueError, RecursionError):
        return None


def _places(value, kind=()):
    """Each member's kind, owner and key. A list's items are of one kind, so that they don't crowd out the rest."""
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        name = (*kind, key if isinstance(key, str) and not key.isdigit() else None)
        yield name, value, key
        if isinstance(member, dict | list):
            yield from _places(member, name)


def _change(documents, rng):
    kinds = {}
    for kind, owner, key in _places(documents):
        kinds.setdefault(kind, []).append((owner, key))
    if not kinds:
        return
    alike = rng.choice(list(kinds.values()))
    owner, key = rng.choice(alike)
    value, way = owner[key], rng.random()
    if isinstance(value, str) and value.startswith(("{", "[{")) and way < 0.8:  # such as a body in a cassette
        owner[key] = (mutated(value, rng) or b"").decode()
    elif way < 0.1:
        del owner[key]
    elif way < 0.15 and isinstance(owner, dict):
        owner[str(rng.choice(ODD_VALUES))] = owner.pop(key)
    elif way < 0.2 and isinstance(owner, list):
        owner.append(copy.deepcopy(value))
    elif way < 0.3:
        other, its_key = rng.choice(rng.choice(list(kinds.values())))
        owner[key] = copy.deepcopy(other[its_key])
    else:
        odd = rng.choice(ODD_VALUES)
        for owner, key in alike if way < 0.45 else [(owner, key)]:  # noqa: B020
            owner[key] = copy.deepcopy(odd)
