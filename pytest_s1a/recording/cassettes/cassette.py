"""The cassette file: vcrpy's JSON, with our own facts under its `metadata` and in each response."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Annotated, Any, Literal

import msgspec

from pytest_s1a.http.endpoints import HostedModel, with_route
from pytest_s1a.http.post import Response
from pytest_s1a.wires import wire_at
from pytest_s1a.wires.wire import Wire

FORMAT = 1
_HEADERS = {"content-type": ["application/json"]}
_Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class Interaction:
    target: str  # the endpoint's name
    request: str
    response: Response
    answered: bool  # the reply passed validation
    overlaps: int = 0  # how many of the following calls began before this one ended


@dataclass(frozen=True)
class Cassette:
    models: Mapping[str, HostedModel]
    interactions: Sequence[Interaction]
    status: str  # how the episode ended
    timeout: float | None  # the limit that it was played under
    recorded: str  # the date

    def dump(self) -> str:
        facts: dict[str, Any] = {
            "format": FORMAT,
            "recorded": self.recorded,
            "status": self.status,
            "timeout": self.timeout,
        }
        facts["models"] = {role: asdict(model) for role, model in self.models.items()}
        head = json.dumps({"version": 1, "metadata": {"s1a": facts}})
        # One line a call keeps files small and diffs readable.
        calls = ",\n".join(map(self._line, self.interactions))
        return f'{head[:-1]},\n"interactions": [\n{calls}\n]}}\n'

    def _line(self, call: Interaction) -> str:
        request = {
            "method": "POST",
            "uri": with_route(self.models[call.target].url, _route_of(call.response)),
            "body": call.request,
            "headers": _HEADERS,
        }
        entry = {"request": request, "response": dump_response(call)}
        return json.dumps(entry, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def parse(cls, content: bytes) -> Cassette:
        """Read a cassette's file. Raises ValueError with what is wrong."""
        try:
            data = json.loads(content)
            if (version := data["metadata"]["s1a"]["format"]) != FORMAT:
                raise ValueError(f"its format is {version!r}, and this release reads {FORMAT}; upgrade pytest-s1a")
            facts = msgspec.convert(data["metadata"]["s1a"], _Facts)
            calls = [
                parse_interaction(one["request"]["body"], one["response"], wire_at(str(one["request"].get("uri"))))
                for one in data["interactions"]
            ]
        except KeyError as error:
            raise ValueError(f"it lacks the key {error}") from None
        except (TypeError, RecursionError):
            raise ValueError("it isn't laid out as a cassette") from None
        if not facts.models or not {call.target for call in calls} <= set(facts.models):
            raise ValueError("a call belongs to no model")
        msgspec.json.encode(facts)  # half of a surrogate pair couldn't be written again
        return cls(facts.models, calls, facts.status, facts.timeout, facts.recorded)


def _route_of(response: Response) -> str:
    return response.wire.ROUTE if response.wire else response.other_route


class _Facts(msgspec.Struct):
    models: dict[str, HostedModel]
    status: str
    timeout: _Seconds | None
    recorded: str


class _Status(msgspec.Struct):
    code: int


class _Response(msgspec.Struct):
    role: str
    answered: bool
    latency_s: _Seconds
    status: _Status
    headers: dict[str, Annotated[list[str], msgspec.Meta(min_length=1)]]
    body: dict[Literal["string"], str]
    pause_s: _Seconds = 0.0
    failure: str | None = None
    overlaps: Annotated[int, msgspec.Meta(ge=0)] = 0
    unqueued_s: _Seconds = 0.0
    refusals: Annotated[int, msgspec.Meta(ge=0)] = 0


def dump_response(call: Interaction) -> dict[str, Any]:
    response = call.response
    data = {
        "role": call.target,
        "answered": call.answered,
        "latency_s": response.seconds,
        "status": {"code": response.status, "message": _PHRASES.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": response.body},
    }
    extras = {"pause_s": response.pause, "failure": response.failure, "overlaps": call.overlaps}
    extras |= {"unqueued_s": response.unqueued, "refusals": response.refusals}
    return data | {name: value for name, value in extras.items() if value}


def parse_interaction(request: Any, response: Any, wire: Wire | None = None) -> Interaction:
    """Read one call. Raises ValueError or KeyError."""
    body, one = msgspec.convert((request, response), tuple[str, _Response])
    msgspec.json.encode((body, one))  # half of a surrogate pair couldn't be written again
    headers = {name: values[0] for name, values in one.headers.items()}
    reply = Response(
        one.latency_s,
        one.status.code,
        one.body["string"],
        headers,
        one.failure,
        one.pause_s,
        one.unqueued_s,
        one.refusals,
        wire,
    )
    return Interaction(one.role, body, reply, one.answered, one.overlaps)
