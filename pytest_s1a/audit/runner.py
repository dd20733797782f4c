"""The runner behind `audit`: logged calls through the router, with the logged answers as the reference."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_s1a.audit import learning
from pytest_s1a.audit.episode import fill_episode
from pytest_s1a.audit.figures import Audit, JudgedCall, SiteAudit
from pytest_s1a.audit.judging import Judgement, add_chat, judge, menu_of, unasked
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.audit.survey import Files, Survey, watched_survey
from pytest_s1a.core.episode import Role, total
from pytest_s1a.core.errors import ModelError, NotApplicable, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.sites import ConfiguredSites
from pytest_s1a.decide.turn import SiteSettings
from pytest_s1a.models.learnt import folds
from pytest_s1a.models.learnt.file import SiteModel
from pytest_s1a.models.learnt.text_model import TextModel
from pytest_s1a.models.local.embed import Embed
from pytest_s1a.recording import runtime, skipping
from pytest_s1a.recording.attribution import Attribution, answerers
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.report.notes import plural
from pytest_s1a.runners.concurrency import advice_after, advice_on, in_flight, note_congestion, number_steps, run_each
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.progress import progress

_NEEDS_COPIES = "hardly any of its answers can be given without writing or copying a value"
_NO_LOOKUP_RECURS = "too few of its conversations have a look-up whose arguments stand in the same place"


@dataclass(frozen=True)
class Audited:
    """`heads` have seen none of the `held_out` calls."""

    audit: Audit
    heads: Mapping[str, SiteModel]
    held_out: Sequence[SampledCall]


async def audit(builder: EpisodeBuilder, files: Files, *, sites_of: str | None = None, concurrency: int = 1) -> None:
    """`sites_of` names a model whose sites, labels and thresholds stand for one that has none of its own."""
    client = builder.client
    settings = builder.settings
    model = client.settings
    if sites_of is not None and not model.sites:
        other = client.registry.settings(sites_of)
        if not other.sites:
            raise SetupError(f'sites_of: "{other.name}" has no sites. Name the model that s1a audit --write made.')
        model = replace(model, sites=other.sites, copy_arguments=other.copy_arguments)
    if settings["limit"] < 0:
        raise SetupError(f"{builder.scenario.name}: the setting limit is a number of conversations, or 0 for all.")
    _check_model(client)
    prices = LogPrices(client.registry.chat_models())
    options = {"margin": settings["margin"], "limit": settings["limit"], "seed": builder.seed}
    survey = await runtime.call(lambda: watched_survey(files, model, prices, builder.terminal, **options))
    await run_audit(builder, survey, with_chat=settings["chat"], concurrency=concurrency)


async def run_audit(builder: EpisodeBuilder, survey: Survey, *, with_chat: bool, concurrency: int) -> Audited:
    """A model whose settings have sites is held to them. For any other, the thresholds are searched."""
    client = builder.client
    _check_model(client)
    if client.connection.traffic.holds_answers:
        client.connection.allow_new_samples(holds_some=True)
    if with_chat:
        if not any(site.is_table for site in survey.audit.sites):
            raise SetupError("A chat model is for a table's rows, and a log holds its answers already. Leave it out.")
        client.chat_model("a table's rows")

    run = _Run(builder, survey, concurrency)
    with ExitStack() as stack:
        if isinstance(embed := client.backend, Embed):
            stack.enter_context(embed.remembering())
            await (run.leave_out_seen() if survey.settings.sites else run.learn(embed))
        run.leave_out_unjudged()
        async with builder.playing(None):
            await run.ask()
            if with_chat:
                await run.ask_chat()
    return run.conclude()


def _check_model(client: RecordedClient) -> None:
    if not client.decides or client.is_rule:
        raise NotApplicable(f'An audit needs a decision model, and "{client.settings.name}" is none. Try embed.')


class _Run:
    """Calls go by their place in the survey."""

    def __init__(self, builder: EpisodeBuilder, survey: Survey, concurrency: int) -> None:
        self._concurrency = concurrency
        self._builder = builder
        self._client = builder.client
        self._survey = survey
        self._calls = dict(enumerate(survey.calls))
        self._configured = ConfiguredSites(survey.settings, self._client.heads)
        self._models: dict[str, learning.SiteModels] = {}
        self._unlearnt: dict[str, str] = {}  # why a site has nothing to learn, by its key
        self._named_groups: dict[str, dict[int, str]] = {}
        self._encoder_seconds: dict[int, float] = {}
        self._judgements: dict[int, Judgement] = {}
        self._notes: list[str] = []
        self._copy = survey.settings.copy_arguments
        open_sites = {site.key for site in survey.audit.sites if site.obstacle is None}
        self._to_ask = {at: call for at, call in self._calls.items() if call.site in open_sites and call.is_whole}

    def _progress(self, title: str, steps: int) -> AbstractContextManager[Callable[[], None]]:
        return progress(self._builder.terminal, title, steps)

    async def learn(self, embed: Embed) -> None:
        for key, calls in self._by_site.items():
            if len({call.conversation for call in calls.values()}) >= learning.MIN_CONVERSATIONS:
                await self._learn_site(embed, self._survey.sites[key], calls)

    async def _learn_site(self, embed: Embed, site: Site, calls: Mapping[int, SampledCall]) -> None:
        listed = list(calls.values())
        roles = await runtime.call(learning.text_roles, site, listed)
        texts = await self._learn_texts(embed, site, calls, roles) if roles else []
        lookups = []
        if site.form.read_only:
            groups = list(self._groups(site.key).values())
            with self._progress(f"learning the look-ups of {site.name}", folds.FITS) as advance:
                lookups = await runtime.call(learning.fit_lookups, site, listed, groups, advance)
        if texts or lookups:
            self._models[site.key] = learning.combine(texts, roles, lookups)
        elif not roles:
            self._unlearnt[site.key] = _NO_LOOKUP_RECURS if site.form.read_only else _NEEDS_COPIES
            for at in calls:
                del self._to_ask[at]
        else:
            count = len({learning.text_of(call).wording() for call in listed})
            self._notes.append(
                f"{printable(site.name, 80)}: apart from numbers, dates and ids, it has {plural(count, 'text')}, "
                "too few to learn from some and be judged on others. The option nearest to the text was taken."
            )

    async def _learn_texts(
        self, embed: Embed, site: Site, calls: Mapping[int, SampledCall], roles: Collection[str]
    ) -> list[TextModel]:
        groups = self._groups(site.key)
        lessons = {}
        with self._progress(f"reading {site.name}", len(calls)) as advance:
            for at, call in calls.items():
                menu = menu_of(call, site, copy=self._copy)
                if not menu.turn.obstacle and menu.turn.last_role in roles and menu.is_worth_asking:
                    lessons[at] = learning.lesson_of(call, menu, groups[at])
                advance()
                await asyncio.sleep(0)  # for Ctrl-C
        texts = {at: lesson.text for at, lesson in lessons.items()}
        with self._progress(f"encoding {site.name}", len(set(texts.values()))) as advance:
            await runtime.call(embed.remember, texts.values(), advance)
        with self._progress(f"learning {site.name}", folds.FITS) as advance:
            models: list[TextModel] = await runtime.call(
                learning.fit_texts, embed, list(lessons.values()), groups.values(), advance
            )
        if models:
            known = embed.remembered
            self._encoder_seconds |= {at: known[text].saved_seconds for at, text in texts.items() if text in known}
        return models

    def leave_out_unjudged(self) -> None:
        self._calls = {at: call for at, call in self._calls.items() if call.is_judged}
        self._to_ask = {at: call for at, call in self._to_ask.items() if call.is_judged}

    async def leave_out_seen(self) -> None:
        self.leave_out_unjudged()
        for key, calls in self._by_site.items():
            if heads := self._client.heads.get(key):
                for at, is_seen in zip(calls, learning.were_learnt(list(calls.values()), heads), strict=True):
                    if is_seen:
                        del self._calls[at], self._to_ask[at]
        if left_out := self._survey.audit.sampled_calls - len(self._calls):
            self._notes.append(f"{left_out:,} calls aren't judged, since the heads were fitted on their text.")

    @cached_property
    def _by_site(self) -> dict[str, dict[int, SampledCall]]:
        found: dict[str, dict[int, SampledCall]] = defaultdict(dict)
        for at, call in self._to_ask.items():
            found[call.site][at] = call
        return found

    def _groups(self, key: str) -> dict[int, str]:
        if key not in self._named_groups:
            calls = self._by_site[key]
            names = learning.groups_of(list(calls.values()), self._survey.sites[key])
            self._named_groups[key] = dict(zip(calls, names, strict=True))
        return self._named_groups[key]

    def _settings(self, at: int) -> SiteSettings:
        call = self._calls[at]
        models = self._models.get(call.site)
        heads = models.by_fold[folds.fold_of(self._groups(call.site)[at])] if models else None
        found = replace(self._survey.sites[call.site].settings, heads=heads)
        return replace(self._configured.by_key.get(call.site, found), slots=call.slots)

    async def ask(self) -> None:
        async def ask_one(at: int) -> Judgement:
            call = self._calls[at]
            return await judge(self._client, call, self._survey.sites[call.site], self._settings(at), copy=self._copy)

        await self._each("decision", list(self._to_ask), ask_one)
        await skipping.sleep(sum(map(self._saved_seconds, self._judgements)))

    async def ask_chat(self) -> None:
        async def ask_one(at: int) -> Judgement:
            call = self._calls[at]
            return await add_chat(self._client, call, self._survey.sites[call.site], self._judgements[at])

        rows = [at for at, one in self._judgements.items() if self._calls[at].is_label and not one.error]
        await self._each("chat", sorted(rows), ask_one)

    async def _each(self, role: Role, places: Sequence[int], ask: Callable[[int], Awaitable[Judgement]]) -> None:
        client, wanted = self._client, self._concurrency
        name = (client.chat_settings if role == "chat" else client.settings).name
        with progress(
            self._builder.terminal, f"asking {name}", len(places), advice_on(client, wanted, role)
        ) as advance:

            async def work(at: int) -> None:
                self._judgements[at] = judgement = await ask(at)
                if judgement.error:
                    self._builder.fail(ModelError(f"{printable(self._calls[at].place, 120)}: {judgement.error}"))
                advance()

            await run_each(client, places, work, in_flight(client, wanted, role))
        self._note(advice_after(client, wanted, role))

    def _note(self, remarks: Sequence[str]) -> None:
        for remark in remarks:
            self._notes += [] if (note := f"{remark[0].upper()}{remark[1:]}.") in self._notes else [note]

    def conclude(self) -> Audited:
        builder, client, survey = self._builder, self._client, self._survey
        self._note(note_congestion(builder))
        judged = {at: self._judged(at, call) for at, call in self._calls.items()}
        if builder.queued:  # no saving of time can be claimed
            judged = {at: replace(call, chat_seconds=None) for at, call in judged.items()}
        by_site = defaultdict(list)
        for at, call in self._calls.items():
            by_site[call.site].append(judged[at])
        who = Attribution(client)
        result = replace(
            survey.audit,
            sites=[self._site(one, by_site[one.key]) for one in survey.audit.sites],
            model=client.settings.name,
            answered_by=who.answered_by,
            mark="stand-in" if who.source == "stand-in" else "custom endpoint" if who.custom_endpoint else "",
            chat_model=answerers(client.log.calls, "chat") or None,
            cost_usd=total(call.cost_usd for call in client.log.calls if call.source != "local"),
            error=builder.error and client.transport.mask(builder.error),
        )
        result = replace(result, notes=[*survey.audit.notes, *self._notes, *self._learning_notes(result)])
        asked = [at for at, call in judged.items() if call.handling != "unasked"]
        self._correct_ledger(asked)
        fill_episode(builder, result, [(self._calls[at], judged[at]) for at in asked])
        served = {key: models.served for key, models in self._models.items()}
        return Audited(result, served, [] if survey.settings.sites else self._held_out())

    def _site(self, site: SiteAudit, judged: Sequence[JudgedCall]) -> SiteAudit:
        is_learned = site.key in self._models or site.key in self._client.heads
        asks_model = any(call.seconds for call in judged)
        return replace(
            site,
            judged=judged,
            obstacle=self._unlearnt.get(site.key, site.obstacle),
            is_learned=is_learned,
            is_untrained=isinstance(self._client.backend, Embed) and asks_model and not is_learned,
            held_from=self._configured.by_key.get(site.key, SiteSettings(None)).escalate_from,
        )

    def _held_out(self) -> list[SampledCall]:
        """Return the calls for a gate: those that the served model hasn't learnt, or without one, a fifth."""
        found = []
        for key, calls in self._by_site.items():
            groups = {} if key in self._unlearnt else self._groups(key)
            names = sorted(set(groups.values()))
            chosen = folds.kept_back(names) if key in self._models else set(names[::5])
            found += [calls[at] for at, name in groups.items() if name in chosen and calls[at].is_judged]
        return found

    def _judged(self, at: int, call: SampledCall) -> JudgedCall:
        if (judgement := self._judgements.get(at)) is None:  # an error in the harness has ended the run
            return replace(unasked(call).call, handling="failed" if at in self._to_ask else "unasked")
        return replace(judgement.call, seconds=judgement.call.seconds + self._saved_seconds(at))

    def _saved_seconds(self, at: int) -> float:
        """A vector that was remembered from learning takes production its time on every request."""
        return sum(entry.source == "local" for entry in self._judgements[at].ledger) * self._encoder_seconds.get(
            at, 0.0
        )

    def _correct_ledger(self, asked: Sequence[int]) -> None:
        log = self._client.log
        number_steps(log, [self._judgements[at].ledger if at in self._judgements else () for at in asked])
        calls = list(log.calls)
        log.calls.clear()
        for call in calls:
            more = self._encoder_seconds.get(asked[call.step], 0.0) if asked and call.source == "local" else 0.0
            log.add(replace(call, seconds=call.seconds + more, waited=call.waited + more))

    def _learning_notes(self, result: Audit) -> list[str]:
        if not isinstance(self._client.backend, Embed):
            return []
        few = [
            s.name
            for s in result.sites
            if s.asked and not s.is_learned and s.conversations < learning.MIN_CONVERSATIONS
        ]
        if not few:
            return []
        return [
            f"Too few examples to learn from (under {learning.MIN_CONVERSATIONS} {result.sites[0].sample_word}s), "
            f"so the option nearest to the text was taken: {printable(', '.join(few), 160)}."
        ]
