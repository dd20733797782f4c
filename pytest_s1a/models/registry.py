"""From a model's name to its settings, and for a model in this process, to the loaded model."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import S1AError, SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.model_names import (
    BASELINES,
    CHAT,
    CUA,
    EMBED,
    FIRST,
    HF,
    HOSTED,
    LAYA,
    RANDOM,
)
from pytest_s1a.core.model_settings import PRICES, READ_BY, ModelSettings
from pytest_s1a.core.questions import Backend
from pytest_s1a.core.settings import read_project
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.core.values import merged
from pytest_s1a.models.hosted.providers import KEY_VARIABLES
from pytest_s1a.models.local.baselines import First, Random

Factory = Callable[[ModelSettings], Backend]

_CLASSES = {HF: "Transformers", LAYA: "Laya", CUA: "Cua", EMBED: "Embed"}  # each in its kind's module

_MAX_EXTENDS = 16
_FOLLOWED = ("model", "url", "api", "key_env", "revision", "body", "headers", "header_env", "usd_per_million_input")

_loaded: dict[tuple[Factory, str], Backend] = {}


class Registry:
    def __init__(self, tables: Mapping[str, dict[str, Any]], added: Mapping[str, Factory] | None = None) -> None:
        self._tables = tables
        self.root = Path()  # at or below the folder of the pyproject.toml that the tables are from
        self._added = dict(added or {})
        self._resolved: dict[str, ModelSettings] = {}  # every episode asks again
        self._kinds: tuple[str, ...] = (*HOSTED, *BASELINES, *_CLASSES)
        if taken := sorted(set(self._added) & set(self._kinds)):
            raise SetupError(f'pytest_s1a_models adds "{taken[0]}", which is built in. Give the model another name.')
        self._kinds += tuple(self._added)

    @classmethod
    def load(cls, root: Path, added: Mapping[str, Factory] | None = None) -> Registry:
        registry = cls(read_project(root)["models"], added)
        registry.root = root
        return registry

    def path_of(self, setting: str) -> Path:
        root = self.root.absolute()
        folder = next((one for one in (root, *root.parents) if (one / "pyproject.toml").is_file()), root)
        return folder / expand_home(setting)

    def chat_models(self) -> list[ModelSettings]:
        """Those that have a table. One that is wrong is reported when it is used."""
        found = []
        for name in self._tables:
            with contextlib.suppress(SetupError):
                found.append(self.settings(name))
        return [settings for settings in found if settings.kind == CHAT]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._kinds, *self._tables]))

    def settings(self, name: str) -> ModelSettings:
        """`name` is a kind or a table in pyproject.toml, and may end in `:ID` to set its `model`."""
        if name not in self._resolved:
            self._resolved[name] = self._resolve(name)
        return self._resolved[name]

    def _resolve(self, name: str) -> ModelSettings:
        base, colon, model = (name, "", "") if name in self._tables else name.partition(":")
        if base not in self.names:
            raise SetupError(f'unknown model "{printable(name, 80)}". {suggest(base, self.names)}')
        settings = ModelSettings(name=base, **self._table(base, ()))
        if settings.kind not in self._kinds:
            found = f'unknown kind "{printable(settings.kind)}"' if settings.kind != base else "no kind"
            raise SetupError(f"[tool.s1a.models.{base}]: {found}. Set kind to one of: {', '.join(self._kinds)}.")
        if settings.kind == CHAT and settings.escalate_below is not None:
            raise SetupError(f"[tool.s1a.models.{base}]: escalate_below belongs to a decision model, not to {CHAT}.")
        settings = replace(settings, notes=tuple(self._notes(settings)))
        if not colon:
            return settings
        if not model or settings.kind in BASELINES or not model.isprintable():
            raise SetupError(
                f'"{printable(name, 80)}" names no model. Write "{base}", or a version or id after the colon.'
            )
        named = replace(settings, name=row_name_of(name), model=model, stand_in=None)  # it stands in for no other
        return named if model == settings.model else replace(named, **self._prices_of(named))

    def _prices_of(self, named: ModelSettings) -> dict[str, Any]:
        """Return the prices of the table for this id at this address. Those of another id say nothing of it."""
        tables = (self._table(name, ()) for name, table in self._tables.items() if table.get("model") == named.model)
        alike = (table for table in tables if (table["kind"], table.get("url")) == (named.kind, named.url))
        own = next((table for table in alike if table.keys() & PRICES), {})
        return {price: own.get(price) for price in PRICES}

    def _table(self, name: str, extended_by: tuple[str, ...]) -> dict[str, Any]:
        own = ModelSettings.migrated(self._tables.get(name, {}))
        ModelSettings.check(name, own)
        if (parent := own.pop("extends", None)) is None:
            return {"kind": name, **own}
        where = f"[tool.s1a.models.{printable(name, 80)}]"
        if parent not in self.names:
            raise SetupError(f'{where}: extends names no model: "{parent}". {suggest(parent, self.names)}')
        if parent in (name, *extended_by) or len(extended_by) >= _MAX_EXTENDS:
            raise SetupError(f"{where}: extends goes in a circle, or through over {_MAX_EXTENDS} tables. Shorten it.")
        inherited = self._table(parent, (*extended_by, name))
        # A key goes only to the address that it was given for, and a stand-in and a price belong to one model.
        moved, renamed = (own.get(key, inherited.get(key)) != inherited.get(key) for key in ("url", "model"))
        moved |= own.get("api", inherited.get("api")) != inherited.get("api")
        dropped = ("stand_in", *(("key_env", "headers", "header_env") if moved else ()), *(PRICES if renamed else ()))
        return merged({key: value for key, value in inherited.items() if key not in dropped}, own)

    def _notes(self, settings: ModelSettings) -> Iterator[str]:
        own, kind = self._tables.get(settings.name, {}), settings.kind
        where = f"[tool.s1a.models.{printable(settings.name, 80)}]"
        if kind not in self._added:
            for key in (key for key in own if kind not in READ_BY.get(key, (kind,))):
                hint = "; what a request should carry goes into body" if key == "options" and kind in HOSTED else ""
                yield f"{where}: {key} has no effect on a model of kind {kind}{hint}"
        if settings.outdated:
            yield settings.outdated
        if "fallback_after" in own and settings.on_error == "raise":
            yield f'{where}: fallback_after has no effect with on_error = "raise"'
        plain = self._tables.get(kind, {})
        is_twin = not {"extends", "url", "model"} & own.keys() and plain.get("kind", kind) == kind
        if is_twin and (missed := [key for key in _FOLLOWED if key in plain and key not in own]):
            yield f'{where} doesn\'t take {", ".join(missed)} from [tool.s1a.models.{kind}]; add extends = "{kind}"'

    @cached_property
    def key_variables(self) -> set[str]:
        """Those of every model, played or not."""
        named = [table.get("key_env") for table in self._tables.values()]
        for headers in (table.get("header_env") for table in self._tables.values()):
            named += headers.values() if isinstance(headers, dict) else ()
        return {
            "TYPESAFE_API_KEY",
            "OPENAI_API_KEY",
            "OPENROUTER_API_KEY",
            *KEY_VARIABLES,
            *map(str, filter(None, named)),
        }

    def chat_settings(self, settings: ModelSettings) -> ModelSettings:
        """The chat model that takes the turns which `settings`' model can't."""
        chat = settings if settings.kind == CHAT else self.settings(settings.chat)
        if chat.kind != CHAT:
            raise SetupError(f'[tool.s1a.models.{settings.name}]: chat must name a model of kind "{CHAT}".')
        return chat

    def backend(self, settings: ModelSettings, seed: int = 0) -> Backend:
        """A model with weights is loaded once a process."""
        if settings.kind in (RANDOM, FIRST):
            return Random(seed) if settings.kind == RANDOM else First()
        if settings.kind in self._added:
            factory = self._added[settings.kind]
        elif settings.kind in _CLASSES:
            factory = getattr(import_module(f"{__package__}.local.{settings.kind}"), _CLASSES[settings.kind])
        else:
            able = ", ".join([*_CLASSES, *self._added, RANDOM, FIRST])
            raise SetupError(f'"{settings.name}" is no decision model that runs in this process. These are: {able}.')
        # A hybrid shares its weights with the plain model.
        plain = replace(settings, name="", chat="", escalate_below=None, copy_arguments=False)
        key = factory, repr(replace(plain, sites={}, heads=None, on_error=None, fallback_after=0.0))
        if key not in _loaded:
            try:
                _loaded[key] = factory(settings)
            except S1AError:
                raise
            except Exception as error:
                cause = printable(f"{type(error).__name__}: {error}", 300)
                raise SetupError(f'the model "{settings.name}" failed to load: {cause}') from error
        return _loaded[key]


def row_name_of(name: str) -> str:
    """What `--model NAME` is called in results."""
    base, colon, model = name.partition(":")
    return base + colon + checkpoint_name(model)


def checkpoint_name(model: str) -> str:
    """A row names a checkpoint's folder, but not where it lies on this machine."""
    is_path = re.match(r"[/~.]|[A-Za-z]:[\\/]", model) and expand_home(model).is_dir()
    return expand_home(model).resolve().name if is_path else model
