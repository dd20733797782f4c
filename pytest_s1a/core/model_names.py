"""The built-in kinds of model, as `--model` names them. No other module spells one out."""

JEV, CHAT = "jev", "llm"
HF, LAYA, CUA, EMBED = "hf", "laya", "cua", "embed"
RULE, RANDOM, FIRST = "rule", "random", "first"

BASELINES = (RULE, RANDOM, FIRST)
DEFAULT_MODELS = (RULE, RANDOM)
