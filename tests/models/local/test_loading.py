"""Whatever keeps a local model from loading is one line, with the command that fixes it."""

import hashlib
import shutil
import sys
from pathlib import Path

import pytest

from pytest_s1a.core.errors import SetupError
from pytest_s1a.models.registry import Registry
from tests.models.local import tiny_encoder


def load(**table):
    registry = Registry({"mine": table})
    return registry.backend(registry.settings("mine"))


def complaint(**table):
    with pytest.raises(SetupError) as caught:
        load(**table)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture(params=["hf", "laya", "cua"])
def copy(request, tmp_path):
    """A kind, and a checkpoint for it that the test may damage."""
    kind = request.param
    if kind == "cua":
        original = request.getfixturevalue("nano")
    else:
        original = request.getfixturevalue("checkpoint")("t5" if kind == "hf" else kind)
    return kind, Path(shutil.copytree(original, tmp_path / "my weights"))


@pytest.mark.parametrize(
    ("kind", "package", "command"),
    [
        ("hf", "torch", 'pip install ".[local]"'),
        ("hf", "transformers", 'pip install ".[local]"'),
        ("embed", "tokenizers", "pip install onnxruntime tokenizers"),
        ("laya", "laya", 'pip install ".[laya]"'),
        ("cua", "cua_s1.nano", "git+https://github.com/trycua/cua#subdirectory=libs/cua-s1/python"),
    ],
)
def test_a_missing_package(monkeypatch, tmp_path, kind, package, command):
    monkeypatch.setitem(sys.modules, package, None)
    tiny_encoder.write(tmp_path)
    assert command in complaint(kind=kind, model=str(tmp_path))


@pytest.mark.parametrize("kind", ["hf", "laya", "cua", "embed"])
@pytest.mark.parametrize("path", ["./gone", "/no/such/folder", "~nobody-at-all/x", "a/b/c"])
def test_a_missing_folder(kind, path):
    assert f"{path} is no folder" in complaint(kind=kind, model=path)


def test_missing_weights_in_a_folder(copy):
    kind, folder = copy
    (folder / "model.safetensors").unlink()
    assert complaint(kind=kind, model=str(folder)).endswith(f"hf download ID --local-dir '{folder}'")


@pytest.mark.parametrize("copy", ["hf", "laya"], indirect=True)
def test_weights_cut_short(copy):
    kind, folder = copy
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    assert "could not load" in complaint(kind=kind, model=str(folder))


@pytest.mark.parametrize("copy", ["hf"], indirect=True)
def test_a_missing_layer_is_not_filled_with_noise(copy):
    from safetensors.torch import load_file, save_file

    weights = copy[1] / "model.safetensors"
    kept = {name: tensor.clone() for name, tensor in load_file(weights).items() if "decoder.block.1" not in name}
    save_file(kept, weights)
    assert "it has no weights for decoder.block.1" in complaint(kind="hf", model=str(copy[1]))


@pytest.mark.parametrize("copy", ["hf"], indirect=True)
def test_a_missing_tokenizer(copy):
    for path in copy[1].glob("tokenizer*"):
        path.unlink()
    assert "tokenizer" in complaint(kind="hf", model=str(copy[1]))


def test_weights_that_are_not_cached_and_no_network(copy, transformers, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert complaint(kind=copy[0], model="example/absent").endswith("hf download example/absent")


def test_an_absent_device_is_not_swapped_for_the_cpu(copy, transformers):
    assert 'torch has no device "cuda:99"' in complaint(kind=copy[0], model=str(copy[1]), device="cuda:99")


def test_a_subfolder_is_identified_by_the_hash_of_its_weights(copy):
    kind, folder = copy
    identity = load(kind=kind, model=str(folder.parent), subfolder=folder.name).identity
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    assert identity.items() >= {"id": folder.parent.name, "subfolder": "my weights", "weights_sha256": digest}.items()
