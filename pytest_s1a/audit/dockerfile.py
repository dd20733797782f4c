"""The Dockerfile that `s1a audit --write` leaves, for an image with only what the proxy needs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pytest_s1a.core.model_names import BASELINES, EMBED, HOSTED

DOCKER_FILES = ("Dockerfile", ".dockerignore")
_SERVING = (
    *("aiohttp", "cachetools", "genai-prices", "httpx", "msgspec", "opentelemetry-api", "prometheus-client"),
    *("pydantic-core", "zstandard"),
)
_ENCODING = ("huggingface-hub", "numpy", "onnxruntime", "tokenizers")
_FOR_KIND = {**dict.fromkeys((*HOSTED, *BASELINES), ()), EMBED: _ENCODING}
_TEXT = """\
# The proxy with this folder's model. To build and run it:
#   docker build --build-arg PACKAGE=... --tag hybrid .
#   docker run --env S1A_PROXY_KEY --env OPENAI_API_KEY --publish 127.0.0.1:8138:8138 hybrid
# Flags of s1a proxy go after the image's name. For --log, mount a folder that user 10001 may write to.

FROM python:{python} AS build
# The git URL that you install pytest-s1a from, or its wheel in this folder. It isn't in a package registry.
ARG PACKAGE
RUN python -m venv --without-pip /opt/s1a/venv
# All that serving needs, in the versions that the audit ran with.
RUN python -m pip --python /opt/s1a/venv/bin/python install --no-cache-dir --no-compile \\
    {requirements}
WORKDIR /opt/s1a/context
COPY . .
RUN python -m pip --python /opt/s1a/venv/bin/python install --no-cache-dir --no-compile --no-deps \\
    "${{PACKAGE:?Give it with --build-arg PACKAGE=...}}"

FROM python:{python}-slim
COPY --from=build /opt/s1a/venv /opt/s1a/venv
ENV PATH=/opt/s1a/venv/bin:$PATH HF_HOME=/opt/s1a/hub
WORKDIR /opt/s1a/project
COPY --chown=10001 {files} ./
{loading}
ENV HF_HUB_OFFLINE=1
USER 10001
EXPOSE 8138
ENTRYPOINT ["s1a", "proxy", "--model={model}", "--host=0.0.0.0"]
"""
_LOADING = """\
# This checks the settings, and fetches any encoder at the revision that they pin.
RUN s1a proxy --model={model} --dry-run"""
_MOUNTING = "# The encoder is the folder that pyproject.toml names as the model. Mount it at that path."


def requirements(kind: str) -> list[str]:
    return sorted([*_SERVING, *_FOR_KIND[kind]])


def docker_files(model: str, kind: str, source: str | None, served: Sequence[str]) -> dict[str, bytes]:
    """Return the files by name, or none for a kind of model that needs torch.

    `source` is the setting `model`, and `served` names the folder's files that the proxy reads.
    """
    if kind not in _FOR_KIND:
        return {}
    text = _TEXT.format(
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        requirements=" \\\n    ".join(f"{name}=={version(name)}" for name in requirements(kind)),
        files=" ".join(served),
        loading=_MOUNTING if kind == EMBED and Path(source or "").is_absolute() else _LOADING.format(model=model),
        model=model,
    )
    ignored = ["# The gate's calls stay out of every image.", "*", "!*.whl", *(f"!{name}" for name in served)]
    return dict(zip(DOCKER_FILES, (text.encode(), "\n".join([*ignored, ""]).encode()), strict=True))
