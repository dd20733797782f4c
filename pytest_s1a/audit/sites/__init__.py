"""A log's sites: the calls that share a prompt.

`sample` draws calls, `splitting` groups them and writes each group's template, and `found` counts the whole log by
those templates.
"""
