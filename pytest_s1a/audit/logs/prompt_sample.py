"""The prompts that templates are learnt from: those with the lowest digests, so that the calls' order doesn't count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from pytest_s1a.audit.logs import prompts
from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import could_be_label
from pytest_s1a.core.text import digest
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.wires.message import text_of

_MAX_GROUPS = 1000
_MAX_ANSWERS = 20_000
# For one group. Counting the phrases in this much text takes about 150 MB.
_MAX_PROMPTS = 2000
_MAX_CHARACTERS = 4_000_000
_MAX_IN_ALL = 8 * _MAX_CHARACTERS
# Halved, a full sample of prompts this long still has enough to learn from.
_MAX_LENGTH = _MAX_CHARACTERS // (2 * prompts.MIN_TEXTS)


class PromptSample:
    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}
        self._answers: set[str] = set()
        self._characters = 0

    def add(self, shape: Hashable, prompt: str, call: LoggedCall) -> None:
        """Only prompts of one role and one `shape` are compared."""
        key = (shape, prompt.partition(":")[0])
        if len(prompt) > _MAX_LENGTH or (key not in self._groups and len(self._groups) >= _MAX_GROUPS):
            return
        group = self._groups.setdefault(key, _Group())
        self._characters += group.add(prompt, call.conversation)
        while len(group.uses) > _MAX_PROMPTS or group.characters > _MAX_CHARACTERS:
            self._characters -= group.halve()
        while self._characters > _MAX_IN_ALL:
            self._characters -= max(self._groups.values(), key=lambda one: one.characters).halve()
        if len(self._answers) < _MAX_ANSWERS and could_be_label(answer := text_of(call.message)):
            self._answers.add(fold(answer))

    def templates(self) -> tuple[str, ...]:
        found = Counter[str]()
        for group in self._groups.values():
            uses = {prompt: len(conversations) for prompt, conversations in group.uses.items()}
            templates = prompts.learn(uses, self._answers)
            for prompt, count in uses.items():
                if template := prompts.template_for(prompt, templates):
                    found[template] += count
        return tuple(prompts.most_used(found))


class _Group:
    """`add` and `halve` return how many characters came or went."""

    def __init__(self) -> None:
        self.uses: dict[str, set[str]] = {}
        self.characters = 0
        self._below = 2**64

    def add(self, prompt: str, conversation: str) -> int:
        added = 0
        if prompt not in self.uses:
            if _rank(prompt) >= self._below:
                return 0
            self.uses[prompt], added = set(), len(prompt)
        if len(self.uses[prompt]) < prompts.MIN_USES:
            self.uses[prompt].add(conversation)
        self.characters += added
        return added

    def halve(self) -> int:
        self._below //= 2
        self.uses = {prompt: uses for prompt, uses in self.uses.items() if _rank(prompt) < self._below}
        before, self.characters = self.characters, sum(map(len, self.uses))
        return before - self.characters


def _rank(prompt: str) -> int:
    return int(digest(prompt)[:16], 16)
