"""The cassette file: vcrpy's JSON, with our own facts under its `metadata` and in each response."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any

from vcr import serialize as vcr_format
from vcr.request import Request

from pytest_s1a.core.episode import Role
from pytest_s1a.core.values import is_number
from pytest_s1a.transport.http import Response

FORMAT = 1
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class RecordedModel:
    """The model behind one role."""

    url: str
    origin: str
    asked: str
    answered: str | None = None


@dataclass(frozen=True)
class Interaction:
    role: Role
    request: str
    response: Response
    answered: bool  # the reply passed validation


@dataclass(frozen=True)
class Cassette:
    models: Mapping[Role, RecordedModel]
    interactions: Sequence[Interaction]
    status: str  # how the episode ended
    timeout: float | None  # the limit that it was played under
    recorded: str  # the date

    def dump(self) -> str:
        headers = {"content-type": "application/json"}
        facts = {"format": FORMAT, "recorded": self.recorded, "status": self.status, "timeout": self.timeout}
        content = {
            "requests": [Request("POST", self.models[i.role].url, i.request, headers) for i in self.interactions],
            "responses": [dump_response(i) for i in self.interactions],
            "metadata": {"s1a": {**facts, "models": {role: asdict(who) for role, who in self.models.items()}}},
        }
        return str(vcr_format.serialize(content, _Json))

    @classmethod
    def parse(cls, content: bytes) -> Cassette:
        """Raises ValueError with what is wrong."""
        try:
            requests, responses, metadata = vcr_format.deserialize(content, _Json)
            facts = metadata["s1a"]
            models = {
                role: RecordedModel(
                    _text(who["url"]), _text(who["origin"]), _text(who["asked"]), _text(who["answered"] or "")
                )
                for role, who in facts["models"].items()
            }
            interactions = [
                Interaction(
                    response["role"], request.body.decode(), parse_response(response), response["answered"] is True
                )
                for request, response in zip(requests, responses, strict=True)
            ]
            if not models or not {i.role for i in interactions} <= set(models) <= {"decision", "chat"}:
                raise ValueError("a call belongs to no model")
            timeout = None if facts["timeout"] is None else _seconds(facts["timeout"])
            return cls(models, interactions, _text(facts["status"]), timeout, _text(facts["recorded"]))
        except KeyError as error:
            raise ValueError(f"it lacks the key {error}") from None
        except (TypeError, AttributeError, IndexError, RecursionError):
            raise ValueError("it isn't laid out as a cassette") from None


def dump_response(call: Interaction) -> dict[str, Any]:
    response = call.response
    data = {
        "role": call.role,
        "answered": call.answered,
        "latency_s": round(response.seconds, 6),
        "status": {"code": response.status, "message": _PHRASES.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": response.body},
    }
    extras = {"pause_s": round(response.pause, 6), "failure": response.failure}
    return data | {name: value for name, value in extras.items() if value}


def parse_response(data: Mapping[str, Any]) -> Response:
    body, status = data["body"]["string"], data["status"]["code"]
    if type(status) is not int:
        raise ValueError("a status isn't a number")
    return Response(
        seconds=_seconds(data["latency_s"]),
        status=status,
        body=body.decode() if isinstance(body, bytes) else _text(body),
        headers={_text(name): _text(values[0]) for name, values in data["headers"].items()},
        failure=_text(data["failure"]) if "failure" in data else None,
        pause=_seconds(data.get("pause_s", 0.0)),
    )


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a text isn't one")
    value.encode()  # half of a surrogate pair couldn't be written again
    return value


def _seconds(value: Any) -> float:
    if not is_number(value) or not 0 <= value < 1e9:
        raise ValueError("a time isn't a number of seconds")
    return float(value)


class _Json:
    """vcrpy's serializer interface. One line a call keeps files small and diffs readable."""

    @staticmethod
    def serialize(data: Mapping[str, Any]) -> str:
        calls = ",\n".join(json.dumps(call, ensure_ascii=False, separators=(",", ":")) for call in data["interactions"])
        head = json.dumps({"version": data["version"], "metadata": data["metadata"]})
        return f'{head[:-1]},\n"interactions": [\n{calls}\n]}}\n'

    @staticmethod
    def deserialize(content: bytes) -> Any:
        data = json.loads(content)
        version = data["metadata"]["s1a"]["format"]
        if version != FORMAT:
            raise ValueError(f"its format is {version!r}, and this release reads format {FORMAT}; upgrade pytest-s1a")
        return data
