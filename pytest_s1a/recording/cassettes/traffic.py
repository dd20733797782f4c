"""One episode's traffic: replayed from a cassette, or recorded into one."""

from __future__ import annotations

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_s1a.core.errors import CassetteError
from pytest_s1a.core.text import digest
from pytest_s1a.http.endpoints import HostedModel
from pytest_s1a.http.masking import MASK
from pytest_s1a.http.post import CANCELLED, Response
from pytest_s1a.http.transport import APART, TOOL_HTTP
from pytest_s1a.recording.cassettes import diff
from pytest_s1a.recording.cassettes.cassette import (
    Cassette,
    Interaction,
    dump_response,
    parse_interaction,
)
from pytest_s1a.wires.wire import Wire

if TYPE_CHECKING:
    from pytest_s1a.recording.cassettes.store import CassetteStore

_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class CassetteFile:
    """A cassette's place, and how requests are matched there."""

    store: CassetteStore
    name: str
    normalize: Callable[[str], str]

    @property
    def journal(self) -> str:
        return f"{self.name}.journal"

    def key(self, request: str) -> bytes:
        """Return what two requests that match have in common: their JSON, whatever its key order or spacing."""
        masked = self.normalize(request)
        try:
            body = msgspec.json.decode(masked, type=dict)
            # A choice's options are the keys of an object, and their order is a part of the question.
            orders = {name: list(one.get("criteria") or ()) for name, one in dict(body.get("questions") or {}).items()}
            return msgspec.json.encode([body, orders], order="sorted")
        except (msgspec.DecodeError, ValueError, TypeError, AttributeError, RecursionError):  # a mask may leave no JSON
            return masked.encode(errors="replace")

    def remove_calls(self, calls: Sequence[Interaction]) -> None:
        cassette = Cassette.parse(self.store.read(self.name) or b"")
        gone = Counter(map(_line_of, calls))
        kept = []
        for call in reversed(cassette.interactions):  # of several that are alike, a replay uses the first ones
            gone[_line_of(call)] -= 1
            if gone[_line_of(call)] < 0:
                kept.append(call)
        self.store.write(self.name, replace(cassette, interactions=kept[::-1]).dump())


@dataclass
class Playback:
    """One request on its way. Without a `recorded` response it is to go out."""

    recorded: Response | None = None
    keep: Callable[..., None] = lambda response, *, answered: None
    answered: bool = False  # known of a replayed one
    may_end: Callable[[], bool] = lambda: True  # not before the calls that overlapped it have begun
    check_times_out: Callable[[float], None] = lambda limit: None  # raises unless the recording ran out of that time


class Passthrough:
    """Calls go out, and nothing is kept."""

    stand_in: str | None = None
    file: CassetteFile | None = None
    holds_answers = False
    replays = False  # whether no call goes out
    is_partial = False  # the episode gave up before its last sample, which interrupts a recording

    def __init__(self, models: Mapping[str, HostedModel]) -> None:
        self.models = models

    def given(self, body: Mapping[str, Any]) -> Passthrough:
        """Return the traffic for an episode that makes this request."""
        return self

    def has(self, target: str, request: str) -> bool:
        return False

    def begin(self, target: str, request: str, wire: Wire | None) -> Playback:
        return Playback()

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[str, str]) -> str | None:
        """End the episode, and return the digest of its cassette, if it has one."""
        return None

    def unused_calls(self) -> list[Interaction]:
        """Return what the episode didn't ask of a cassette of many samples."""
        return []


class Recorder(Passthrough):
    """Answers are journalled as they come. Neither those in the journal nor the `earlier` ones are asked for again.

    With `keeps_journal`, the journal stays until the run has ended, so that an interrupted one can take it up.
    """

    file: CassetteFile

    def __init__(
        self,
        models: Mapping[str, HostedModel],
        file: CassetteFile,
        earlier: Sequence[Interaction] = (),
        *,
        keeps_journal: bool = False,
    ) -> None:
        super().__init__(models)
        self.file = file
        self.earlier = earlier
        self._keeps_journal = keeps_journal
        self.grows: Replayer | None = None  # the cassette that only gains calls, and loses none
        self._calls: list[Interaction | None] = []  # in the order in which they began
        self._known: dict[str, deque[Response]] = defaultdict(deque)
        # An answer may be in both, and then counts once. Two in the journal were both paid for, however alike.
        unmatched: Counter[tuple[str, float, str]] = Counter()
        for call in earlier:
            self._known[key := self._key(call.target, call.request)].append(call.response)
            unmatched[key, call.response.seconds, call.response.body] += 1
        self._old = {id(call.response) for call in earlier}
        for line in (file.store.read(file.journal) or b"").splitlines():
            try:
                entry = json.loads(line)
                known = self._known[entry["request"]]
                response = parse_interaction("", entry["response"]).response
            except (ValueError, KeyError, TypeError, RecursionError):
                continue  # a line cut short by a crash is asked for again
            if unmatched[answer := (entry["request"], response.seconds, response.body)]:
                unmatched[answer] -= 1
            else:
                known.append(response)
        self.holds_answers = bool(self._known)

    def has(self, target: str, request: str) -> bool:
        return bool(self._known.get(self._key(target, request)))

    def begin(self, target: str, request: str, wire: Wire | None) -> Playback:
        key = self._key(target, request)
        place = len(self._calls)
        recorded = self._known[key].popleft() if self._known.get(key) else None
        self._calls.append(None)

        def keep(response: Response, *, answered: bool) -> None:
            on_wire = response if response.wire is wire else replace(response, wire=wire)
            self._calls[place] = Interaction(target, request, on_wire, answered, len(self._calls) - place - 1)
            if answered and recorded is None:
                # The failed tries before it aren't journalled, so neither is the pause that they caused.
                stored = dump_response(Interaction(target, request, replace(response, pause=0.0), answered))
                self.file.store.append(self.file.journal, json.dumps({"request": key, "response": stored}))

        if recorded is not None and recorded.wire is not wire:  # a journal doesn't keep it
            recorded = replace(recorded, wire=wire)
        return Playback(recorded, keep)

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[str, str]) -> str | None:
        calls = [call for call in self._calls if call is not None]
        if self.grows is not None:
            calls = [
                *self.earlier,
                *(replace(call, overlaps=0) for call in calls if id(call.response) not in self._old),
            ]
            if calls == self.grows.cassette.interactions and status == self.grows.cassette.status:
                return self.grows.digest
        if not calls:
            return None
        used = {call.target for call in calls}
        models = {
            target: replace(who, answered=answered_by.get(target))
            for target, who in self.models.items()
            if APART not in target or target in used
        }
        text = Cassette(models, calls, status, timeout, datetime.now(UTC).date().isoformat()).dump()
        self.file.store.write(self.file.name, text)
        if not self._keeps_journal:
            self.file.store.remove(self.file.journal)
        elif not self.is_partial:
            self.file.store.remove_after_run(self.file.journal)
        return _fingerprint(text.encode())

    def unused_calls(self) -> list[Interaction]:
        left = {id(response) for responses in self._known.values() for response in responses}
        return [call for call in self.earlier if id(call.response) in left] if self.grows else []

    def _key(self, target: str, request: str) -> str:
        return digest(self.models[target].origin.encode() + self.file.key(request))


class Replayer(Passthrough):
    """A request matches on its JSON and its occurrence."""

    file: CassetteFile
    holds_answers = True
    replays = True

    def __init__(self, file: CassetteFile, content: bytes, command: str, stand_in: str | None = None) -> None:
        self.file = file
        self.stand_in = stand_in
        self._command = command
        try:
            self.cassette = Cassette.parse(content)
        except ValueError as problem:
            raise self.error(f"is damaged: {problem}. Restore it from version control, or record it again") from None
        super().__init__(self.cassette.models)
        self.digest = _fingerprint(content)
        self.lacks_only_new_samples = False
        self._unplayed: dict[tuple[str, bytes], deque[int]] = defaultdict(deque)
        for position, call in enumerate(self.cassette.interactions):
            self._unplayed[call.target, file.key(call.request)].append(position)
        self._begun: set[int] = set()

    def has(self, target: str, request: str) -> bool:
        return bool(self._unplayed.get((target, self.file.key(request))))

    def begin(self, target: str, request: str, wire: Wire | None) -> Playback:
        if not (positions := self._unplayed.get((target, self.file.key(request)))):
            return self._missing(target, request)
        call = self.cassette.interactions[position := positions.popleft()]
        self._begun.add(position)
        # Independent samples may be left out or come in any order.
        overlapped = range(position, position + (0 if self.lacks_only_new_samples else call.overlaps) + 1)
        return Playback(
            call.response,
            answered=call.answered,
            may_end=lambda: self._begun.issuperset(overlapped),
            check_times_out=self._check_times_out,
        )

    def _check_times_out(self, limit: float) -> None:
        # With more time than the recording had, nobody knows how the episode would have gone on.
        if self.cassette.status != "timeout" or limit > (self.cassette.timeout or 0.0):
            raise self.error("ends where its episode ran out of time. Record it again with this timeout")

    def _missing(self, target: str, request: str) -> Playback:
        left = [positions[0] for (other, _), positions in self._unplayed.items() if positions and other == target]
        if not left and self.cassette.status == "timeout":
            return Playback(Response(0.0, failure=CANCELLED), check_times_out=self._check_times_out)
        if self.lacks_only_new_samples:
            self._command = self._command.replace("--s1a-http=record", "--s1a-http=auto")
            raise self.error("lacks the cases that are new or changed. With the model's key, record only those")
        if not left:
            raise self.lacks_call(target)
        # As they were matched: a difference that is masked would hide the one that isn't.
        recorded, request = map(self.file.normalize, (self.cassette.interactions[min(left)].request, request))
        advice = "If the change is meant, record it again"
        if recorded.count(MASK) != request.count(MASK):
            advice = f"{MASK} is a credential. Set its variable as when recording, to any value such as placeholder-1"
            advice += ". If the change is another, record it again"
        elif diff.is_volatile(recorded, request):
            advice = (
                "The request changes from run to run (a time, an id or a port), so recording again won't help. Keep "
                "that out of the request, or mask it in the hook pytest_s1a_normalize_request. To record again anyway"
            )
        raise self.error(f"has no such request (- recorded, + now):\n{diff.describe(recorded, request)}\n{advice}")

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[str, str]) -> str:
        return self.digest

    def unused_calls(self) -> list[Interaction]:
        left = (position for positions in self._unplayed.values() for position in positions)
        return [self.cassette.interactions[position] for position in left] if self.lacks_only_new_samples else []

    def lacks_call(self, target: str) -> CassetteError:
        role, is_apart, _ = target.rpartition(APART)
        called = (
            f'the role "{role}"' if role else "a model that isn't under test" if is_apart else f"the {target} model"
        )
        called = "a tool's server" if target == TOOL_HTTP else called
        return self.error(f"holds no further call to {called}: the episode has changed. Record it again")

    def error(self, problem: str) -> CassetteError:
        return CassetteError(f"{self.file.store.show(self.file.name)} {problem}:\n  {self._command}")


def _line_of(call: Interaction) -> tuple[str, float]:
    return call.request, call.response.seconds


def _fingerprint(content: bytes) -> str:
    """Return a digest that is the same for a checkout with CRLF line ends."""
    return digest(content.replace(b"\r\n", b"\n"))[:_DIGEST_LENGTH]
