"""An episode while it is being played. A runner fills it in; `finish` freezes it."""

from __future__ import annotations

import json
import math
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TextIO

from pytest_s1a.core.episode import Conditions, Episode, RowKey, Status, Step
from pytest_s1a.core.errors import ModelError, NotApplicable, S1AError, SetupError, WrongAnswer
from pytest_s1a.core.settings import Setup
from pytest_s1a.core.text import printable
from pytest_s1a.decide.router import Router
from pytest_s1a.http.transport import role_of
from pytest_s1a.recording.attribution import Attribution, answerers
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.recording.clock import OutOfTime
from pytest_s1a.recording.timeouts import cause_of_timeout
from pytest_s1a.runners.transcript import Transcript

_MAX_ERROR_CHARACTERS = 500


class EpisodeBuilder:
    def __init__(
        self,
        setup: Setup,
        row: RowKey,
        seed: int,
        router: Router,
        *,
        trial: int = 1,
        normalize: Callable[[str], str] = str,
        frames_wanted: bool = False,
        headed: bool = False,
    ) -> None:
        client = router.client
        assert isinstance(client, RecordedClient)
        self._setup, self.row, self.seed, self.client = setup, row, seed, client
        self._trial = trial
        self.scenario, self.rules, self.settings, self.data = setup.scenario, setup.rules, setup.settings, setup.data
        self.frames_wanted, self.headed = frames_wanted, headed
        self.clock, self.router = client.clock, router
        self.terminal: TextIO | None = None  # for a progress bar, where someone is watching

        self.status: Status = "done"
        # An episode that fails before it has a score earns the lowest one.
        self.score = float(self.scenario.score_range[0]) if self.scenario.score_range else 0.0
        self.samples: dict[str, float] | None = None
        self.metrics: dict[str, float | None] = {}
        self.steps = 0
        self.trajectory: list[Step] = []
        self.transcript = Transcript(self.storable, normalize)
        self.score_texts: dict[str, str] = {}
        self.timeline: list[dict[str, float]] = []
        self.rounds: list[float] = []
        self.frames: list[str] = []
        self.notes: list[str] = []
        self.log: list[str] = []
        self.partial = self.queued = False
        self.identities = {str(seed): setup.identities[seed]} if setup.identities else {}
        self.unanswered: list[str] | None = None  # None: all of the samples, if a failure ended the episode
        self._is_unanswered = False
        self.error: str | None = None
        self.error_kind: Literal["model", "harness"] | None = None
        self._started_at = datetime.now(UTC)

    def require_rule(self) -> None:
        if self.client.is_rule and self.scenario.rule is None:
            raise NotApplicable(f"{self.scenario.name} has no rule.")

    def count(self, metric: str, more: int = 1) -> None:
        self.metrics[metric] = (self.metrics.get(metric) or 0) + more

    def storable(self, text: str) -> str:
        """Make a text fit to keep. A tool may print the environment, keys included, or a name that is no valid text."""
        return self.client.transport.mask(text).encode(errors="replace").decode()

    def add_step(self, step: Step, **profile: float) -> None:
        self.trajectory.append(step)
        self.timeline.append({"at": self.clock.now(), **profile})
        self.client.log.step = len(self.trajectory)

    @asynccontextmanager
    async def playing(self, timeout: float | Literal["scenario"] | None = "scenario") -> AsyncIterator[None]:
        """Run the clock. A timeout or an error becomes the status, and the code after the block goes on."""
        try:
            async with self.clock.running(self.scenario.timeout if timeout == "scenario" else timeout):
                yield
        except OutOfTime:
            if self.error is None:
                self.status = "timeout"
        except (SetupError, NotApplicable):
            raise
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception, culprit: str = "") -> None:
        """The first error stands, except that the harness's outranks a model's. `culprit` names who raised it."""
        kind: Literal["model", "harness"] = "model" if isinstance(error, ModelError) else "harness"
        self.status = "error"
        self._is_unanswered |= kind == "model" and not isinstance(error, WrongAnswer)
        if self.error_kind in (kind, "harness"):
            return
        self.error_kind = kind
        if isinstance(error, S1AError):
            self.error = str(error)
            return
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith((str(Path(__file__).parents[1]), "<"))]
        where = f" ({Path(theirs[-1].filename).name}:{theirs[-1].lineno})" if theirs else ""
        message = self.client.transport.mask(f"{type(error).__name__}: {error}")
        self.error = (culprit and f"{culprit} raised ") + printable(message, _MAX_ERROR_CHARACTERS) + where
        self.log.append("".join(traceback.format_exception(error)))

    def finish(self) -> Episode:
        """Freeze the episode, and write its cassette if it was being recorded."""
        client = self.client
        for fault in client.log.faults:
            if isinstance(fault, SetupError | NotApplicable):
                raise fault
            self.fail(fault)
        ended = self.status  # in the cassette, which has to time out again
        if ended == "timeout" and (cause := cause_of_timeout(self.clock.limit, list(client.log.calls))):
            self.fail(ModelError(f"time ran out on a failing server: {cause}"))
        elif self.error is not None:
            ended = self.status = "error"
        samples = {str(self.seed): self.score} if self.samples is None else self.samples
        ends = self.scenario.score_range
        if ends and (outside := [score for score in samples.values() if not ends[0] <= score <= ends[1]]):
            self.fail(S1AError(f"the score {outside[0]:g} lies outside score_range {ends}. Correct one of the two."))
        if self.samples is None and self.trajectory and not self.transcript.prompts:
            self.transcript.note_view(self.trajectory[0].state, self.trajectory[0].options)
        attribution = Attribution(client)
        return Episode(
            *self.row,
            answered_by=attribution.answered_by,
            source=attribution.source,
            seed=self.seed,
            trial=self._trial,
            status=self.status,
            score=float(self.score),
            samples={name: float(score) for name, score in samples.items()},
            steps=self.steps,
            seconds=self.clock.now(),
            metrics=_plain_numbers(self.metrics),
            trajectory=tuple(map(self._without_keys, self.trajectory)),
            calls=tuple(client.log.calls),
            role_calls=tuple(client.apart.log.calls),
            error=self.error and client.transport.mask(self.error),
            error_kind=self.error_kind,
            partial=self.partial,
            queued=self.queued,
            custom_endpoint=attribution.custom_endpoint,
            cassette=self._seal(ended),
            conditions=self._conditions(attribution.identity),
            started_at=self._started_at.isoformat(),
            rounds=tuple(self.rounds),
            timeline=tuple(self.timeline),
            frames=tuple(self.frames),
            notes=tuple(dict.fromkeys(map(client.transport.mask, [*self.notes, *attribution.notes]))),
            identities={name: one for name, one in self.identities.items() if name in samples},
            unanswered=tuple((samples if self._is_unanswered else ()) if self.unanswered is None else self.unanswered),
            prompts=self.transcript.prompts,
            conversation=tuple(self.transcript.messages),
            tools=self.transcript.tools,
            score_texts=self.score_texts,
            log=client.transport.mask("\n".join(self.log)),
        )

    def _seal(self, status: str) -> str | None:
        """The digest of the episode's cassette, if it has one."""
        if (traffic := self.client.connection.opened) is None:
            return None
        traffic.is_partial = self.partial and status == "error"
        timeout = self.clock.limit if math.isfinite(self.clock.limit) else None
        answered_by = {name: answerers(self.client.log.calls, role_of(name)) for name in self.client.transport.called}
        return traffic.seal(status, timeout, answered_by)

    def _without_keys(self, step: Step) -> Step:
        """An environment may show a key, for instance when it prints the process's variables."""
        text = json.dumps([step.state, step.options, step.note], default=dict) if self.client.transport.mask else ""
        if (masked := self.client.transport.mask(text)) == text:
            return step
        state, options, note = json.loads(masked)
        return replace(step, state=state, options=options, note=note)

    def _conditions(self, model: Mapping[str, Any]) -> Conditions:
        scenario = self.scenario
        budget = {
            "max_steps": scenario.max_steps,
            "timeout": float(scenario.timeout),
            "stall_after": scenario.stall_after,
        }
        roles = {"roles": dict(scenario.roles)} if scenario.roles else {}
        return Conditions(
            settings=_finite({"rules": self.rules, **budget, **roles, **self.settings}),
            model=_finite(model),
            score_range=scenario.score_range and (float(scenario.score_range[0]), float(scenario.score_range[1])),
            directions=dict(scenario.directions),
            data_name=self.data.name if self.data else None,
            data_sha256=self._setup.data_sha256,
            data_size=self._setup.sample_count,
        )


def _finite(settings: Mapping[str, Any]) -> Any:
    """Return settings as JSON can hold them: an infinite limit, say, becomes a word."""
    return json.loads(json.dumps(settings, default=str), parse_constant=str)


def _plain_numbers(metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    """numpy's numbers can't cross between processes."""
    return {name: value if value is None or type(value) is int else float(value) for name, value in metrics.items()}
