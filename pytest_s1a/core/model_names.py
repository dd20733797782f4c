"""The built-in kinds of model, as `--model` names them. No other module spells one out."""

JEV, OPENAI_DECISIONS, CHAT = "jev", "openai-decisions", "llm"
HF, LAYA, CUA, EMBED = "hf", "laya", "cua", "embed"
RULE, RANDOM, FIRST = "rule", "random", "first"

HOSTED = (JEV, OPENAI_DECISIONS, CHAT)
WITH_WEIGHTS = (HF, LAYA, CUA, EMBED)
BASELINES = (RULE, RANDOM, FIRST)
DEFAULT_MODELS = (RULE, RANDOM)
