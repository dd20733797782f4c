"""What `s1a audit --write` leaves: the settings, the heads, and a gate on calls that the heads haven't seen."""

from __future__ import annotations

import json
import math
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from pytest_s1a.audit.dockerfile import DOCKER_FILES, docker_files
from pytest_s1a.audit.figures import Audit
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.runner import Audited
from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.standalone import SCENARIO, play_audit
from pytest_s1a.audit.survey import Survey, take_survey
from pytest_s1a.core.cutoffs import as_table
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.files import append_line, expand_home, write_atomically
from pytest_s1a.core.model_settings import SITES_FORMAT, ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.decide.prompts import HEADER, Prompt
from pytest_s1a.models.client import Models
from pytest_s1a.models.learnt import file
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.client import RecordedClient

MODEL = "audited"
_SETTINGS, _HEADS, _CALLS, _TEST = "pyproject.toml", "heads.json", "calls.jsonl", "test_audit.py"
_WORKFLOW, _CASSETTE = ".github/workflows/audit.yml", f"cassettes/{SCENARIO}/{MODEL}/seed-0.json"
_IGNORE = ".gitignore"
_HOLDS = {
    _CALLS: "whole calls",
    _CASSETTE: "whole calls",
    _SETTINGS: "labels and prompts",
    _HEADS: "labels, and weights from which recurring phrases and topics can be recovered",
}
_NOT_CARRIED_OVER = ("name", "notes", "stand_in", "escalate_below", "chat", "heads")
# Room for another processor's last digits, and for a hosted model that is recorded anew.
_KEPT_OF_REPLACEABLE = 0.95
_TEST_TEXT = '''\
"""The settings in pyproject.toml still take as many of the logged calls, and change as few answers."""

from pathlib import Path

import pytest
from pytest_s1a import Scenario

# For each site: the least share of these calls to replace, and the largest to give another answer.
LIMITS = {{
{limits}
}}
SETTINGS = Path(__file__).with_name("pyproject.toml")


@pytest.mark.skipif(
    "SETTINGS.exists() and not config.rootpath.samefile(SETTINGS.parent)",
    reason=f"this test has its own settings, so run it alone: pytest {{SETTINGS.parent}}",
)
@pytest.mark.s1a(Scenario("{scenario}", episodes=1))
def test_audit(audit, slot_model):
    found = audit(slot_model, Path(__file__).with_name("{calls}"), sites_of="{model}").metrics
    for site, (replaceable, changed) in LIMITS.items():
        assert found[f"replaceable.{{site}}"] >= replaceable
        assert found[f"changed.{{site}}"] <= changed
'''


@dataclass(frozen=True)
class Written:
    folder: Path
    names: Sequence[str]
    ignored: Sequence[str]  # by git
    shares: Mapping[str, float]  # of the sites that don't take all of their traffic

    def as_json(self) -> dict[str, Any]:
        holding = [name for name in self.names if name in _HOLDS]
        return {
            "directory": str(self.folder),
            "model": MODEL,
            "files": list(self.names),
            "hold_your_text": holding,
            "ignored_by_git": list(self.ignored),
        }

    def sentences(self) -> list[str]:
        holding = ", ".join(
            f"{name} ({_HOLDS[name]})" for name in self.names if name in _HOLDS and name not in self.ignored
        )
        advice = f"Git ignores {', '.join(self.ignored)}. For a gate in CI, with your calls in git, add --commit-calls."
        return [
            f"Wrote {', '.join(self.names)} to {self.folder}.",
            *(f"{name} has share = {share:g}, as in service." for name, share in self.shares.items()),
            *([advice] if self.ignored else []),
            f"Before you commit them, know that these hold text from your log: {holding}.",
            f'The gate is `pytest {shlex.quote(str(self.folder))}`, and the model with these settings is "{MODEL}".',
        ]


def check_free(folder: Path) -> None:
    """Before anything is paid for."""
    for path in (folder / name for name in (_SETTINGS, _HEADS, _CALLS, _TEST, _WORKFLOW, _CASSETTE, *DOCKER_FILES)):
        in_the_way = (
            [path] if os.path.lexists(path) else [p for p in path.parents if os.path.lexists(p) and not p.is_dir()]
        )
        if in_the_way:
            raise SetupError(
                f"{printable(str(in_the_way[0]))} exists, and --write overwrites nothing. Name a new folder."
            )


def write(
    folder: Path,
    client: RecordedClient,
    survey: Survey,
    audited: Audited,
    recorded: CassetteSelector,
    in_service: RecordedClient | None = None,
    *,
    commit_calls: bool,
) -> Written:
    """Write the folder. The gate is played once from the files, and its limits are what it measured then.

    Git ignores the gate and its calls, unless `commit_calls`. Only then can a workflow run it. The new model is
    served as the one `in_service` is: with its chat model, its fallback and its sites' shares.
    """
    served_as = in_service or client
    keys = {site.key for site in audited.audit.switched_on}
    calls = [call for call in audited.held_out if call.site in keys and call.is_whole]
    if not calls:
        raise SetupError("no site has a threshold, so there is nothing to write. Try more calls, or another --model.")
    heads = {key: model for key, model in audited.heads.items() if key in keys}
    learnt, digests = file.dump(heads, client.backend.identity) if heads else (b"", {})
    headers = {site.key: site.name for site in audited.audit.sites if site.needs_header}
    lines = (_line(call, headers.get(call.site, call.named)) for call in calls)
    files = {_SETTINGS: _settings(client, served_as, survey, audited.audit, digests), _CALLS: b"".join(lines)}
    if heads:
        files[_HEADS] = learnt
    if any(call.role == "decision" and call.source != "local" for call in client.log.calls):
        files[_CASSETTE] = recorded.store.read(recorded.name) or b""
    with tempfile.TemporaryDirectory(prefix="s1a-") as scratch:
        for name, content in files.items():
            write_atomically(Path(scratch, name), content)
        files[_TEST] = _test(_play_gate(Path(scratch), audited.audit.margin))
        if _CASSETTE in files:
            files[_CASSETTE] = Path(scratch, _CASSETTE).read_bytes()
    served = [name for name in (_SETTINGS, _HEADS) if name in files]
    files |= docker_files(MODEL, survey.settings.kind, _table(survey.settings).get("model"), served)
    if commit_calls:
        files[_WORKFLOW] = Path(__file__).with_name("workflow.yml").read_bytes()
    ignored = [] if commit_calls else [name for name in (_CALLS, _CASSETTE, _TEST) if name in files]
    if ignored:  # before the calls are there, and after what the folder may ignore already
        append_line(
            folder / _IGNORE, "\n".join(["", "# The audit's gate holds logged calls.", *(f"/{n}" for n in ignored)])
        )
    _create(folder, files)
    return Written(
        folder, [*files, *([_IGNORE] if ignored else [])], ignored, _shares(audited.audit, served_as.settings)
    )


def _play_gate(folder: Path, margin: float) -> Audit:
    """It also takes the calls that the gate doesn't make out of the cassette."""
    registry, store = Registry.load(folder), CassetteStore(folder / "cassettes", shown_from=folder)
    selector = CassetteSelector(store, "replay", RowKey(SCENARIO, "", MODEL), 0, lambda _: "s1a audit")
    client = RecordedClient(Models.find(registry, MODEL), selector=selector)
    audited, episode = play_audit(client, take_survey(folder / _CALLS, client.settings, LogPrices(), margin=margin))
    if episode.error:
        raise SetupError(f"the gate doesn't run, so nothing was written: {episode.error}")
    if (traffic := client.connection.traffic).file is not None:
        traffic.file.remove_calls(traffic.unused_calls())
    return audited.audit


def _settings(
    client: RecordedClient, served_as: RecordedClient, survey: Survey, audit: Audit, digests: Mapping[str, str]
) -> bytes:
    served = served_as.settings
    table = _table(replace(survey.settings, on_error=served.on_error, fallback_after=served.fallback_after))
    if revision := getattr(client.backend, "identity", {}).get("revision"):
        table["revision"] = revision
    models = {MODEL: table}
    if (chat := _table(served_as.chat_settings)) != {"kind": served_as.chat_settings.kind}:
        table["chat"], models[f"{MODEL}-chat"] = f"{MODEL}-chat", chat
    table |= {"heads": _HEADS} if digests else {}
    sites = _sites(survey, audit, digests)
    for name, share in _shares(audit, served).items():
        sites[name]["share"] = share
    table |= {"sites_format": SITES_FORMAT, "sites": sites}
    remarks = [
        f"Thresholds for a margin of {audit.margin:g}, from {audit.sampled_calls:,} calls.",
        "A request of any other site is the chat model's.",
        *(
            f"{site.name} is for a request with this system prompt, and the text from the user: {site.prompt}"
            for site in audit.switched_on
            if site.is_table
        ),
    ]
    tool = {"pytest": {"ini_options": {"addopts": f"--s1a-model={MODEL}"}}, "s1a": {"models": models}}
    return ("".join(f"# {printable(remark)}\n" for remark in remarks) + "\n" + tomli_w.dumps({"tool": tool})).encode()


def _shares(audit: Audit, served: ModelSettings) -> dict[str, float]:
    """Return the shares under 1. A site with a new name may be a reworded one, so it starts at the lowest."""
    before = {name: table.get("share", 1) for name, table in served.sites.items()}
    shares = {site.name: before.get(site.name, min(before.values(), default=1)) for site in audit.switched_on}
    return {name: share for name, share in shares.items() if share < 1}


def _sites(survey: Survey, audit: Audit, digests: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Return the sites that have a threshold, and without one, those whose requests would be taken for theirs."""
    served = [survey.sites[site.key].template for site in audit.switched_on if not site.needs_header]
    tables = {}
    for site in audit.sites:
        header = [f"{HEADER}: {site.name}"] if site.needs_header else []
        table: dict[str, Any] = {"key": site.key, "prompt": [*header, *site.template]}
        if site.cutoffs is not None:
            labels = {"labels": list(site.labels)} if site.labels else {}
            # Beside a chat model's accuracy, the margin is none of changed answers, and checks couldn't hold it.
            margin = {"margin": site.margin} if site.chat_accuracy is None else {}
            table = {"escalate_below": site.escalate_below, **margin, **labels, **table}
            table |= survey.sites[site.key].form.table
            if site.key in digests:
                table["checksum"] = file.checksum(table, digests[site.key])
            if site.cutoffs.escalate_from:
                table["escalate_from"] = as_table(site.cutoffs.escalate_from)
            tables[site.name] = table
        elif site.template and any(one.match(Prompt(survey.sites[site.key].first)) for one in served):
            tables[site.name] = table
    return tables


def _table(settings: ModelSettings) -> dict[str, Any]:
    """Whole in itself, since the nearest pyproject.toml hides those above it."""
    plain = ModelSettings("", "")
    values = {one.name: getattr(settings, one.name) for one in fields(settings) if one.name not in _NOT_CARRIED_OVER}
    if settings.model and os.path.isdir(path := expand_home(settings.model)):  # noqa: PTH112  (a name may be too long)
        values["model"] = str(path.resolve())
    return {name: value for name, value in values.items() if value != getattr(plain, name)}


def _line(call: SampledCall, site: str | None) -> bytes:
    line = {"request": call.request, "response": {"choices": [{"message": call.message}]}}
    known: dict[str, Any] = {
        "conversation_id": call.conversation,
        "site": site,
        "dollars": call.dollars,
        "seconds": call.seconds,
    }
    if call.cache and call.dollars:  # a saving is net of the cache; the dollars have the output already
        details = {"prompt_tokens_details": {"cached_tokens": call.cache.cached_tokens}}
        usage = {"prompt_tokens": call.cache.input_tokens, "completion_tokens": 0, **details}
        known |= {"model": call.model, "usage": usage}
    return json.dumps(line | {k: v for k, v in known.items() if v is not None}, ensure_ascii=False).encode() + b"\n"


def _test(gate: Audit) -> bytes:
    limits = []
    for site in gate.sites:
        replaced, changed = site.replaceable.calls, site.changed or 0.0
        least = math.floor(1000 * replaced * _KEPT_OF_REPLACEABLE) / 1000
        most = math.ceil(1000 * (changed + gate.margin / 2)) / 1000
        was = f"measured on {len(site.judged):,} calls: {replaced:.3f}, {changed:.3f}"
        limits.append(f"    {json.dumps(site.name, ensure_ascii=False)}: ({least}, {most}),  # {was}")
    return _TEST_TEXT.format(limits="\n".join(limits), scenario=SCENARIO, calls=_CALLS, model=MODEL).encode()


def _create(folder: Path, files: dict[str, bytes]) -> None:
    """All of them or none."""
    made: list[Path] = []
    try:
        for name, content in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as created:
                made.append(path)
                created.write(content)
    except BaseException:
        for path in made:
            path.unlink()
        raise
