"""Small logs, written by the tests."""

import json
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"


def sample(name):
    return [json.loads(line) for line in (SAMPLES / name).read_text(encoding="utf-8").splitlines()]


def write(path, entries):
    path.write_text("".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries), encoding="utf-8")
    return path


def turns(*texts, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    return opening + [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def pair(*texts, system=None, id=None, **settings):
    *history, answer = turns(*texts, system=system)
    return {"request": {"messages": history, **settings}, "response": {"id": id, "choices": [{"message": answer}]}}
