"""One episode's traffic: replayed from a cassette, or recorded into one."""

from __future__ import annotations

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pytest_s1a.core.episode import Role
from pytest_s1a.core.errors import CassetteError
from pytest_s1a.core.text import digest
from pytest_s1a.transport.cassettes import diff
from pytest_s1a.transport.cassettes.cassette import (
    Cassette,
    Interaction,
    RecordedModel,
    dump_response,
    parse_interaction,
)
from pytest_s1a.transport.cassettes.store import CassetteStore
from pytest_s1a.transport.http import Response

CANCELLED = "cancelled before the reply came"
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


class Passthrough:
    """Calls go out, and nothing is kept."""

    stand_in: str | None = None

    def __init__(self, models: Mapping[Role, RecordedModel]) -> None:
        self.models = models

    def look_up(self, role: Role, request: str, timeout: float) -> Response | None:
        """The recorded response, or None if the call is to go out."""
        return None

    def keep(self, role: Role, request: str, response: Response, *, answered: bool) -> None:
        """Take note of a call that went out, or that `look_up` answered."""

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[Role, str]) -> str | None:
        """The episode is over. Returns the digest of its cassette, if it has one."""
        return None


class Recorder(Passthrough):
    """Answers are journalled as they come.

    What an interrupted run left in the journal isn't asked for again, and neither is what was answered in `failed`,
    the cassette of an episode that ended in an error.
    """

    def __init__(
        self, models: Mapping[Role, RecordedModel], file: CassetteFile, failed: Cassette | None = None
    ) -> None:
        super().__init__(models)
        self._file = file
        self._interactions: list[Interaction] = []
        self._answered: Counter[str] = Counter()
        self._journal: dict[tuple[str, int], Response] = {}
        occurrences: Counter[str] = Counter()
        for call in failed.interactions if failed else ():
            if call.answered and failed and failed.models[call.role].origin == models[call.role].origin:
                key = self._key(call.role, call.request)
                self._journal[key, occurrences[key]] = replace(call.response, pause=0.0)
                occurrences[key] += 1
        for line in (file.store.read(file.journal) or b"").splitlines():
            try:
                entry = json.loads(line)
                self._journal[entry["request"], entry["occurrence"]] = parse_interaction("", entry["response"]).response
            except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
                continue  # a line cut short by a crash is asked for again

    def look_up(self, role: Role, request: str, timeout: float) -> Response | None:
        key = self._key(role, request)
        return self._journal.get((key, self._answered[key]))

    def keep(self, role: Role, request: str, response: Response, *, answered: bool) -> None:
        self._interactions.append(Interaction(role, request, response, answered))
        if not answered:
            return
        key = self._key(role, request)
        occurrence = self._answered[key]
        self._answered[key] += 1
        if (key, occurrence) not in self._journal:
            # The failed tries before it aren't journalled, so neither is the pause that they caused.
            stored = dump_response(Interaction(role, request, replace(response, pause=0.0), answered))
            entry = {"request": key, "occurrence": occurrence, "response": stored}
            self._file.store.append(self._file.journal, json.dumps(entry))

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[Role, str]) -> str | None:
        if not self._interactions:
            return None
        models = {role: replace(who, answered=answered_by.get(role)) for role, who in self.models.items()}
        text = Cassette(models, self._interactions, status, timeout, datetime.now(UTC).date().isoformat()).dump()
        self._file.store.write(self._file.name, text)
        self._file.store.remove(self._file.journal)
        return _fingerprint(text.encode())

    def _key(self, role: Role, request: str) -> str:
        return digest(f"{self.models[role].origin} {self._file.normalize(request)}")


class Replayer(Passthrough):
    """A request matches on its exact text and its occurrence."""

    def __init__(self, file: CassetteFile, content: bytes, command: str, stand_in: str | None = None) -> None:
        self._file, self._command, self.stand_in = file, command, stand_in
        try:
            self.cassette = Cassette.parse(content)
        except ValueError as problem:
            raise self.error(f"is damaged: {problem}. Restore it from version control, or record it again") from None
        super().__init__(self.cassette.models)
        self._digest = _fingerprint(content)
        self._unplayed: dict[tuple[Role, str], deque[int]] = defaultdict(deque)
        for position, call in enumerate(self.cassette.interactions):
            self._unplayed[call.role, file.normalize(call.request)].append(position)

    def look_up(self, role: Role, request: str, timeout: float) -> Response:
        cassette = self.cassette
        # With more time than the recording had, nobody knows how the episode would have gone on.
        times_out = cassette.status == "timeout" and timeout <= (cassette.timeout or 0.0)
        if positions := self._unplayed.get((role, self._file.normalize(request))):
            response = cassette.interactions[positions.popleft()].response
            if response.failure != CANCELLED or times_out:
                return response
            raise self.error("ends where its episode ran out of time. Record it again with this timeout")
        left = [positions[0] for (other, _), positions in self._unplayed.items() if positions and other == role]
        if not left and times_out:
            return Response(0.0, failure=CANCELLED)
        if not left:
            raise self.error(f"holds no further call to the {role} model: the episode has changed. Record it again")
        recorded = cassette.interactions[min(left)].request
        advice = "If the change is meant, record it again"
        if diff.is_volatile(recorded, request):
            advice = (
                "The request changes from run to run (a time, an id or a port), so recording again won't help. Keep "
                "that out of the request, or mask it in the hook pytest_s1a_normalize_request. To record again anyway"
            )
        raise self.error(f"has no such request (- recorded, + now):\n{diff.describe(recorded, request)}\n{advice}")

    def seal(self, status: str, timeout: float | None, answered_by: Mapping[Role, str]) -> str:
        return self._digest

    def error(self, problem: str) -> CassetteError:
        return CassetteError(f"{self._file.store.show(self._file.name)} {problem}:\n  {self._command}")


def _fingerprint(content: bytes) -> str:
    """The same for a checkout with CRLF line ends."""
    return digest(content.replace(b"\r\n", b"\n"))[:_DIGEST_LENGTH]
