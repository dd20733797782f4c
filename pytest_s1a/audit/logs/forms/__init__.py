"""The ways to write a request and a reply, each brought to Chat Completions.

A body of a provider that the proxy serves goes through its `Wire`, as it does in the proxy. The rest is what frameworks
and tracers make of one. Whatever isn't understood raises `LeftOut`, or the error of reading it as it should be.
"""
