"""Small logs, written by the tests."""

import json
from pathlib import Path

from pytest_s1a.audit.logs.sites import find_sites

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


def is_decidable(schema):
    return all("enum" in field or field.get("type") == "boolean" for field in schema["properties"].values())


def sites_of(calls, **options):
    return find_sites(calls, is_decidable=is_decidable, **options)
