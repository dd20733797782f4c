import functools
import sys
import types

import pytest

from tests.models.local import fake_nano, tiny


@pytest.fixture(scope="session")
def transformers():
    """Several threads gain nothing on models this small, and fight the other tests for the cores."""
    reason = 'needs the extra "local"'
    pytest.importorskip("torch", reason=reason).set_num_threads(1)
    return pytest.importorskip("transformers", "5.27", reason=reason)


@pytest.fixture(scope="session")
def checkpoint(transformers, tmp_path_factory):
    """The folder of a checkpoint that tiny.py can make."""

    @functools.cache
    def make(name):
        if name == "laya":
            pytest.importorskip("laya", reason='needs the extra "laya"')
        return str(getattr(tiny, name)(tmp_path_factory.mktemp("checkpoints") / f"tiny-{name}"))

    return make


@pytest.fixture(scope="session")
def download(transformers):
    """Fetches a model from the hub, file by file as transformers does, and gives its id back."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    @functools.cache
    def fetch(name):
        try:
            for stem in ("config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map"):
                hf_hub_download(name, f"{stem}.json")
            hf_hub_download(name, "model.safetensors")
        except LocalEntryNotFoundError:
            pytest.skip(f"needs {name}, which is not in the cache, and the Hugging Face Hub is out of reach")
        return name

    return fetch


@pytest.fixture
def nano(monkeypatch, tmp_path):
    """Puts the fake in the place of `cua_s1.nano`, and gives a folder that it can load."""
    monkeypatch.setitem(sys.modules, "cua_s1", types.ModuleType("cua_s1"))
    monkeypatch.setitem(sys.modules, "cua_s1.nano", fake_nano)
    return str(fake_nano.write_checkpoint(tmp_path / "tiny-nano"))
