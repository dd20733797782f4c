"""Rows and episodes in the formats of Harbor 0.26 and of its trajectories, ATIF. .ci/check_harbor.py validates them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from pytest_s1a import __version__
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import Call, Episode, Step, StoredToolCall, count, total
from pytest_s1a.core.text import digest, slug

AGENT = "s1a"
_ERROR_TYPES = {"model": "ModelError", "harness": "HarnessError"}
_SOURCES = {"user": "user", "assistant": "agent"}
_slug = cache(slug)


def now() -> str:
    return datetime.now(UTC).isoformat()


def job_config(name: str, episode: Episode) -> dict[str, Any]:
    return {"job_name": name, "agents": [_agent(episode)]}


def job_result(job_id: str, started_at: str, first: Episode, planned: int, row: Row | None) -> dict[str, Any]:
    """Without a row, the result of a job that has just begun. Harbor knows an unfinished job by `finished_at`."""
    stats: dict[str, Any] = {"n_pending_trials": planned}
    if row:
        figures = {"n_trials": row.episodes, "n_errors": row.errors, "metrics": [{"mean": row.score}]}
        stats = {
            "n_completed_trials": row.episodes,
            "n_errored_trials": row.errors,
            "n_pending_trials": len(row.missing),
            "evals": {f"{AGENT}__{_model(first)}__{_dataset(first)}": figures},
            "n_input_tokens": count([outcome.input_tokens for outcome in row.outcomes]),
            "n_output_tokens": count([outcome.output_tokens for outcome in row.outcomes]),
            "cost_usd": row.total_cost_usd,
        }
    return {
        "id": job_id,
        "started_at": started_at,
        "finished_at": now() if row and row.finished else None,
        "n_total_trials": row.episodes + len(row.missing) if row else planned,
        "stats": stats,
    }


def trial_config(episode: Episode, name: str, job_id: str) -> dict[str, Any]:
    task = {"path": f"{_dataset(episode)}/seed-{episode.seed}", "source": _dataset(episode)}
    return {"task": task, "trial_name": name, "agent": _agent(episode), "job_id": job_id}


def trial_result(episode: Episode, config: dict[str, Any], trial_id: str, uri: str) -> dict[str, Any]:
    """Its span is the episode's own clock, which in replay includes the recorded waits."""
    started = datetime.fromisoformat(episode.started_at or now())
    finished_at = (started + timedelta(seconds=episode.seconds)).isoformat()
    timing = {"started_at": started.isoformat(), "finished_at": finished_at}
    calls = episode.calls
    failure = {
        "exception_type": _ERROR_TYPES.get(episode.error_kind or "", "Error"),
        "exception_message": episode.error or "",
        "exception_traceback": "",
        "occurred_at": finished_at,
    }
    return {
        "id": trial_id,
        "task_name": f"seed-{episode.seed}",
        "trial_name": config["trial_name"],
        "trial_uri": uri,
        "task_id": {"path": config["task"]["path"]},
        "task_checksum": digest(f"{config['task']['path']} {episode.conditions.data_sha256}"),
        "source": _dataset(episode),
        "config": config,
        "agent_info": {"name": AGENT, "version": __version__, "model_info": {"name": _model(episode)}},
        "agent_result": {
            "n_input_tokens": count([call.input_tokens for call in calls]),
            "n_cache_tokens": count([call.cached_tokens for call in calls]),
            "n_output_tokens": count([call.output_tokens for call in calls]),
            "cost_usd": episode.cost_usd,
            "metadata": _about(episode),
        },
        # Harbor takes the mean of a trial's only reward, so the scenario's metrics stay in the metadata.
        "verifier_result": {"rewards": {"reward": episode.score}},
        "exception_info": failure if episode.status == "error" or episode.error_kind else None,
        "agent_execution": timing,
        **timing,
    }


def trajectory(episode: Episode, trial_id: str) -> dict[str, Any]:
    """All but its `steps`."""
    agent = {"name": AGENT, "version": __version__, "model_name": _model(episode)}
    tools = [tool for tool in episode.tools if tool.get("type") == "function"]
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": trial_id,
        "agent": {**agent, "tool_definitions": tools} if tools else agent,
        "final_metrics": {f"total_{name}": value for name, value in _usage(episode.calls).items()},
        "extra": _about(episode),
    }


def trajectory_steps(episode: Episode) -> Iterator[dict[str, Any]]:
    """An agent's conversation; or the rules, and then for each step what the model saw and what was chosen."""
    steps = _conversation(episode) if episode.conversation else _steps(episode)
    return ({"step_id": number, **step} for number, step in enumerate(steps, start=1))


def _conversation(episode: Episode) -> list[dict[str, Any]]:
    """ATIF has a tool's result in the step that called it."""
    steps: list[dict[str, Any]] = []
    callers: dict[str | None, dict[str, Any]] = {}  # by the call's id
    for message in episode.conversation:
        if message.role == "tool" and (caller := callers.get(message.tool_call_id)):
            results = caller.setdefault("observation", {"results": []})["results"]
            results.append({"source_call_id": message.tool_call_id, "content": message.text})
            continue
        step: dict[str, Any] = {"source": _SOURCES.get(message.role, "system"), "message": message.text}
        if message.role == "assistant" and message.tool_calls:
            step["tool_calls"] = [_tool_call(call) for call in message.tool_calls]
            callers |= {call.id: step for call in message.tool_calls}
        if message.by:
            step["extra"] = {"by": message.by}
            step["metrics"] = _usage([episode.calls[place] for place in message.calls])
        steps.append(step)
    return steps


def _tool_call(call: StoredToolCall) -> dict[str, Any]:
    arguments = {"unreadable": call.arguments} if isinstance(call.arguments, str) else call.arguments
    return {"tool_call_id": call.id, "function_name": call.name, "arguments": arguments}


def _steps(episode: Episode) -> Iterator[dict[str, Any]]:
    calls: dict[int, list[Call]] = defaultdict(list)
    for call in episode.calls:
        calls[call.step].append(call)
    yield {"source": "system", "message": str(episode.conditions.settings.get("rules", ""))}
    for index, step in enumerate(episode.trajectory):
        seen = json.dumps({"state": step.state, "options": step.options}, ensure_ascii=False, default=str)
        yield {"source": "user", "message": seen}
        yield _agent_step(index, step, calls.pop(index, []))
    if later := [call for made in calls.values() for call in made]:
        yield {"source": "agent", "message": episode.error or "", "metrics": _usage(later)}


def _agent_step(index: int, step: Step, calls: Sequence[Call]) -> dict[str, Any]:
    extra = {name: getattr(step, name) for name in ("by", "score", "probabilities", "expected", "sample", "note")}
    known = {name: value for name, value in extra.items() if value is not None}
    found: dict[str, Any] = {"source": "agent", "message": step.key or "", "extra": known}
    if step.key is not None:
        act = {"tool_call_id": f"call-{index + 1}", "function_name": "act", "arguments": {"key": step.key}}
        found["tool_calls"] = [act]
    return {**found, "metrics": _usage(calls)} if calls else found


def _usage(calls: Sequence[Call]) -> dict[str, Any]:
    return {
        "prompt_tokens": count([call.input_tokens for call in calls]),
        "completion_tokens": count([call.output_tokens for call in calls]),
        "cached_tokens": count([call.cached_tokens for call in calls]),
        "cost_usd": total(call.cost_usd for call in calls),
    }


def _about(episode: Episode) -> dict[str, Any]:
    names = ("model", "answered_by", "source", "custom_endpoint", "seed", "trial", "status", "partial")
    return {name: getattr(episode, name) for name in (*names, "metrics", "notes", "score_texts")}


def _agent(episode: Episode) -> dict[str, Any]:
    return {"name": AGENT, "model_name": _model(episode)}


def _model(episode: Episode) -> str:
    """Harbor's viewer shows this name and nothing more, so it has to say who really answered."""
    if episode.source == "stand-in":
        return f"{episode.answered_by} (stand-in for {episode.model})"
    return f"{episode.model} (custom endpoint)" if episode.custom_endpoint else episode.model


def _dataset(episode: Episode) -> str:
    return _slug(f"{episode.scenario}-{episode.variant}" if episode.variant else episode.scenario)
