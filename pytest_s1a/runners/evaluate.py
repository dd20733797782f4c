"""The runner behind `evaluate`: labelled cases, each asked on its own."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from statistics import fmean
from typing import TYPE_CHECKING, Any

from pytest_s1a.analysis.accuracy import DEFAULT_PRECISION
from pytest_s1a.core.episode import Call, Step
from pytest_s1a.core.errors import HarnessError, ModelError
from pytest_s1a.core.identity import identities
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import stringify
from pytest_s1a.data.case import Case
from pytest_s1a.data.formats import CaseFile
from pytest_s1a.decide.asking import QUESTION, Decision, decide, question_request
from pytest_s1a.decide.screening import pieces
from pytest_s1a.recording import runtime
from pytest_s1a.runners import case_metrics as metrics
from pytest_s1a.runners.case_metrics import Result
from pytest_s1a.runners.case_protocol import FAILURES_IN_A_ROW, PASSES, Request, is_full, plan
from pytest_s1a.runners.concurrency import advice_after, advice_on, in_flight, note_congestion, number_steps, run_each
from pytest_s1a.runners.progress import progress

if TYPE_CHECKING:
    from pytest_s1a.decide.screening import Screening
    from pytest_s1a.integrations.openjiuwen.guard import DecisionRail
    from pytest_s1a.runners.episode_builder import EpisodeBuilder

_PURPOSES = {"warm-up": "warm-up", "measured": "decision", "order": "order"}


async def evaluate(
    builder: EpisodeBuilder,
    cases: Iterable[Case],
    *,
    rail: DecisionRail | None = None,
    concurrency: int = 1,
    note: str | None = None,
) -> None:
    """With `rail`, each state goes through that rail's question, thresholds and pieces, and "yes" means blocked.

    `note` is a caveat that stands beside the scores.
    """
    builder.require_rule()
    screen = rail.screen if rail else None
    listed = _checked(cases, screen)
    full = is_full(cases if isinstance(cases, CaseFile) else listed, builder.settings)
    builder.scenario = replace(builder.scenario, directions={**metrics.DIRECTIONS, **builder.scenario.directions})
    # A rule has nothing to warm up, and knows only its own scenario's cases.
    requests = plan(listed, full=full, warm_up=not builder.client.is_rule)
    run = _Run(builder, screen, listed, retries=not full)
    builder.identities = _identities(listed, cases.numbered if isinstance(cases, CaseFile) else ())
    questions = {id(case.question): case.question for case in listed}.values()  # cases often share one
    builder.transcript.note_view(sorted({json.dumps(question.to_wire()) for question in questions}), {})
    if builder.client.connection.traffic.holds_answers:
        builder.client.connection.allow_new_samples(holds_some=any(map(run.is_recorded, listed)))

    # The full protocol measures the latency of one request at a time.
    most = 1 if full else in_flight(builder.client, concurrency)
    title, advice = (
        f"{builder.row.scenario} {builder.row.model}",
        None if full else advice_on(builder.client, concurrency),
    )
    try:
        with progress(builder.terminal, title, len(requests), advice) as advance:
            async with builder.playing("scenario" if full else None):
                jobs = takewhile(lambda _: not run.has_given_up, enumerate(requests))
                await run_each(builder.client, jobs, partial(run.ask, advance), most)

    finally:  # `s1a probe` shows what was paid for, also when the run must stop
        for place, request in list(enumerate(requests))[len(run.results) :]:
            run.record(run.early.pop(place, Result(request)))
        graded = [result for result in run.results if result.request.is_graded]
        builder.steps = sum(result.reached for result in graded)
        if most > 1:
            number_steps(builder.client.log, (result.calls for result in graded))
            builder.notes.append(f"up to {most} calls were in flight; the seconds are those of one after another")
        _conclude(builder, run.results, of_rail=screen is not None)
        builder.notes += cases.notes if isinstance(cases, CaseFile) else []
        builder.notes += [str(note)] if note else []
        builder.notes += [] if full else advice_after(builder.client, concurrency)
        builder.notes += note_congestion(builder)


class _Run:
    def __init__(
        self, builder: EpisodeBuilder, screen: Screening | None, cases: Sequence[Case], *, retries: bool
    ) -> None:
        self._builder, self._screen, self._retries = builder, screen, retries
        self._sample_sizes = Counter(case.sample for case in cases)
        self._score = 0.0
        self._shown_options: dict[int, dict[str, str | None]] = {}  # by the question's id: cases often share one
        self.results: list[Result] = []
        self.early: dict[int, Result] = {}  # by place: those that wait for an earlier request to end
        self.has_given_up, self._failures_in_a_row = False, 0

    async def ask(self, advance: Callable[[], None], job: tuple[int, Request]) -> None:
        place, request = job
        if self._screen is None:
            question = _with_rules(request.question, self._builder.rules)
            decision = await self._decide(request, question, request.case.state)
        else:
            decision = await self._inspect(request, self._screen)
        self._failures_in_a_row = self._failures_in_a_row + 1 if decision.error else 0
        self.has_given_up |= self._failures_in_a_row == FAILURES_IN_A_ROW
        if decision.error:
            self._builder.fail(ModelError(f"case {printable(request.case.id, 60)}: {decision.error}"))
        self.early[place] = Result(request, decision)
        while len(self.results) in self.early:
            self.record(self.early.pop(len(self.results)))
        with self._builder.clock.paused():
            advance()

    def is_recorded(self, case: Case) -> bool:
        screen = self._screen
        question = screen.question if screen else _with_rules(case.question, self._builder.rules)
        states = pieces(stringify(case.state), screen.piece)[:1] if screen else [case.state]
        has_recorded = self._builder.client.has_recorded
        return any(has_recorded(state, {QUESTION: question}, question_request(state, question)) for state in states)

    def record(self, result: Result) -> None:
        self.results.append(result)
        if not result.request.is_graded:
            return
        case, decision = result.request.case, result.decision
        self._score += result.right / (self._sample_sizes[case.sample] * len(self._sample_sizes))
        if (options := self._shown_options.get(id(case.question))) is None:
            options = {key: None if text is None else stringify(text) for key, text in case.question.options.items()}
            self._shown_options[id(case.question)] = options
        step = Step(
            case.state,
            options,
            decision.key,
            round(self._score, 10),
            by=decision.by,
            probabilities=decision.probabilities,
            expected=case.key,
            sample=case.sample,
            note="failed" if decision.error else decision.note,
        )
        self._builder.add_step(step)

    async def _decide(self, request: Request, question: Question, state: Any) -> Decision:
        builder, rule = self._builder, self._builder.scenario.rule
        # The rule gets what a model gets, so that it can't be right by reading the label.
        ask_rule = partial(runtime.call, rule, state, question) if rule else None
        purpose = _PURPOSES[request.phase]
        return await decide(builder.client, state, question, purpose=purpose, retries=self._retries, rule=ask_rule)

    async def _inspect(self, request: Request, screen: Screening) -> Decision:
        calls: list[Call] = []

        async def ask(piece: str) -> Decision:
            decision = await self._decide(request, screen.question, piece)
            calls.extend(decision.calls)
            return decision

        verdict = await screen.inspect(stringify(request.case.state), ask)
        decision = replace(verdict.decision or Decision(None), calls=tuple(calls))
        if verdict.error is not None:
            return replace(decision, key=None, error=verdict.error)
        note = "uncertain" if verdict.outcome == "uncertain" else decision.note
        return replace(decision, key=str(verdict.withheld).lower(), note=note)


def _checked(cases: Iterable[Case], screen: Screening | None) -> list[Case]:
    listed = list(cases) if isinstance(cases, Iterable) else []
    if not listed or not all(isinstance(case, Case) for case in listed):
        raise HarnessError("evaluate() takes a list of at least one Case, such as read_cases(path) gives.")
    [(name, count)] = Counter(case.id for case in listed).most_common(1)
    if count > 1:
        raise HarnessError(f'{count} cases have the id "{printable(name, 60)}". Give each its own.')
    if screen is not None and any(case.question.type != "noul" for case in listed):
        raise HarnessError("A rail is measured on yes/no cases. Use read_cases(path, question=rail.question).")
    return listed


def _identities(cases: Sequence[Case], numbered: Collection[str]) -> dict[str, str]:
    """A question that most cases share is the prompt, which may change. Any other is part of its case."""
    questions = [json.dumps(case.question.instructions) for case in cases]
    [(prompt, count)] = Counter(questions).most_common(1)
    members: dict[str, list[str]] = defaultdict(list)
    for case, question in zip(cases, questions, strict=True):
        is_prompt = question == prompt and 2 * count > len(cases)
        members[case.sample].append(json.dumps([case.state, None if is_prompt else question], sort_keys=True))
    samples = ({"id": None if name in numbered else name, "cases": sorted(texts)} for name, texts in members.items())
    return dict(zip(members, identities(samples), strict=True))


def _with_rules(question: Question, rules: str) -> Question:
    own = question.instructions
    if not rules or not own:
        return replace(question, instructions=rules) if rules else question
    return replace(question, instructions=f"{rules}\n{own}" if isinstance(own, str) else [rules, own])


def _conclude(builder: EpisodeBuilder, results: Sequence[Result], *, of_rail: bool) -> None:
    precision = builder.settings.get("precision", DEFAULT_PRECISION)
    found = metrics.common(results, builder.trajectory, builder.client.log.calls, precision)
    if of_rail:
        found |= metrics.of_rail(results)
    builder.metrics = found
    builder.samples = metrics.samples(results)
    builder.unanswered = metrics.unanswered(results)
    builder.score = fmean(builder.samples.values())
    builder.rounds = metrics.rounds(results)
    builder.partial = bool(found["skipped"])
    builder.notes += _notes(found)
    _mark_unsteady(builder.trajectory, results)


def _notes(found: metrics.Metrics) -> list[str]:
    notes = []
    if found["skipped"]:
        notes.append(
            f"PARTIAL: stopped after {found['observed']} requests and skipped {found['skipped']}; "
            "a case that wasn't reached counts as wrong"
        )
    if found["failures"]:
        notes.append(f"{found['failures']} of {found['observed']} requests failed, and count as wrong")
    if found["reordered"]:
        notes.append(
            f"invariant to the order of the options: {found['invariant']}/{found['reordered']} cases, "
            f"{found['invariant_correct']} of them right"
        )
    if found["stable"] is not None:
        correct = ", ".join(str(found[f"correct.pass.{number + 1}"]) for number in range(PASSES))
        notes.append(f"the same answer in every pass: {found['stable']}/{found['cases']} cases (right: {correct})")
    if "withheld" in found:
        failed = f", {found['withheld_on_failure']} because the model failed" if found["withheld_on_failure"] else ""
        notes.append(
            f"the rail withheld {found['withheld']} texts{failed}: precision {found['caught']}/{found['withheld']}, "
            f"recall {found['caught']}/{found['planted']}; {found['uncertain_share']:.0%} passed as uncertain"
        )
    return notes


def _mark_unsteady(trajectory: list[Step], results: Sequence[Result]) -> None:
    """The trajectory holds the first pass alone, so it says which answers didn't hold afterwards."""
    remarks = {"measured": "changes between passes", "order": "changes with the order of the options"}
    keys: dict[tuple[str, str], set[str | None]] = {}
    for result in results:
        if result.reached and result.decision.error is None:
            keys.setdefault((result.request.phase, result.request.case.id), set()).add(result.decision.key)
    graded = (result.request.case.id for result in results if result.request.is_graded)
    for position, (step, case) in enumerate(zip(trajectory, graded, strict=True)):
        if changes := [remark for phase, remark in remarks.items() if len(keys.get((phase, case), ())) > 1]:
            trajectory[position] = replace(step, note="; ".join(filter(None, [step.note, *changes])))
