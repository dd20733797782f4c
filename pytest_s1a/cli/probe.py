"""One pass over labelled cases, to see whether a task suits a decision model before a benchmark is written."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.cli.arguments import add_max_cost, print_json
from pytest_s1a.cli.asking import account, cost_limit_of, open_client
from pytest_s1a.core.episode import Episode, RowKey
from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.scenario import Scenario
from pytest_s1a.core.settings import set_up
from pytest_s1a.data.case import Case
from pytest_s1a.data.formats import read_cases
from pytest_s1a.decide.router import Router
from pytest_s1a.plugin.flags import RUN_OPTIONS
from pytest_s1a.recording import runtime
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.runners.case_metrics import UNREACHED
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.evaluate import evaluate

MIN_CASES = 8
MIN_PERCENT_RIGHT = 80
_MISSES_SHOWN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES", help="a table (CSV or JSONL), a Sys1 suite or JevBench's JSONL")
    add("--model", required=True, help="a name from `s1a list`, with :VERSION or :ID if need be")
    add("--rules", default="", metavar="TEXT", help="instructions that go before each case's own question")
    add("--encoding", default="", help="the file's, if it is neither Unicode nor Windows-1252")
    add("--sheet", default="", help="the sheet of a workbook")
    add("--skip-unlabelled", action="store_true", help="leave out the rows without a label, and count them")
    add("--concurrency", **RUN_OPTIONS["concurrency"], default=1)
    add_max_cost(parser, "stop once the calls cost this")


def run(args: argparse.Namespace) -> int:
    cases = read_cases(args.cases, encoding=args.encoding, sheet=args.sheet, skip_unlabelled=args.skip_unlabelled)
    with contextlib.redirect_stdout(sys.stderr):  # libraries print as they load
        client = open_client(args.model, cost_limit_of(args.max_cost))
        client.fallback = None  # the chat model's answers would pass for this model's
        episode = runtime.run(_one_pass(client, cases, args.rules, args.concurrency))
    print_json(_judge(episode, cases) | account(client))
    if episode.error:
        raise ModelError(episode.error)
    return 0


async def _one_pass(client: RecordedClient, cases: Sequence[Case], rules: str, concurrency: int) -> Episode:
    setup = set_up(Scenario("probe", rules=rules), {"protocol": "once"}, {}, Path())
    builder = EpisodeBuilder(setup, RowKey("probe", "", client.settings.name), 0, Router(client))
    builder.terminal = sys.stderr if sys.stderr.isatty() else None
    await client.transport.connect()
    try:
        await evaluate(builder, cases, concurrency=concurrency)
    except SetupError as stop:  # such as the spending limit
        if all(call.error for call in client.log.calls):
            raise
        client.log.faults.clear()
        builder.fail(stop)
    return builder.finish()


def _judge(episode: Episode, cases: Sequence[Case]) -> dict[str, Any]:
    (row,) = rows_of([episode])
    figures, count = row.figures, len(cases)
    correct = figures["correct"]
    suits = count >= MIN_CASES and 100 * correct >= MIN_PERCENT_RIGHT * count
    if episode.error:
        verdict = "no verdict: some requests failed or were not made. Mend the cause and probe again."
    elif count < MIN_CASES:
        verdict = f"no verdict: it takes at least {MIN_CASES} cases, and there are {count}."
    elif suits:
        verdict = f"suits this model: {correct} of {count} right. Measure it with a benchmark."
    else:
        verdict = f"doesn't suit this model: {correct} of {count} right, under {MIN_PERCENT_RIGHT}%."
    notes = list(episode.notes)
    if suits and figures["accuracy"] <= figures["constant_baseline"]:
        notes.append("always giving the commonest answer does as well; add cases with other answers")
    misses = [
        {"id": case.id, "expected": step.expected, "choice": step.key, "probabilities": step.probabilities}
        for case, step in zip(cases, episode.trajectory, strict=True)
        if step.key != step.expected and step.note != UNREACHED.note
    ]
    return {
        "ok": suits and not episode.error,
        "verdict": verdict,
        "cases": count,
        "correct": correct,
        "accuracy": figures["accuracy"],
        "constant_baseline": figures["constant_baseline"],
        "ms_p50": row.decision_ms_p50,
        "misses": misses[:_MISSES_SHOWN],
        "notes": notes,
    }
