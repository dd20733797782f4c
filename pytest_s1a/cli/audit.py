"""From logs or a table to the share that a decision model can take. It is the fixture `audit`, without a test."""

from __future__ import annotations

import argparse
import contextlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_s1a.audit import report
from pytest_s1a.audit.comparison import compared
from pytest_s1a.audit.figures import Audit
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.survey import watched_survey
from pytest_s1a.cli.arguments import UsageError, add_max_cost, print_json
from pytest_s1a.cli.benchmarks import check_model
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.files import as_private_as, expand_home
from pytest_s1a.core.model_names import CHAT, EMBED, RULE
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.settings import read_project
from pytest_s1a.core.text import digest, printable
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin.flags import RUN_OPTIONS, at_least
from pytest_s1a.report import layout

if TYPE_CHECKING:  # what asks a model is imported where it is used: it would double the time of a dry run
    from pytest_s1a.audit.project import Written
    from pytest_s1a.recording.cassettes.selector import CassetteSelector
    from pytest_s1a.recording.client import RecordedClient
    from pytest_s1a.recording.cost_limit import CostLimit

_RESULTS = Path("results")
_MAX_WIDTH = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=expand_home, metavar="FILE", help="logs of chat calls, their tools, or a table")
    add("--model", default=EMBED, help="the decision model (default: embed, which runs here and needs no key)")
    add("--chat", metavar="MODEL", help="for a table: also ask this chat model, such as llm, and match its accuracy")
    add("--margin", type=_margin, metavar="SHARE", help="of answers that may change (0.02, or a saved site's own)")
    add(
        "--against",
        type=expand_home,
        metavar="DIR",
        help="the folder in service: compare with it, and keep its settings",
    )
    add("--fill", action="append", default=[], metavar="FIELD", help="a field whose value your app can do without")
    add(
        "--read-only",
        action="extend",
        type=_patterns,
        default=[],
        metavar="PATTERNS",
        help="tools that change nothing, such as 'get_*,search_*'",
    )
    add("--concurrency", **RUN_OPTIONS["concurrency"], default=1)
    add("--limit", type=at_least(int, 1), default=0, metavar="N", help="ask about a seeded sample of N conversations")
    add("--dry-run", action="store_true", help="find the sites and what is decidable, and ask no model")
    add("--html", type=expand_home, metavar="FILE", help="write the curves and the disagreements as one HTML file")
    add("--format", choices=("text", "json"), default="text")
    add("--write", type=expand_home, metavar="DIR", help="write the settings, the heads and a gate there")
    add("--commit-calls", action="store_true", help="with --write: let git take the gate's calls, and add a workflow")
    add_max_cost(parser, "stop once the calls cost this")


def _margin(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"give a share above 0 and below 1, such as 0.02 or 2%, not {text!r}")


def _patterns(text: str) -> list[str]:
    if not (patterns := text.replace(",", " ").split()):
        raise argparse.ArgumentTypeError("give tools' names or patterns, such as 'get_*,search_*'")
    return patterns


def run(args: argparse.Namespace) -> int:
    registry = _registry(args.model, args.chat)
    settings = registry.settings(args.model)
    _check(args, settings.kind, has_sites=bool(settings.sites))
    written = None
    with contextlib.redirect_stdout(sys.stderr):  # libraries print as they load
        # A missing key shows before a large log is read, and a wrong path before weights are downloaded.
        client, in_service = (None, None) if args.dry_run else _clients(args, registry)
        terminal = sys.stderr if sys.stderr.isatty() else None
        prices = LogPrices([*registry.chat_models(), *(in_service.registry.chat_models() if in_service else ())])
        options = _options(args, settings, in_service.settings if in_service else None)
        survey = watched_survey(args.files, settings, prices, terminal, **options)
        audit = survey.audit
        if client is not None:
            from pytest_s1a.audit.standalone import play_audit

            client.load()  # a download is no secret
            with as_private_as(args.files):
                audited, _ = play_audit(client, survey, with_chat=bool(args.chat), concurrency=args.concurrency)
                audit = _with_costs(audited.audit, client)
                if in_service and not audit.error:
                    held = watched_survey(
                        args.files, in_service.settings, prices, terminal, margin=None, limit=args.limit
                    )
                    served, _ = play_audit(in_service, held, concurrency=args.concurrency)
                    audit = compared(audit, served.audit)
    try:
        with contextlib.redirect_stdout(sys.stderr), as_private_as(args.files):
            if args.html:
                from pytest_s1a.audit.page import write_audit_page

                write_audit_page(args.html, audit)
            if client is not None and args.write and not audit.error:
                from pytest_s1a.audit import project as audit_project

                recorded = _selector(args, settings.name)
                written = audit_project.write(
                    args.write, client, survey, audited, recorded, in_service, commit_calls=args.commit_calls
                )
    finally:  # the answer may have been paid for
        _show(args, audit, written)
    if audit.error:
        unwritten = " and nothing was written" if args.write else ""
        raise ModelError(f"the audit is incomplete{unwritten}. Run it again: what was answered isn't asked twice.")
    return int(bool(audit.over_margin))


def _options(args: argparse.Namespace, settings: ModelSettings, in_service: ModelSettings | None) -> dict[str, Any]:
    """Return the survey's options. Those that aren't given are as the model in service was audited with."""
    tables = list(in_service.sites.values()) if in_service and not settings.sites else []

    def listed(key: str) -> list[str]:
        return sorted({name for table in tables for name in table.get(key, ())})

    return {
        "limit": args.limit,
        "margin": args.margin or min((table["margin"] for table in tables if "margin" in table), default=None),
        "fill": args.fill or listed("fill"),
        "read_only": args.read_only or (listed("read_only") if settings.kind == EMBED else []),
        "in_service": in_service,
    }


def _registry(model: str, chat: str | None) -> Registry:
    """No stand-in ever answers, and the thresholds are the audit's to find."""
    tables = read_project(Path.cwd())["models"]
    for name in filter(None, (model, chat)):
        check_model(name, Registry(tables).names)
    base = model if model in tables else model.partition(":")[0]
    own = {key: value for key, value in tables.get(base, {}).items() if key not in ("stand_in", "escalate_below")}
    registry = Registry({**tables, base: own | ({"chat": chat} if chat else {})})
    if chat and registry.settings(chat).kind != CHAT:
        raise UsageError(f'--chat takes a chat model, such as llm, and "{printable(chat, 80)}" is none.')
    return registry


def _check(args: argparse.Namespace, kind: str, *, has_sites: bool) -> None:
    if kind in (CHAT, RULE):
        raise UsageError(f'--model takes a decision model, and "{printable(args.model, 80)}" is none. Try embed.')
    if args.html and (args.html.is_dir() or args.html.resolve() in [file.resolve() for file in args.files]):
        raise UsageError(f"--html {printable(str(args.html))} is a folder or one of the logs. Name another file.")
    if args.html and args.html.exists() and args.html.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html would overwrite {printable(str(args.html))}. Name an .html file.")
    if args.commit_calls and not args.write:
        raise UsageError("--commit-calls is about the folder of --write. Add --write DIR, or leave it out.")
    if args.write and args.dry_run:
        raise UsageError("--write needs thresholds, and --dry-run finds none. Leave one of them out.")
    if args.against and args.dry_run:
        raise UsageError("--against compares two models, and --dry-run asks none. Leave one of them out.")
    if args.read_only and kind != EMBED:
        raise UsageError(
            f'--read-only is for a model that learns, and "{printable(args.model, 80)}" is none. Try embed.'
        )
    if (args.write or args.fill or args.read_only) and has_sites:
        raise UsageError(f'"{printable(args.model, 80)}" has its sites already. For new ones, audit --model {kind}.')
    if args.write:
        from pytest_s1a.audit import project as audit_project

        audit_project.check_free(args.write)


def _selector(args: argparse.Namespace, model: str) -> CassetteSelector:
    """The same files get the same cassette, which a run with more calls or another margin adds to."""
    from pytest_s1a.recording.cassettes.selector import CassetteSelector
    from pytest_s1a.recording.cassettes.store import CassetteStore

    folder = Path.cwd() / _RESULTS
    store = CassetteStore(folder / "cassettes", shown_from=Path.cwd(), ignored=[folder, folder / "cassettes"])
    variant = digest("\n".join([*sorted(file.name for file in args.files), args.chat or ""]))[:8]
    advice = "set the model's key, or delete that file, and run s1a audit again"
    return CassetteSelector(store, "auto", RowKey("audit", variant, model), 0, lambda _: advice)


def _clients(args: argparse.Namespace, registry: Registry) -> tuple[RecordedClient, RecordedClient | None]:
    """Return the client of the model to audit, and that of the one in service. They share the limit of cost."""
    from pytest_s1a.recording.cost_limit import CostLimit

    told: set[str] = set()

    def tell(message: str) -> None:
        if message not in told:
            told.add(message)
            print(f"s1a: {printable(message)}", file=sys.stderr)

    advice = "What was answered is kept. To go on, run the command again; to ask less, add --limit."
    limit = CostLimit(args.max_cost, flag="--max-cost", advice=advice, tell=tell)
    return _client(args, registry, args.model, limit), _in_service(args, limit) if args.against else None


def _in_service(args: argparse.Namespace, limit: CostLimit) -> RecordedClient:
    from pytest_s1a.audit.project import MODEL

    registry = Registry.load(args.against.resolve()) if args.against.is_dir() else None
    if registry is None or MODEL not in registry.names or not registry.settings(MODEL).sites:
        raise UsageError(
            f'--against: {printable(str(args.against))} has no model "{MODEL}" with sites. Name a folder from --write.'
        )
    if outdated := registry.settings(MODEL).outdated:
        raise SetupError(outdated)
    found = _client(args, registry, MODEL, limit)
    found.load()
    return found


def _client(args: argparse.Namespace, registry: Registry, model: str, limit: CostLimit) -> RecordedClient:
    from pytest_s1a.models.client import Models
    from pytest_s1a.recording.client import RecordedClient
    from pytest_s1a.recording.run_state import RunState

    selector = _selector(args, registry.settings(model).name)
    client = RecordedClient(Models.find(registry, model), selector=selector, cost_limit=limit, run=RunState(stops=True))
    try:
        _ = client.connection.traffic
    except SetupError:
        if (hosted := client.connection.endpoints.get("decision")) and hosted.lacks:
            raise SetupError(f'"{client.settings.name}" can\'t be called. Set {hosted.lacks}.') from None
        raise
    return client


def _with_costs(audit: Audit, client: RecordedClient) -> Audit:
    notes = [f"{note[:1].upper()}{note[1:]}." for note in (*client.log.notes, *client.settings.notes)]
    if audit.replaceable.dollars is not None and client.backend and client.settings.usd_per_million_input is None:
        notes.append(f"{client.settings.name} runs on your own machine, which is counted as free.")
    if sent := [call for call in client.log.calls if call.source != "local"]:
        cost = "at an unknown cost" if audit.cost_usd is None else f"for ${layout.dollars(audit.cost_usd)}"
        earlier = sum(call.source == "replay" for call in sent)
        notes.append(
            f"The audit made {len(sent):,} requests {cost}{f', {earlier:,} of them in earlier runs' * bool(earlier)}. "
            f"They are kept, with your text, in {_RESULTS / 'cassettes' / 'audit'}."
        )
    return replace(audit, notes=[*audit.notes, *notes])


def _show(args: argparse.Namespace, audit: Audit, written: Written | None) -> None:
    if args.format == "json":
        print_json(report.as_json(audit) | {"written": written and written.as_json()})
        return
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH)
    lines = report.as_text(audit, width)
    if written:
        lines += ["", *(line for text in written.sentences() for line in layout.wrap(printable(text), width))]
    elif audit.switched_on and not (args.write or audit.error or audit.sites[0].is_held):
        lines.append("Add --write DIR for the settings and a gate, and --html FILE to read the disagreements.")
    print("\n".join(lines))
