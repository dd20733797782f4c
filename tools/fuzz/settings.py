"""pyproject.toml, `--s1a-set`, margins, models' names and the variables of the environment. No model is called."""

import json
import math
import os
from unittest import mock

from pytest_s1a import Scenario
from pytest_s1a.analysis.margins import parse_margins, parse_time_limits
from pytest_s1a.core.settings import read_project, set_up
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin import verbs
from pytest_s1a.recording.attribution import Attribution
from pytest_s1a.recording.client import RecordedClient
from tools.fuzz.checks import harmless, refusal_allowed

_SCENARIO = Scenario("toy", settings={"size": 3, "share": 0.5, "name": "", "table": {}, "switch": False})
_PRICES = {"usd_per_million_input": 1, "usd_per_million_cached_input": 0.5, "usd_per_million_output": 2}
_TABLES = {
    "models": {
        "jev": {"stand_in": "own", "model": "1.14", "escalate_below": 0.5, "chat": "talk"},
        "own": {"kind": "jev", "url": "http://127.0.0.1:1/v1", "key_env": "OWN_KEY", "deadline": 5, "retries": 1},
        "talk": {"kind": "llm", "model": "m", "url": "http://[::1]:1", "temperature": 0, **_PRICES},
        "local": {"kind": "hf", "model": "./folder", "window": 64, "device": "cpu", "options": {"a": 1}},
    },
    "scenarios": {
        "toy": {"episodes": 3, "max_steps": 4, "timeout": 1.5, "stall_after": 2, "score_range": [0, 1], "rules": "x"}
        | {"data": "pyproject.toml", "size": 1, "share": 1, "name": "n", "table": {"a": "b"}, "switch": True}
        | {"precision": 0.8, "rethink": "on"}
    },
}
_WORDS = ("score:0.05", "cost:10%", "regret:1e-2:lower", "median:20%", "jev:1.13", "hf:~/a", "score_range=-1,1")
_WORDS += ("timeout=2", 'table={"a": 1}', "table.a=b", "switch=off", "http://127.0.0.1:1/v1?a=b")
_VARIABLES = ("TYPESAFE_BASE_URL", "TYPESAFE_API_KEY", "OPENAI_BASE_URL", "S1A_CHAT_MODEL")


class Settings:
    def __init__(self, folder):
        self._folder = folder

    def seeds(self):
        yield "tables", json.dumps(_TABLES).encode()
        yield "toml", f"[tool]\ns1a = {_toml(_TABLES)}\n".encode()
        yield from (("word", word.encode()) for word in _WORDS)

    def check(self, name, content):
        if name == "word":
            return self._check_word(os.fsdecode(content.replace(b"\0", b"")))
        if name == "tables":
            try:
                content = f"[tool]\ns1a = {_toml(json.loads(content))}\n".encode()
            except (ValueError, RecursionError):
                return None
        (self._folder / "pyproject.toml").write_bytes(content)
        with refusal_allowed():
            tables = read_project(self._folder)
            for model in tables["models"]:
                self._check_model(Registry(tables["models"]), model)
            self._check_overrides(tables["scenarios"].get("toy", {}))
        return None

    def _check_word(self, word):
        for parse in (parse_margins, parse_time_limits):
            with refusal_allowed():
                assert all(0 <= margin.amount < math.inf for margin in parse([word]))
        self._check_model(Registry({}), word)
        self._check_overrides(dict([word.partition("=")[::2]]))
        for variable in _VARIABLES:
            with mock.patch.dict(os.environ, {"OPENAI_API_KEY": "key", "S1A_CHAT_MODEL": "m", variable: word}):
                self._check_model(Registry({}), "llm" if variable.startswith(("OPENAI", "S1A")) else "jev")

    def _check_model(self, registry, name):
        with refusal_allowed():
            client = RecordedClient(Models.find(registry, name))
            json.dumps(
                [Attribution(client).identity, [vars(who) for who in client.connection.traffic.models.values()]],
                allow_nan=False,
            )

    def _check_overrides(self, overrides):
        data = overrides.get("data")
        if isinstance(data, str) and ("/" in data or data.startswith(("~", ".."))):
            return  # it would be read and hashed, wherever it is
        with refusal_allowed():
            setup = set_up(_SCENARIO, verbs.settings_of(["play"]), overrides, self._folder)
            json.dumps(dict(setup.settings), allow_nan=False)
            harmless(",".join(value for key, value in setup.changes.items() if key != "data"))


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return "2026-12-25" if value is None else repr(value) if isinstance(value, float) else json.dumps(value)
