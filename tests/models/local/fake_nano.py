"""A fake of `cua_s1.nano`, after its source: the three calls that the adapter makes, and the silent cuts."""

import zlib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class NanoElement:
    element_id: str
    context: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class Collator:
    context_tokens: int = 256
    option_tokens: int = 96


class Scorer:
    def __init__(self, directory, device):
        self.directory, self.device, self.calls = directory, device, []

    def score_elements(self, elements, collator):
        self.calls.append(elements)
        scores = {}
        for element in elements:
            context = element.context.encode()[: collator.context_tokens]
            weights = [1 + zlib.crc32(context + text.encode()[: collator.option_tokens]) for text in element.options]
            scores[element.element_id] = {index: weight / sum(weights) for index, weight in enumerate(weights)}
        return scores


scorers = []


def load_nano_checkpoint(directory, device):
    for name in ("config.json", "model.safetensors"):
        (Path(directory) / name).read_bytes()
    scorers.append(Scorer(Path(directory), device))
    return scorers[-1], Collator(), {}


def write_checkpoint(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text('{"format": "cua-s1", "format_version": 1}')
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder
