"""Jev, and any server on its wire."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.http.endpoints import OPENROUTER, TYPESAFE, Endpoint, at_openrouter, read_base_url, read_key
from pytest_s1a.models.validation import read_answers

__all__ = ["endpoint", "read_answers", "request"]

JEV_VERSION = "jev-1.13.0"

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def endpoint(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    model, pinned = _with_family(settings.model or JEV_VERSION), settings.model is not None
    if settings.url:
        url = settings.url if urlsplit(settings.url).path.strip("/") else settings.url.rstrip("/") + "/v1/systemone"
        return Endpoint(url, settings.model or model, pinned, read_key(environ, settings.key_env), settings.key_env)
    key_name = settings.key_env or "TYPESAFE_API_KEY"
    key, base = read_key(environ, key_name), read_base_url(environ, "TYPESAFE_BASE_URL")
    if key or base:
        return Endpoint(f"{base or TYPESAFE}/v1/systemone", model, pinned, key, key_name)
    if not settings.key_env and (key := read_key(environ, "OPENROUTER_API_KEY")):
        base = read_base_url(environ, "OPENROUTER_BASE_URL") or OPENROUTER
        return Endpoint(f"{base}/systemone", at_openrouter(model), pinned, key, "OPENROUTER_API_KEY")
    lacks = settings.key_env or "TYPESAFE_API_KEY or OPENROUTER_API_KEY"
    return Endpoint(f"{TYPESAFE}/v1/systemone", model, pinned, lacks=lacks)


def request(model: str, state: Any, questions: Mapping[str, Question]) -> dict[str, Any]:
    return {"model": model, "state": state, "questions": {name: one.to_wire() for name, one in questions.items()}}


def _with_family(model: str) -> str:
    """`jev:1.14` and `jev:latest` are short for `jev-1.14.0` and `jev-latest`."""
    if re.fullmatch(r"\d+\.\d+", model):
        model += ".0"
    return f"jev-{model}" if re.fullmatch(r"\d+\.\d+\.\d+|latest|preview", model) else model
