"""`python -m tools.log_samples [NAME…]` writes tests/audit/logs/samples/ with the real libraries.

An app makes a few calls to a loopback server whose answers are scripted. `pairs-APP.jsonl` is what that server got and
gave, and `LOGGER-APP.*` is what a logger made of the same calls. Vercel's app needs Node.js.
"""
